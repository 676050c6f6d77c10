"""A model's networks as ONNX files, for programs that have neither thyrofed nor torch."""

import json
import logging
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from thyrofed import __version__
from thyrofed.files import write_atomically
from thyrofed.model import Model
from thyrofed.study import Study


@dataclass(frozen=True)
class Port:
    """An input or an output."""

    meaning: str  # for the programmer who must make or read it: units, range, and how it is prepared
    axes: tuple[str | None, ...] = ("n",)  # the names of the leading axes that may have any length


@dataclass(frozen=True)
class Graph:
    name: str
    module: nn.Module
    example: tuple[Tensor, ...]  # with two or more along each named axis, or torch takes it for fixed
    inputs: Mapping[str, Port]
    outputs: Mapping[str, Port]
    facts: Mapping[str, Any] = field(default_factory=dict)  # plain JSON that preparing the inputs needs


def write_onnx(graph: Graph, model: Model, study: Study, path: Path) -> None:
    """The file describes itself: its ports have doc strings, and its metadata hold the threshold."""
    free = [{at: name for at, name in enumerate(port.axes) if name} for port in graph.inputs.values()]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():  # of torch's own internals
        program = torch.onnx.export(
            graph.module.cpu().eval(),
            graph.example,
            input_names=list(graph.inputs),
            output_names=list(graph.outputs),
            dynamic_shapes=tuple(free),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    for value in (*proto.graph.input, *proto.graph.output):
        value.doc_string = {**graph.inputs, **graph.outputs}[value.name].meaning
    # The exporter notes where each node came from, with the paths of this machine.
    for part in (proto.graph, *proto.graph.node, *proto.graph.value_info, *proto.graph.initializer):
        del part.metadata_props[:]
    about = {"thyrofed": __version__, "system": study.system, "target": study.target}
    for key, fact in (about | {"threshold": model.threshold, **graph.facts}).items():
        proto.metadata_props.add(key=key, value=fact if isinstance(fact, str) else json.dumps(fact))
    write_atomically(path, proto.SerializeToString())
