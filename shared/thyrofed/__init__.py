"""What hospitals and the coordinator both need: readers, networks, statistics and the protocol."""

import os

__version__ = "0.1.0"

# Flower reads these when it is imported. Left alone, it reports usage, looks for updates and installs
# packages, and a hospital's machine must contact nothing but its coordinator.
os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
os.environ["FLWR_DISABLE_UPDATE_CHECK"] = "1"
os.environ["FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
