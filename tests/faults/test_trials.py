"""Small versions of the trials in benchmarks/faults.py."""

from tests.faults import trials
from tests.faults.rig import HUB


def test_kills_lose_no_round_and_change_no_weight(rig):
    figures = trials.kills(rig.found(rig.tables("ab")), rig.study(16), 4)
    assert figures["kills"] == {"run": 1, "server": 1, "site": 2}


def test_kills_never_lower_a_ledger_or_charge_twice(rig):
    study = rig.study(16, privacy={"epsilon": 8})
    figures = trials.kills(rig.found(rig.tables("ab", max_epsilon=9)), study, 4, private=True)
    assert all(7.9 < epsilon <= 8 for epsilon in figures["epsilon"])


def test_a_run_outlasts_a_partition_on_a_bad_link(remote, network):
    remote.found(remote.tables("ab"), network.addresses[HUB])
    network.delay_s, network.loss = 0.005, 0.02
    trials.outage(remote, remote.study(6), 3, network.without("b"))
    assert network.lost


def test_memory_does_not_grow_with_the_rounds(rig):
    """A process that kept each round's 1 MB model would gain 20 MB from the first quarter to the last."""
    for party, quarters in trials.memory(rig.found(rig.tables("ab")), rig.study(30, 2**18), 30).items():
        assert quarters[-1] - quarters[0] < 12, (party, quarters)
