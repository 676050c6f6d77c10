"""Small versions of the trials in benchmarks/faults.py."""

from tests.faults import trials
from tests.faults.rig import HUB
from thyrofed_server.results import load_results


def test_kills_lose_no_round_and_change_no_weight(rig):
    figures = trials.kills(rig.found(rig.tables("ab")), rig.study(12), 4)
    assert figures["kills"] == {"run": 1, "server": 1, "site": 2}


def test_kills_never_lower_a_ledger_or_charge_twice(rig):
    study = rig.study(16, privacy={"epsilon": 8})
    figures = trials.kills(rig.found(rig.tables("ab", max_epsilon=9)), study, 4, private=True)
    assert all(7.9 < epsilon <= 8 for epsilon in figures["epsilon"])


def test_a_run_outlasts_a_partition_on_a_bad_link(remote, network):
    remote.found(remote.tables("ab"), network.addresses[HUB])
    network.delay_s, network.loss = 0.005, 0.02
    trials.outage(remote, remote.study(20, masking=False), 3, network.without("b"))
    assert network.lost


def test_memory_does_not_grow_with_the_rounds(rig):
    """A process that kept each round's 2 MB model would gain 40 MB from the first quarter to the last."""
    for party, quarters in trials.memory(
        rig.found(rig.tables("ab")), rig.study(30, 2**19, masking=False), 30
    ).items():
        assert quarters[-1] - quarters[0] < 25, (party, quarters)


def test_with_a_quorum_a_site_misses_rounds_rejoins_and_is_in_the_report(rig):
    rig.found(rig.tables("abc"))
    out = rig.folder / "run"
    run = rig.run(rig.study(8, quorum=2, deadline_s=2), out).says(": 1 of 8")
    rig.sites["c"].kill()
    with run.says("without c").frozen():  # so that rounds are left when the site is back
        rig.start_site("c").says("Connected")
    run.succeeds()
    present = "".join("c" if "c" in record.sites else "-" for record in load_results(out).rounds)
    assert "-c" in present
    assert f"<td>{present.count('c')} of 8</td>" in (out / "report.html").read_text()
