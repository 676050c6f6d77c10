"""The registry of strategies. Another package adds one under the entry-point group `thyrofed.strategies`."""

from thyrofed.errors import InputError
from thyrofed.plugins import look_up
from thyrofed.settings import checked
from thyrofed.strategies.base import SiteStrategy, Strategy
from thyrofed.study import Study

STRATEGIES = {
    "fedavg": "thyrofed.strategies.fedavg:FedAvg",
    "fedsgd": "thyrofed.strategies.fedsgd:FedSgd",
    "fedprox": "thyrofed.strategies.fedprox:FedProx",
    "fedavgm": "thyrofed.strategies.fedavgm:FedAvgM",
    "fedadam": "thyrofed.strategies.fedadam:FedAdam",
    "fedyogi": "thyrofed.strategies.fedyogi:FedYogi",
    "scaffold": "thyrofed.strategies.scaffold:Scaffold",
    "fedbn": "thyrofed.strategies.fedbn:FedBn",
}
PLAIN = "fedavg"


def strategy_of(study: Study, *, alone: bool = False) -> Strategy:
    """The study's strategy. The pooled arm and a site by itself train `alone`, and so without one."""
    keys = {} if alone else dict(study.strategy)
    if keys and not isinstance(keys.get("name"), str):
        raise InputError(f"strategy: give its `name`. Choose from: {', '.join(STRATEGIES)}.")
    name = keys.pop("name", PLAIN)
    kind = look_up(name, key="strategy", own=STRATEGIES, group="thyrofed.strategies")
    if not (isinstance(kind, type) and issubclass(kind, Strategy)):
        raise InputError(f"strategy: '{name}' is registered, but is no subclass of Strategy.")
    if keys and not kind.model_fields:
        raise InputError(f"strategy: {name} has no settings, so remove '{next(iter(keys))}'.")
    strategy = checked(kind, keys, f"strategy {name}")
    if study.privacy and isinstance(strategy, SiteStrategy):
        raise InputError(
            f"strategy: {name} does not work with `privacy`, because {strategy.not_private}. "
            "Choose fedavg, fedavgm, fedadam or fedyogi."
        )
    return strategy


def with_strategy(study: Study, *, trains_networks: bool) -> Study:
    """The study with its strategy checked, and every default of that filled in."""
    if not trains_networks:
        if study.strategy:
            raise InputError(f"strategy: {study.system} trains no network by rounds here. Remove the key.")
        return study
    settings = strategy_of(study).model_dump(mode="json")
    return study.model_copy(update={"strategy": {"name": study.strategy.get("name", PLAIN), **settings}})
