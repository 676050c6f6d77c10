"""Federations on one machine: generated data, site splitting and the in-process Flower Grid."""
