"""A site process whose app sends each array back: `python echo_site.py NAME STATE`.

An array that starts with the byte 255 makes it work for as many seconds as the next byte says.
"""

import sys
import time
from pathlib import Path

from thyrofed.errors import ThyrofedError
from thyrofed.service import service
from thyrofed_client.link.membership import load_membership
from thyrofed_client.link.process import serve

if __name__ == "__main__":
    from flwr.app import Message
    from flwr.clientapp import ClientApp

    app = ClientApp()

    @app.query()
    def echo(message, context):
        data = message.content["payload"]["bytes"].data
        if data[0] == 255:
            print("working", flush=True)
            time.sleep(data[1])
        return Message(message.content, reply_to=message)

    name, state = sys.argv[1], Path(sys.argv[2])
    try:
        with service(state / "start.lock", "already running"):
            serve(load_membership(name, state), app)
    except ThyrofedError as error:
        sys.exit(f"Error: {error}")
