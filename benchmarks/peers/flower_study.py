"""The nodule study on Flower's Ray backend. Each site keeps its features in its `Context.state`."""

import numpy as np
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg
from flwr.simulation import run_simulation
from job import JOB

client, server = ClientApp(), ServerApp()


def received(message, context):
    import nodules  # brings torch, which the coordinator does not need

    if "data" not in context.state:
        context.state["data"] = ArrayRecord(nodules.prepare(context.node_config["partition-id"]))
    head, number = message.content["arrays"].to_numpy_ndarrays()[0], message.content["config"]["server-round"]
    return nodules, context.state["data"].to_torch_state_dict(), head.astype(np.float32), number


@client.train()
def train(message, context):
    nodules, data, head, number = received(message, context)
    arrays = ArrayRecord([nodules.train(head, data, number - 1)])
    metrics = MetricRecord({"num-examples": len(data["train"])})
    return Message(RecordDict({"arrays": arrays, "metrics": metrics}), reply_to=message)


@client.evaluate()
def evaluate(message, context):
    nodules, data, head, number = received(message, context)
    if number == JOB["rounds"]:
        nodules.test(head, data)
    metrics = MetricRecord({"loss": nodules.validate(head, data), "num-examples": len(data["validation"])})
    return Message(RecordDict({"metrics": metrics}), reply_to=message)


@server.main()
def main(grid, context):
    sites, head = len(JOB["tables"]), np.zeros(len(JOB["feature_mean"]) + 1, np.float32)
    strategy = FedAvg(min_train_nodes=sites, min_evaluate_nodes=sites, min_available_nodes=sites)
    strategy.start(grid, ArrayRecord([head]), num_rounds=JOB["rounds"])


if __name__ == "__main__":
    resources = {"client_resources": {"num_cpus": JOB["cores"], "num_gpus": 0}}
    run_simulation(server, client, len(JOB["tables"]), backend_config=resources)
