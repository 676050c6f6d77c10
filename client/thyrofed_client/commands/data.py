"""The site's commands for its own data: `init` and `check`."""

import json
import logging
from pathlib import Path
from typing import Annotated

import typer

from thyrofed.commands.arguments import AsJson, SiteFile
from thyrofed.errors import InputError
from thyrofed.files import write_atomically

app = typer.Typer()


@app.command()
def init(
    site_file: SiteFile,
    folder: Annotated[
        Path | None, typer.Argument(help="Where the images and tables are; by default beside SITE.yaml.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="The site's name; by default the file's.")] = None,
) -> None:
    """Write a commented site file from what a folder holds."""
    from thyrofed.settings import checked, parse_yaml
    from thyrofed_client.cohort.discovery import discover
    from thyrofed_client.cohort.draft import draft
    from thyrofed_client.site import Site

    if site_file.is_dir():
        raise InputError(f"{site_file} is a folder. Name the new file first: site init SITE.yaml {site_file}")
    if site_file.exists():
        raise InputError(f"{site_file} is already there. Edit it, or choose another name.")
    here = site_file.resolve().parent
    proposals = discover(folder.resolve() if folder else here)
    text = draft(name or site_file.stem, proposals, here)
    checked(Site, parse_yaml(text, site_file) | {"cache": here}, f"{site_file} (see --name)", context=here)
    write_atomically(site_file, text)
    for modality, proposal in proposals.items():
        print(f"{modality}:", *proposal.remarks, sep="\n  ")
    print(f"Wrote {site_file}. Read it, then run: thyrofed site check {site_file}")


@app.command()
def check(
    site_file: SiteFile,
    study: Annotated[
        Path | None,
        typer.Option(metavar="STUDY.yaml", help="Also list the cases that this study cannot use."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="The page; by default in the state folder.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Count the site's cases, and show what a model will see and what was left out."""
    from thyrofed.plan import first_study
    from thyrofed.service import logging_to
    from thyrofed.systems import system_for
    from thyrofed_client.cohort import check_output
    from thyrofed_client.cohort.check import check_site
    from thyrofed_client.cohort.survey import take_survey
    from thyrofed_client.site import load_site

    if out and out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out {out}: the page's name must end in .html.")
    site = load_site(site_file)
    system = system_for(first_study(study)) if study else None
    if system and system.modality not in site.modalities:
        raise InputError(f"{study} needs {system.modality} data, and {site_file} names none.")
    with logging_to(logging.StreamHandler()):
        surveys = {modality: take_survey(site, modality) for modality in site.modalities}
    facts = check_site(site, surveys, system)
    page = out or site.state / "check.html"
    check_output.write_page(facts, surveys, page)
    if as_json:
        print(json.dumps(facts | {"page": str(page)}, indent=2))
    else:
        check_output.print_summary(facts, site.modalities)
        print(f"Pictures and full lists, to be kept at the site: {page}")
    if not any(survey.cases for survey in surveys.values()):
        raise InputError(f"{site_file} has no usable case. The causes are on {page}.")
    for first in facts.get("features", {}).get("errors", ()):
        raise InputError(f"{first['case']}: {first['cause']} For other categories than these, give --study.")
    if system and (errors := facts[system.modality]["study"]["errors"]):
        first = errors[0]
        raise InputError(
            f"{len(errors)} cases do not fit {study}. The first is {first['case']}: {first['cause']}"
        )
