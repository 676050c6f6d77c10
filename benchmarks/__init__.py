"""Measurements for the docs. A package, because a dependency installs one of the same name."""
