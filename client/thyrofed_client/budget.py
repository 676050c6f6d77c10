"""One private study's claim on a site's privacy budget."""

from collections.abc import Collection
from functools import cached_property

from thyrofed.design import trainings
from thyrofed.query import Mechanism
from thyrofed.refusals import Reason, Refused
from thyrofed.study import Privacy
from thyrofed.systems.base import System
from thyrofed_client.accounting import Charge, calibrate, charge_for, epsilon_of
from thyrofed_client.ledger import Ledger
from thyrofed_client.site import Policy


class Budget:
    """The site works the noise out from the approved study. No request from the coordinator can lower it."""

    def __init__(
        self,
        ledger: Ledger,
        policy: Policy,
        run: str,
        privacy: Privacy,
        plan: dict[str, tuple[Mechanism, int]],
    ) -> None:
        self._ledger, self._policy, self._run, self._privacy, self._plan = ledger, policy, run, privacy, plan

    @cached_property
    def noise_multiplier(self) -> float:
        return calibrate(list(self._plan.values()), self._privacy.epsilon, self._privacy.delta)

    def check(self) -> None:
        """Refuse unless the whole study fits beside all that other runs have spent, by now."""
        limit, delta = self._policy.max_epsilon, self._policy.delta
        if limit is None or not self._plan:
            return
        planned = [charge_for(each, self.noise_multiplier, times) for each, times in self._plan.values()]
        if epsilon_of(self._ledger.charges(besides=self._run) + planned, delta) > limit:
            raise Refused(Reason.BUDGET, max(0.0, limit - self._ledger.epsilon(delta)))

    def allow(self, query: str) -> tuple[Mechanism, Charge]:
        """What one more answer to the query must do, and what it costs."""
        if query not in self._plan:
            raise Refused(Reason.UNBOUNDED)
        mechanism, times = self._plan[query]
        if self._ledger.times_charged(self._run, query) >= times:
            raise Refused(Reason.NOT_ALLOWED)
        self.check()
        return mechanism, charge_for(mechanism, self.noise_multiplier)


def plan_for(
    system: System, name: str, members: Collection[str], declared_patients: int
) -> dict[str, tuple[Mechanism, int]]:
    """Each noised query's mechanism, and how often the whole study asks it of this site."""
    models = trainings(system.study, name, members)
    if not (models and declared_patients):
        return {}
    once = system.mechanisms(declared_patients)
    return {query: (mechanism, times * models) for query, (mechanism, times) in once.items()}
