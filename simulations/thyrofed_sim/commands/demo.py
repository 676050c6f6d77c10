"""`thyrofed demo`."""

import json
import tempfile
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated

import typer

from thyrofed.errors import InputError
from thyrofed.files import write_atomically

app = typer.Typer()

DEMOS = {
    "classifier": "thyrofed_sim.phantoms.ultrasound:write_demo",
    "edlc-tn": "thyrofed_sim.phantoms.edlc_tn:write_demo",
    "ptc-mas": "thyrofed_sim.phantoms.ptc_mas:write_demo",
    "llr-rf": "thyrofed_sim.phantoms.features:write_demo",
    "dvt": "thyrofed_sim.phantoms.ct:write_demo",
    "frozen-triage": "thyrofed_sim.phantoms.slides:write_demo",
}
MANIFEST = ".demo.json"  # which demo a folder holds, and its files


@app.command()
def demo(
    system: Annotated[str, typer.Argument(help=f"One of: {', '.join(DEMOS)}.")] = "classifier",
    out: Annotated[Path, typer.Option(help="The folder for the data, the study and the run.")] = Path(
        "out/demo"
    ),
) -> None:
    """Generate hospitals of synthetic data and run a study on them. The same command again resumes."""
    from thyrofed.study import load_study
    from thyrofed_sim.simulation import simulate

    site_files = lay_out(system, out)
    simulate(load_study(out / "study.yaml"), site_files, out / "run")


def lay_out(system: str, out: Path) -> list[Path]:
    """Put a demo's files in `out`, and return its site files. No file that is already there is changed."""
    from thyrofed.settings import suggest

    if system not in DEMOS:
        raise InputError(f"There is no demo of '{system}'. {suggest(system, list(DEMOS))}")
    if out.exists() and not out.is_dir():
        raise InputError(f"--out {out} is a file. Give a folder.")
    names = _listed(system, out)
    if not names or not all((out / name).exists() for name in names):
        print(f"Generating synthetic hospitals in {out}", flush=True)
        names = _generate(system, out, is_demo=bool(names))
    return [out / name for name in names if Path(name).parent == Path("sites") and name.endswith(".yaml")]


def _listed(system: str, out: Path) -> list[str]:
    try:
        manifest = json.loads((out / MANIFEST).read_bytes())
        if manifest["system"] != system:
            raise InputError(f"{out} holds the demo of {manifest['system']}. Give --out another folder.")
        return list(manifest["files"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return []


def _generate(system: str, out: Path, *, is_demo: bool) -> list[str]:
    """In a folder that `is_demo` already, files that differ are the user's edits, and stay in use."""
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".demo-", dir=out) as scratch:
        staging = Path(scratch)
        resolve_name(DEMOS[system])(staging)
        names = sorted(path.relative_to(staging).as_posix() for path in staging.rglob("*") if path.is_file())
        taken = {name for name in names if (out / name).exists() or (out / name).is_symlink()}
        for name in () if is_demo else sorted(taken):
            if not (out / name).is_file() or (out / name).read_bytes() != (staging / name).read_bytes():
                raise InputError(f"{out / name} exists, and is not the demo's. Give --out another folder.")
        for name in set(names) - taken:
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            (staging / name).rename(out / name)
    write_atomically(out / MANIFEST, json.dumps({"format": 1, "system": system, "files": names}))
    return names
