"""The trials of docs/faults.md at full size: `python -m benchmarks.faults TRIAL FOLDER`.

All data are synthetic. `partition` and `bad-link` need Linux and root.
"""

import argparse
import json
import multiprocessing
from pathlib import Path

from tests.faults import trials
from tests.faults.namespaces import Network
from tests.faults.rig import HUB, Rig, forking
from thyrofed_sim.phantoms import features, ultrasound

SITES = ("a", "b", "c")
TINY_CLASSIFIER = """\
options: {network: test_resnet, pretrained: false, input: nodule, size: 32}
training: {rounds: 8, fine_tune: 1.0}
"""


def kills(folder):
    with Rig(folder, forking()) as rig:
        return trials.kills(rig.found(rig.tables(SITES)), rig.study(60, validate_every=1), 50)


def kills_private(folder):
    with Rig(folder, forking("opacus.accountants")) as rig:
        study = rig.study(80, privacy={"epsilon": 8})
        return trials.kills(rig.found(rig.tables(SITES, max_epsilon=9)), study, 50, private=True, seed=1)


def _kills_in_demo(folder, study_text, *libraries):
    study, sites = folder / "killed.yaml", sorted(folder.glob("sites/*.yaml"))[:3]
    study.write_text(study_text)
    with Rig(folder, forking(*libraries)) as rig:
        for file in sites:
            file.write_text(f"{file.read_text()}\npolicy: {{auto_approve: true}}\n")
        return trials.kills(rig.found(sites), study, 5)


def kills_classifier(folder):
    ultrasound.write_demo(folder, share=0.3)
    return _kills_in_demo(folder, TINY_CLASSIFIER, "thyrofed.systems.classifier.learner", "torch._dynamo")


def kills_llr_rf(folder):
    features.write_demo(folder)
    return _kills_in_demo(folder, "system: llr-rf\n", "thyrofed.systems.llr_rf.system")


def partition(folder):
    with Network([HUB, *SITES]) as network, Rig(folder, forking(), network.spaces) as rig:
        rig.found(rig.tables(SITES), network.addresses[HUB])
        return trials.outage(rig, rig.study(6, 2**18, validate_every=1), 600, network.without("b", "c"))


def freeze(folder):
    with Rig(folder, forking()) as rig:
        rig.found(rig.tables(SITES[:2]))
        return trials.outage(rig, rig.study(6), 400, rig.sites["b"].frozen())


def bad_link(folder):
    with Network([HUB, *SITES]) as network, Rig(folder, forking(), network.spaces) as rig:
        rig.found(rig.tables(SITES), network.addresses[HUB])
        return trials.bad_link(rig, network, rig.study(5, 2**18), delay_s=0.2, loss=0.02)


def memory(folder):
    # Not forked, so that each process holds only what it imports itself.
    with Rig(folder, multiprocessing.get_context("spawn")) as rig:
        return trials.memory(rig.found(rig.tables(SITES[:2])), rig.study(200, 2**19, validate_every=10), 200)


def crowd(folder):
    with Rig(folder, forking()) as rig:
        return trials.crowd(rig.found(rig.tables([f"site{n}" for n in range(20)])), rig.study(5, 2**18))


if __name__ == "__main__":
    known = (kills, kills_private, kills_classifier, kills_llr_rf, partition, freeze, bad_link, memory, crowd)
    by_name = {trial.__name__.replace("_", "-"): trial for trial in known}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trial", choices=by_name)
    parser.add_argument("folder", type=Path, help="a new folder, which keeps every process's log")
    asked = parser.parse_args()
    print(json.dumps(by_name[asked.trial](asked.folder.resolve())))
