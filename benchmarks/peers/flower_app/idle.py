"""FedAvg over sites that send back what they were sent. Each message starts a process, so no torch."""

import time

import numpy as np
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg
from job import JOB, note

client = ClientApp()
server = ServerApp()


@client.train()
def train(message, context):
    content = {"arrays": message.content["arrays"], "metrics": MetricRecord({"num-examples": 1})}
    return Message(RecordDict(content), reply_to=message)


class Counting(FedAvg):
    """FedAvg goes on without sites that failed, and such a round must not be timed as a whole one."""

    def aggregate_train(self, server_round, replies):
        replies = list(replies)
        assert sum(not reply.has_error() for reply in replies) == JOB["sites"]
        return super().aggregate_train(server_round, replies)


@server.main()
def main(grid, context):
    while len(list(grid.get_node_ids())) < JOB["sites"]:
        time.sleep(0.5)
    rng = np.random.default_rng(0)
    Counting(fraction_evaluate=0, min_train_nodes=JOB["sites"], min_available_nodes=JOB["sites"]).start(
        grid,
        ArrayRecord([rng.standard_normal(shape, np.float32) for shape in JOB["shapes"]]),
        num_rounds=JOB["rounds"],
        evaluate_fn=lambda number, _: note(round=number, time=time.time()),
    )
