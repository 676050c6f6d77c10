"""FedAvg: McMahan et al., Communication-Efficient Learning of Deep Networks from Decentralized Data, 2017."""

from thyrofed.strategies.base import Strategy


class FedAvg(Strategy):
    summary = "FedAvg: the sites' changes to the model are averaged."
