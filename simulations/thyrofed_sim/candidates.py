"""The settings that a plan tries, a generation at a time."""

from collections.abc import Mapping
from dataclasses import dataclass

from thyrofed.errors import InputError
from thyrofed.plan import Plan, Values, in_words, is_question, value_at
from thyrofed.study import Study
from thyrofed_server.plans.results import Setting
from thyrofed_sim.evolution import next_generation
from thyrofed_sim.plan_folder import setting_id
from thyrofed_sim.simulation import Simulator


@dataclass(frozen=True)
class Candidate:
    values: Values
    study: Study  # with the first seed
    setting: Setting
    search: int = 0  # which of the plan's searches it belongs to


class Candidates:
    def __init__(self, plan: Plan, simulator: Simulator) -> None:
        self._simulator = simulator
        self.plan = _one_search_for_each_center(plan, simulator)
        self.generations = plan.search.generations if plan.searched else 1
        self.tried: dict[str, Candidate] = {}

    def propose(self, generation: int, fitness: Mapping[str, float | None]) -> list[Candidate]:
        """`fitness` is the validation figure of each setting that has been tried, by its id."""
        before = len(self.tried)
        for search, fixed in enumerate(self.plan.grid()):
            if self.plan.searched:
                self._evolve(search, fixed, generation, fitness)
            else:
                self._add(fixed, None, search)
        return list(self.tried.values())[before:]

    def runs_of(self, candidate: Candidate) -> list[Study]:
        return [candidate.study.model_copy(update={"seed": seed}) for seed in self.plan.seeds]

    def _evolve(
        self, search: int, fixed: Values, generation: int, fitness: Mapping[str, float | None]
    ) -> None:
        tried = [
            (each.values, fitness.get(name)) for name, each in self.tried.items() if each.search == search
        ]
        errors = []

        def admits(values: Values) -> bool:
            try:
                return self._add(fixed | values, generation + 1, search)
            except InputError as error:  # some values of two keys may not go together
                errors.append(error)
                return False

        born = next_generation(self.plan.searched, self.plan.search, generation, tried, admits)
        if errors and not (born or tried):
            raise errors[0]

    def _add(self, values: Values, generation: int | None, search: int) -> bool:
        study = self._simulator.placed(self.plan.study(values))
        if (name := setting_id(study)) in self.tried:
            return False
        content = study.model_dump(mode="json")
        typed = {key: _as_checked(values[key], value_at(content, key.split("."))) for key in self.plan.sweep}
        # Who is held out needs no mention: each rotation has its own choice in any case.
        question = in_words({key: typed[key] for key in typed if is_question(key) and key != "held_out"})
        epsilon = study.privacy and study.privacy.epsilon
        setting = Setting(id=name, values=typed, question=question, epsilon=epsilon, generation=generation)
        self.tried[name] = Candidate(values, study, setting, search)
        return True


def _as_checked(given: object, checked: object) -> object:
    """The file gives 1e-3 as text. The study has made a number of it."""
    return checked if checked is None or isinstance(checked, int | float) else given


def _one_search_for_each_center(plan: Plan, simulator: Simulator) -> Plan:
    """One search for all rotations would steer by each held-out center's own validation patients."""
    if not plan.searched:
        return plan
    held_out = plan.sweep.get("held_out") or (plan.content.get("held_out"),)
    if not (isinstance(held_out, tuple) and any(each in ("each", ["each"]) for each in held_out)):
        return plan
    named = Study.model_validate({"name": "any", "sites": plan.content.get("sites")})
    centers = [each for each in held_out if each not in ("each", ["each"])] + sorted(
        named.sites or simulator.sites
    )
    plan = Plan(plan.path, plan.content, plan.seeds, {**plan.sweep, "held_out": tuple(centers)}, plan.search)
    plan.refuse_if_too_large()
    return plan
