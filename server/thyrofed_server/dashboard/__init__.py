"""The coordinator's dashboard, which `server start` serves on its loopback port."""
