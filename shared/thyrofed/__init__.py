"""What hospitals and the coordinator both need: readers, networks, statistics and the protocol.

For notebooks: `load_study`, `dry_run`, `simulate`, `load_results` and `load_model`. See docs/python.md.
"""

import os
from importlib import import_module
from typing import Any

__version__ = "0.2.0"

# Flower reads these when it is imported. Left alone, it reports usage, looks for updates and installs
# packages, and a hospital's machine must contact nothing but its coordinator.
os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
os.environ["FLWR_DISABLE_UPDATE_CHECK"] = "1"
os.environ["FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

# Imported on first use, so that this package loads at once and a hospital never loads the simulator.
_LIBRARY = {
    "load_study": "thyrofed.library",
    "load_model": "thyrofed.library",
    "simulate": "thyrofed_sim.notebook",
    "dry_run": "thyrofed_sim.notebook",
    "load_results": "thyrofed_sim.notebook",
    "InputError": "thyrofed.errors",
    "ThyrofedError": "thyrofed.errors",
}


def __getattr__(name: str) -> Any:
    if name not in _LIBRARY:
        raise AttributeError(f"module 'thyrofed' has no attribute '{name}'")
    return getattr(import_module(_LIBRARY[name]), name)


def __dir__() -> list[str]:
    return [*globals(), *_LIBRARY]
