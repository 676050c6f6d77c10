"""The registry of systems. Each is imported when first used, so a table study never loads torch."""

from thyrofed.plugins import look_up
from thyrofed.strategies import with_strategy
from thyrofed.study import Study
from thyrofed.systems.base import System

SYSTEMS = {
    "classifier": "thyrofed.systems.classifier.system:Classifier",
    "edlc-tn": "thyrofed.systems.edlc_tn.system:EdlcTn",
    "ptc-mas": "thyrofed.systems.ptc_mas.system:PtcMas",
    "llr-rf": "thyrofed.systems.llr_rf.system:LlrRf",
    "dvt": "thyrofed.systems.dvt.system:Dvt",
    "frozen-triage": "thyrofed.systems.frozen_triage.system:FrozenTriage",
}


def system_for(study: Study) -> System:
    system: System = look_up(study.system, key="system", own=SYSTEMS, group="thyrofed.systems")(study)
    trains_networks = any(query.numbers == "weights" for query in system.queries)
    system.study = with_strategy(system.study, trains_networks=trains_networks)
    return system
