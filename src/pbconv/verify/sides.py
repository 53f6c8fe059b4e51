"""One side of a comparison: a TensorFlow graph, or an ONNX or TensorFlow Lite file."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from pbconv.analysis.survey import placeholder
from pbconv.base import dtypes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, printable
from pbconv.base.limits import current
from pbconv.formats.files import os_errors_explained
from pbconv.formats.graphdef import encode_graph
from pbconv.graph import Graph, Ref
from pbconv.loading.opening import Opened, Signature, open_model
from pbconv.model.model import Model
from pbconv.model.parts import End, Part, part_of
from pbconv.runtime.session import Options
from pbconv.verify.loaders import Port
from pbconv.verify.runtimes import RuntimeModel

FILE_TARGETS = {".onnx": "onnx", ".tflite": "tflite", ".lite": "tflite"}
_MOST_SECONDS = 600
_PRODUCER = 27


@contextmanager
def blaming(label: str) -> Iterator[None]:
    try:
        yield
    except PbconvError as error:
        error.args = (f"{printable(label)}: {error}",)
        raise


class GraphSide:
    def __init__(
        self, label: str, opened: Opened, inputs: Sequence[str], outputs: Sequence[str]
    ) -> None:
        self.label = label
        self.may_have_signatures = opened.meta_graph is not None
        with blaming(label):
            self.part = part = part_of(opened, inputs=inputs, outputs=outputs)
        self.inputs = list(map(self._port, part.inputs))
        self.outputs = list(map(self._port, part.outputs))
        self.optional = [port for port, end in zip(self.inputs, part.inputs) if end.is_optional]

    def _port(self, end: End) -> Port:
        dtype = end.dtype or self.part.survey.fact(Ref.parse(end.old)).dtype
        return Port(end.name, dtype.name if dtype else None, end.shape, end.old)

    @cached_property
    def _model(self) -> Model:
        return Model(self.part.survey.opened.graph, self.part.state, Options(), current())

    def run(self, feeds: Mapping[Port, Array]) -> dict[Port, Array]:
        given = {port.tensor: value for port, value in feeds.items()}
        with blaming(self.label):
            results = self._model.run(given, [port.tensor for port in self.outputs])
        return {port: results[port.tensor] for port in self.outputs}


class FileSide:
    optional: Sequence[Port] = ()

    def __init__(self, label: str, model: RuntimeModel) -> None:
        self.label = label
        self.may_have_signatures = model.target == "tflite"
        self._model = model
        with blaming(label):
            self.inputs, self.outputs = model.ports()

    @cached_property
    def part(self) -> Part:
        """A graph with the same inputs, in real numbers, for all that reads or generates feeds."""
        keys = {port.name: f"input_{index}" for index, port in enumerate(self.inputs)}
        nodes = {}
        for port in self.inputs:
            dtype = dtypes.FLOAT32 if port.scale else dtypes.BY_NAME.get(port.dtype or "")
            nodes[keys[port.name]] = placeholder(keys[port.name], dtype, port.shape, _PRODUCER)
        opened = open_model(encode_graph(Graph(nodes, producer=_PRODUCER)))
        opened.signature = Signature("", keys, keys)
        return part_of(opened)

    def run(self, feeds: Mapping[Port, Array]) -> dict[Port, Array]:
        with blaming(self.label):
            results = self._model.run([feeds[port] for port in self.inputs], _MOST_SECONDS)
        return dict(zip(self.outputs, results))


Side = GraphSide | FileSide


def file_model(source: object, signature: str | None) -> RuntimeModel | None:
    """None if it is not a file for another runtime."""
    if not isinstance(source, str | os.PathLike):
        return None
    path = os.path.expanduser(source)
    if target := FILE_TARGETS.get(Path(path).suffix.lower()):
        with os_errors_explained("read", path), open(path, "rb"):
            return RuntimeModel(path, target, signature or "")
    return None
