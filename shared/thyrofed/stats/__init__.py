"""Metrics, intervals and tests, each computed from sums that can be added across sites."""
