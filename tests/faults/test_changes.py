"""What a hospital changes while its site is running."""

import yaml

from tests.lab import MARKER, Lab, toy_study, write_site
from tests.toy_system import CountPatients
from thyrofed import __version__
from thyrofed.masking.encoding import decode_statistics
from thyrofed.refusals import Reason
from thyrofed_client.gate import Gate
from thyrofed_client.site import load_site


def test_the_next_run_obeys_the_site_file_as_it_is_then(toy, tmp_path):
    file = write_site(tmp_path, "a", 20)
    lab, study = Lab([file, write_site(tmp_path, "b", 20)]), toy_study(masking=False)
    lab.gates["a"] = Gate(load_site(file), site_file=file)

    def patients(run):
        lab.open("a", study, run=run * 32)
        return decode_statistics(lab.ask("a", CountPatients(group="train"), run=run * 32).words[0].array)[0]

    assert patients("1") == 12
    content = yaml.safe_load(file.read_text())
    file.write_text(yaml.safe_dump(content | {"exclude": [f"{MARKER}0"]}))
    assert (patients("2"), patients("1")) == (11, 12)  # a run that has begun keeps its cases
    file.write_text(yaml.safe_dump(content | {"policy": {"max_epsilon": 1}}))
    assert lab.open("a", study, run="3" * 32).reason == Reason.NEEDS_PRIVACY


def test_a_site_that_is_a_patch_ahead_takes_part(toy, tmp_path):
    lab = Lab([write_site(tmp_path, name, 20) for name in "ab"])
    assert lab.open("a", toy_study(), version=f"{__version__.rpartition('.')[0]}.99").declared_patients == 12
