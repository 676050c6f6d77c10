import numpy as np
import pytest

from thyrofed.systems.edlc_tn.combinations import average, competition, vote

PROBABILITIES = np.array([[0.9, 0.6, 0.0], [0.4, 0.6, 0.0], [0.2, 0.05, 0.0]])


def test_the_average_and_the_surest_member():
    assert average(PROBABILITIES, np.full(3, 0.5)) == pytest.approx([0.5, 1.25 / 3, 0])
    assert competition(PROBABILITIES, np.full(3, 0.5)).tolist() == [0.9, 0.05, 0]


@pytest.mark.parametrize("members", [1, 2, 3, 4, 5])
def test_the_vote_is_the_majority_of_the_members_own_predictions(members):
    rng = np.random.default_rng(members)
    probabilities, thresholds = rng.random((members, 500)), rng.uniform(0.1, 0.9, members)
    probabilities[:, :3] = np.column_stack([thresholds, np.zeros(members), np.ones(members)])
    says = probabilities >= thresholds[:, None]
    scores = vote(probabilities, thresholds)
    assert np.array_equal(scores >= 0.5, says.mean(axis=0) >= 0.5)
    assert scores[1:3].tolist() == [0, 1]
