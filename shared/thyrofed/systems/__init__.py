"""The registry of systems. Each is imported when first used, so a table study never loads torch."""

from pkgutil import resolve_name

from thyrofed.errors import InputError
from thyrofed.settings import suggest
from thyrofed.study import Study
from thyrofed.systems.base import System

SYSTEMS = {
    "classifier": "thyrofed.systems.classifier.system:Classifier",
    "llr-rf": "thyrofed.systems.llr_rf.system:LlrRf",
    "dvt": "thyrofed.systems.dvt.system:Dvt",
    "frozen-triage": "thyrofed.systems.frozen_triage.system:FrozenTriage",
}


def system_for(study: Study) -> System:
    if study.system not in SYSTEMS:
        raise InputError(f"system: there is no '{study.system}'. {suggest(study.system, list(SYSTEMS))}")
    system: System = resolve_name(SYSTEMS[study.system])(study)
    return system
