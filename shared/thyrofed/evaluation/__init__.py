"""Judging models on patients whom the coordinator never sees. Every system uses this."""

from thyrofed.evaluation.assess import Candidate, evaluate
from thyrofed.evaluation.census import Census, SiteCensus, SiteTraits, take_census
from thyrofed.evaluation.queries import ClassCounts, ErrorSums, ScoreHistogram, SiteFigures, SiteValidation
from thyrofed.evaluation.records import Assessment
from thyrofed.evaluation.subgroups import SiteSubgroups
from thyrofed.evaluation.validation import operating_point, record_model, validation_auc
from thyrofed.query import Query
from thyrofed.study import Study

__all__ = [
    "Assessment",
    "Candidate",
    "Census",
    "evaluate",
    "operating_point",
    "queries_of",
    "record_model",
    "take_census",
    "validation_auc",
]

QUERIES = (ScoreHistogram, ClassCounts, ErrorSums, SiteFigures, SiteValidation, SiteCensus)


def queries_of(study: Study) -> tuple[type[Query], ...]:
    return (*QUERIES, SiteTraits, SiteSubgroups) if study.subgroups else QUERIES
