"""What must hold for every system in the registry."""

import pytest

from thyrofed.errors import InputError
from thyrofed.study import Study, load_study
from thyrofed.systems import SYSTEMS, system_for

pytestmark = [pytest.mark.parametrize("name", SYSTEMS), pytest.mark.parametrize("preset", ["fast", "paper"])]


def test_the_resolved_study_is_the_same_in_the_runs_folder_and_at_a_site(name, preset, tmp_path):
    study = system_for(Study(name="s", system=name, preset=preset)).study
    (tmp_path / "study.yaml").write_text(study.as_yaml())
    assert load_study(tmp_path / "study.yaml") == study
    assert system_for(Study.model_validate_json(study.model_dump_json())).study.digest == study.digest


def test_every_query_has_a_name_of_its_own_and_says_what_leaves(name, preset):
    system = system_for(Study(name="s", system=name, preset=preset))
    queries = {*system.queries, *system.external_queries}
    assert len({query.name for query in queries}) == len(queries) > 0
    assert all(len(query.leaves.split()) > 3 for query in queries)


def test_an_unknown_option_is_refused(name, preset):
    with pytest.raises(InputError, match="unknown key 'colour'"):
        system_for(Study(name="s", system=name, preset=preset, options={"colour": "red"}))
