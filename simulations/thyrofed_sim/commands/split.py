"""`thyrofed split`."""

import json
import math
from pathlib import Path
from typing import Annotated

import typer

from thyrofed.commands.arguments import AsJson, SiteFile
from thyrofed.errors import InputError

app = typer.Typer()


@app.command()
def split(
    site_file: SiteFile,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the site files and their tables go.")],
    by: Annotated[str | None, typer.Option(metavar="COLUMN", help="One site for each value.")] = None,
    sites: Annotated[int | None, typer.Option(min=2, max=1000, help="This many sites, at random.")] = None,
    dirichlet: Annotated[
        float | None, typer.Option(help="Skew the classes between sites: 0.1 strongly, 10 slightly.")
    ] = None,
    size_skew: Annotated[
        float | None,
        typer.Option(metavar="RATIO", help="Make the largest site this many times the smallest."),
    ] = None,
    sizes: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="Sites in these proportions, such as 70,20,10.")
    ] = None,
    target: Annotated[str, typer.Option(metavar="COLUMN", help="The classes for --dirichlet.")] = "malignant",
    seed: Annotated[int, typer.Option(min=0)] = 0,
    as_json: AsJson = False,
) -> None:
    """Cut one site into several for simulation. A patient's cases, and duplicate frames, stay together."""
    from thyrofed.readers.cells import plain
    from thyrofed_client.cohort.survey import read_contents
    from thyrofed_client.site import load_site
    from thyrofed_sim import splitting

    shares = None if sizes is None else _shares(sizes, sites)
    sites = len(shares) if shares else sites
    if (by is None) == (sites is None):
        raise InputError("Give either --by COLUMN, or --sites N or --sizes A,B,...")
    if size_skew is not None:
        if sites is None or shares or not 1 <= size_skew < math.inf:
            raise InputError("--size-skew takes a number from 1 up, and goes with --sites but not --sizes.")
        shares = splitting.falling_sizes(sites, size_skew)
    if dirichlet is not None and (sites is None or not 0 < dirichlet < math.inf):
        raise InputError("--dirichlet takes a number above 0, and goes with --sites.")
    site = load_site(site_file)
    contents = {modality: read_contents(site, modality) for modality in site.modalities}
    excluded = sum(len(content.listing.excluded) for content in contents.values())
    families = splitting.families(contents)
    if not families:
        raise InputError(f"{site_file} has no usable case. `thyrofed site check {site_file}` says why.")
    if sites is None:
        names = splitting.by_column(families, plain(by or ""))
    else:
        # Enough that validation and test, at 15% each, reach the site's minimum.
        at_least = 7 * site.policy.min_patients
        names = splitting.at_random(
            families,
            sites,
            seed=seed,
            dirichlet=dirichlet,
            target=plain(target),
            at_least=at_least,
            sizes=shares,
        )
    homes = {entry.patient: name for family, name in zip(families, names, strict=True) for entry in family}
    written = splitting.write_sites(site, contents, homes, out)
    if as_json:
        print(json.dumps({"sites": written, "excluded": excluded}, indent=2))
        return
    for new in written:
        print(f"{out / new['name']}.yaml: {new['patients']} patients, {new['cases']} cases")
    if by and (
        mixed := sum(len({e.values.get(plain(by)) for e in family} - {None}) > 1 for family in families)
    ):
        print(f"{mixed} patients have several values under '{by}'. Each went whole to their commonest.")
    if shares and (small := [new["name"] for new in written if new["patients"] < at_least]):
        print(f"Under {at_least} patients, a site may have too few to validate and test: {', '.join(small)}.")
    if excluded:
        print(f"{excluded} cases were left out. `thyrofed site check {site_file}` says why.")


def _shares(sizes: str, sites: int | None) -> list[float]:
    try:
        shares = [float(part) for part in sizes.split(",")]
    except ValueError:
        shares = []
    if not (2 <= len(shares) <= 1000 and all(0 < share < math.inf for share in shares)):
        raise InputError(f"--sizes {sizes}: give 2 to 1,000 numbers above 0, such as 70,20,10.")
    if sites not in (None, len(shares)):
        raise InputError(f"--sizes has {len(shares)} numbers, and --sites says {sites}.")
    return shares
