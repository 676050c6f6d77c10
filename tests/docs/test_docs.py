"""What the manual tells users to type is what the program takes."""

import re
import shlex
from pathlib import Path

import pytest
import typer.main

from thyrofed.cli import root_app
from thyrofed.settings import parse_yaml
from thyrofed.study import PLAN_KEYS, Study, complete_study
from thyrofed.systems import SYSTEMS
from thyrofed_client.site import Site

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)

pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def commands_in(page):
    """Each as its words after `thyrofed`, and whether it is meant to be whole."""
    text = page.read_text("utf-8")
    for _, block in FENCE.findall(text):
        for line in re.findall(r"(?m)^(?:\w+=\S+ )*thyrofed (.*)", block.replace("\\\n", " ")):
            yield shlex.split(re.split(r"  +(?!-)", line)[0], comments=True), "[" not in line
    for span in re.findall(r"`thyrofed ([^`]+)`", FENCE.sub("", text)):
        yield shlex.split(span), False


def check(words, whole):
    command = typer.main.get_command(root_app())
    while words and hasattr(command, "commands") and not words[0].startswith("-"):
        assert words[0] in command.commands, f"no command '{words[0]}'"
        command, words = command.commands[words[0]], words[1:]
    known = {
        "--help",
        *(name for parameter in command.params for name in parameter.opts + parameter.secondary_opts),
    }
    assert {word.strip("[]()") for word in words if word.lstrip("[(").startswith("--")} <= known
    if whole:
        given = command.make_parser(typer.Context(command)).parse_args(list(words))[0]
        needed = [parameter.name for parameter in command.params if parameter.required]
        assert all(isinstance(given.get(name), str | tuple) and given[name] for name in needed), needed


@pages
def test_its_commands_exist_with_those_options(page):
    for words, whole in commands_in(page):
        print("thyrofed", *words)
        check(words, whole)


@pytest.mark.parametrize(
    "line", ["site chek a.yaml", "predict model a.png --output x", "predict model a.png"]
)
def test_a_wrong_command_would_be_found(line):
    with pytest.raises(AssertionError):
        check(line.split(), True)


@pages
def test_its_yaml_is_a_study_or_a_site(page):
    for language, block in FENCE.findall(page.read_text("utf-8")):
        if language == "yaml":
            content = parse_yaml(block, page)
            assert content.keys() <= {*Study.model_fields, *PLAN_KEYS, *Site.model_fields}
            if content.keys() <= Study.model_fields.keys() - {"model"}:
                system = page.stem if page.stem in SYSTEMS else "classifier"
                complete_study({"name": "example", "system": system} | content, page)


@pages
def test_its_links_lead_somewhere(page):
    text = FENCE.sub("", page.read_text("utf-8"))
    for target in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"]+)', text):
        name, _, anchor = target.partition("#")
        path = page.parent / name if name else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[2:] if f"docs/{page.name}" not in readme] == []


def test_the_reference_has_every_key_of_a_study():
    reference = (ROOT / "docs/studies.md").read_text("utf-8")
    assert [key for key in (*Study.model_fields, *PLAN_KEYS) if f"`{key}`" not in reference] == []
