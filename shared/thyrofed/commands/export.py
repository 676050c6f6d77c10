"""`thyrofed export`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from thyrofed.errors import InputError

app = typer.Typer()


@app.command()
def export(
    folder: Annotated[Path, typer.Argument(metavar="MODEL", help="A run's `model` folder.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets one NAME.onnx for each network.")],
) -> None:
    """Write a trained model's networks as ONNX files."""
    from thyrofed.model import load_model
    from thyrofed.systems import system_for

    model, study = load_model(folder)
    if not find_spec("onnxscript"):
        raise InputError('Exporting needs the extra `onnx`. In a clone: pip install ".[onnx]"')
    from thyrofed.export import write_onnx

    for graph in system_for(study).graphs(model):
        write_onnx(graph, model, study, out / f"{graph.name}.onnx")
        print(out / f"{graph.name}.onnx")
        for way, ports in (("in", graph.inputs), ("out", graph.outputs)):
            for name, port in ports.items():
                print(f"  {way:3} {name}: {port.meaning}")
    print(f"A probability of {model.threshold:.6g} or more is a positive prediction.")
