import numpy as np

from thyrofed_client.database import Database
from thyrofed_client.steps import Steps


def test_a_transposed_answer_and_state_come_back_as_they_were(tmp_path):
    steps, values = Steps(Database(tmp_path), "run"), np.arange(6.0).reshape(2, 3).T
    steps.store("step", {"answer": {"values": values}, "state": {"momentum": values}}, "query", None)
    assert (
        steps.answer("step")["values"].tolist() == steps.state("step")["momentum"].tolist() == values.tolist()
    )
