"""Asking each simulated site's gate whether it would take part in a study."""

import secrets
from dataclasses import dataclass

from thyrofed import __version__, wire
from thyrofed.design import Rotation, rotations
from thyrofed.errors import InputError
from thyrofed.protocol import Open, Opened, Refusal
from thyrofed.refusals import SENTENCES
from thyrofed.settings import Strict
from thyrofed.study import Study
from thyrofed.systems import system_for
from thyrofed_server.eligibility import eligible, why_not
from thyrofed_sim.rehearsal import SimulatedSites
from thyrofed_sim.simulation import Simulator, check_subgroups
from thyrofed_sim.trial import throwaway_folder

_REPLIES: list[type[Opened | Refusal]] = [Opened, Refusal]


class SiteFacts(Strict):
    name: str
    role: str
    eligible: bool
    reason: str = ""  # why not, or else what the site will be left out of
    training_patients: int | None = None


@dataclass(frozen=True)
class RollCall:
    sites: list[SiteFacts]
    problems: list[str]
    rotations: list[Rotation]  # of the sites that can

    def trainings(self, study: Study) -> int:
        trained = [rotation.training for rotation in self.rotations if rotation.training]
        alone = len(set().union(*trained)) if "local" in study.compare else 0
        return len(trained) * (1 + ("pooled" in study.compare)) + alone


def call_roll(study: Study, simulator: Simulator) -> RollCall:
    opened, refusals = _ask(study, simulator)
    asked, able, problems = rotations(study, study.sites), [], list(refusals.values())
    for rotation in asked:
        willing = Rotation(
            *(tuple(n for n in part if n in opened) for part in (rotation.training, rotation.held_out))
        )
        try:
            able.append(eligible(study, opened, willing))
        except InputError as error:
            problems += [] if refusals else [str(error)]
    sites = []
    for name in sorted(simulator.sites):
        trains = any(name in rotation.training for rotation in asked)
        judges = any(name in rotation.held_out for rotation in asked)
        role = (
            "each in turn"
            if trains and judges
            else "training"
            if trains
            else "held out"
            if judges
            else "none"
        )
        if name in opened:
            sites.append(_facts(study, name, opened[name], role, trains=trains))
        else:
            reason = refusals.get(name, f"The study's `sites` does not name {name}.")
            sites.append(SiteFacts(name=name, role=role, eligible=False, reason=reason))
    return RollCall(sites, problems, able)


def _facts(study: Study, name: str, site: Opened, role: str, *, trains: bool) -> SiteFacts:
    few = f"{name} has fewer than {site.min_patients} usable"
    if trains or study.only_validates:
        reason = why_not(study, name, site)
    else:
        reason = "" if "all" in site.groups else f"{few} patients (its min_patients)."
    lacking = " and ".join(group for group in ("validation", "test") if trains and group not in site.groups)
    remark = f"{few} {lacking} patients, and is left out of those figures." if lacking else ""
    patients = site.declared_patients if trains else None
    return SiteFacts(
        name=name, role=role, eligible=not reason, reason=reason or remark, training_patients=patients
    )


def _ask(study: Study, simulator: Simulator) -> tuple[dict[str, Opened], dict[str, str]]:
    system, run = system_for(study), secrets.token_hex(16)
    cohorts, opened, refusals = {}, {}, {}
    for name in study.sites:
        try:
            cohorts[name] = simulator.fitting_cohort(name, system)
        except InputError as error:
            refusals[name] = str(error)
    if not cohorts:
        return {}, refusals
    check_subgroups(study, cohorts)
    with throwaway_folder(simulator) as folder:
        sites = SimulatedSites(simulator.sites, cohorts, system, run, throwaway=folder)
        with sites.running():
            gates = {name: sites.gate(name) for name in cohorts}
            members = {name: gates[name].identity if name in gates else "0" * 64 for name in study.sites}
            request = Open(run=run, version=__version__, study=study.model_dump(mode="json"), members=members)
            for name, gate in gates.items():
                reply = wire.unpack(gate.reply(wire.pack(request)), _REPLIES)
                if isinstance(reply, Opened):
                    opened[name] = reply
                else:
                    left = (
                        ""
                        if reply.epsilon_left is None
                        else f" It has epsilon {reply.epsilon_left:.2f} left."
                    )
                    refusals[name] = f"{name} {SENTENCES[reply.reason]}{left}"
    return opened, refusals
