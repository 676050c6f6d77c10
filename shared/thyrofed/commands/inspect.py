"""`thyrofed inspect`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from thyrofed.commands.arguments import AsJson

app = typer.Typer()


@app.command()
def inspect(
    path: Annotated[Path, typer.Argument(help="An image, slide, CT folder, annotation or table.")],
    as_json: AsJson = False,
    png: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw what a model sees of it.")] = None,
    annotation: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Its outlines (by default a file beside it), or a CT mask."),
    ] = None,
) -> None:
    """Show what the readers see in one file."""
    from thyrofed.readers.inspection import facts_of

    facts = facts_of(path, annotation, png)
    if as_json:
        print(json.dumps(facts, indent=2))
        return
    for key, value in facts.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            print(f"{key}:", *(json.dumps(item, ensure_ascii=False) for item in value), sep="\n  ")
        elif value != []:
            print(
                f"{key + ':':<12}{value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
            )
