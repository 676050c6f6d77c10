"""From a site file to cases: list them, decode them into the cache, find duplicates, split by patient."""

from thyrofed.cases import Cohort, Modality
from thyrofed_client.cohort.survey import take_survey
from thyrofed_client.site import Site


def load_cohort(site: Site, modality: Modality) -> Cohort:
    """Cases that cannot be used are left out; `site check` lists each with its cause."""
    return take_survey(site, modality).cohort
