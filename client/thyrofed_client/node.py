"""The site's Flower app. It is the same in a simulation and in a hospital."""

from flwr.app import Context, Message
from flwr.clientapp import ClientApp

from thyrofed import wire
from thyrofed_client.gate import Gate


def client_app(gate: Gate) -> ClientApp:
    app = ClientApp()

    @app.query()
    def answer(message: Message, context: Context) -> Message:
        return Message(wire.content_of(gate.reply(wire.payload_of(message))), reply_to=message)

    return app
