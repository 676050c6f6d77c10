"""Judging models on patients whom the coordinator never sees. Every system uses this."""

from thyrofed.evaluation.assess import Candidate, evaluate
from thyrofed.evaluation.queries import QUERIES
from thyrofed.evaluation.records import Assessment
from thyrofed.evaluation.validation import operating_point, validation_auc

__all__ = ["QUERIES", "Assessment", "Candidate", "evaluate", "operating_point", "validation_auc"]
