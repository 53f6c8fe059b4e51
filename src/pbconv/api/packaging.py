"""The targets of `export` that need no lowering: a SavedModel, and the weights alone."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pbconv.analysis.parameters import named_weights
from pbconv.analysis.survey import Survey
from pbconv.api.older_tensorflow import conform
from pbconv.api.rewriting import to_graph_def
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, UnsupportedError, printable
from pbconv.data.arrays import write_archive
from pbconv.decompose.driver import decompose
from pbconv.exporters.safetensors import write_safetensors
from pbconv.exporters.saved_model import DEFAULT_KEY, PREDICT, Interface, to_saved_model
from pbconv.formats.drafts import draft_contents
from pbconv.formats.files import PathLike
from pbconv.formats.writing import write_binary
from pbconv.graph import Node
from pbconv.graph.attrs import to_bytes
from pbconv.loading.initializers import with_initializers
from pbconv.loading.opening import Opened
from pbconv.model.model import load, restored_state
from pbconv.model.parts import Part
from pbconv.passes.pipelines import for_graphdef
from pbconv.rewrite.passes import Rewriter
from pbconv.schema.foreign_ops import TFLITE_OPS
from pbconv.schema.releases import Release
from pbconv.verify.verifier import Verification, verify

_MAIN_FILE = "saved_model.pb"
_OTHER_FILES = ("saved_model.pbtxt", "fingerprint.pb", "variables/*")


def write_weights(opened: Opened, path: PathLike, to: str, outputs: Sequence[str]) -> list[str]:
    """Gives their names."""
    if opened.document.form == "checkpoint" and opened.weights and not outputs:
        stored = opened.weights
        found = {
            name: stored.read(to_bytes(key), stored.types[key][0])
            for key, name in stored.names.items()
        }
    else:
        survey = Survey(opened)
        fetched = [survey.ref(name, is_output=True) for name in outputs]
        found = named_weights(survey.names, restored_state(opened), fetched)
    if not found:
        raise PbconvError("there are no weights to export")
    if to == "safetensors":
        write_safetensors(path, found)
    else:
        with write_archive(path) as add:
            for name, array in found.items():
                add(name, array)
    return list(found)


def write_saved_model(
    part: Part,
    path: PathLike,
    feeds: Mapping[str, Any] | None,
    is_verified: bool,
    release: Release | None,
) -> Verification | None:
    """`path` is its folder, or the saved_model.pb in that."""
    keys, method = keys_and_method(part)
    inputs, outputs = ({end.name: end.new for end in ends} for ends in (part.inputs, part.outputs))
    signatures = dict.fromkeys(keys, Interface(inputs, outputs, method))
    with drafted_saved_model(part, path, release, signatures) as draft:
        return verified_saved_model(part, draft, feeds, DEFAULT_KEY) if is_verified else None


@contextmanager
def drafted_saved_model(
    part: Part, path: PathLike, release: Release | None, signatures: Mapping[str, Interface]
) -> Iterator[Path]:
    """Gives a folder with the model, which goes to `path` if the block ends without an error."""
    opened = part.survey.opened
    folder = _free_folder(path, opened)
    _decompose_tflite_ops(part)
    if release:
        rewriter = Rewriter(part.function, keep=set(part.end_nodes), compact=True)
        for_graphdef(rewriter, release=release)
        part.function = rewriter.function
    graph = with_initializers(part.function.body, opened.graph)
    made = [f for name, f in graph.functions.items() if f is not opened.graph.functions.get(name)]
    graph_def = to_graph_def(graph, opened.graph_def, made)
    if release:
        conform(graph_def, release)
    with draft_contents(folder) as draft:
        write_binary(to_saved_model(graph_def, signatures), draft / _MAIN_FILE)
        yield draft


def verified_saved_model(
    part: Part, folder: Path, feeds: Mapping[str, Any] | None, key: str
) -> Verification:
    model = load(folder, signature=key, optimize=False)

    def run(values: Mapping[str, Array]) -> list[Array]:
        results = model.run(values)
        return [results[end.name] for end in part.outputs]

    return verify(part, run, feeds, what="the exported model")


def _decompose_tflite_ops(part: Part) -> None:
    """TensorFlow could not load them."""

    def objection(node: Node, *_: object) -> str | None:
        return "only TensorFlow Lite has it" if node.op in TFLITE_OPS else None

    if any(map(objection, part.function.body.nodes.values())):
        rewriter = Rewriter(part.function, keep=set(part.end_nodes))
        part.function, refusals = decompose(rewriter.function, rewriter.inferred, objection)
        for name, why in refusals.items():
            raise UnsupportedError(printable(f"a SavedModel cannot hold {name}: {why}"))


def _free_folder(path: PathLike, opened: Opened) -> Path:
    folder = Path(path).parent if Path(path).name.lower() == _MAIN_FILE else Path(path)
    source = opened.document.path
    is_source = source and os.path.realpath(source) == os.path.realpath(folder / _MAIN_FILE)
    if is_source or any(next(folder.glob(pattern), None) for pattern in _OTHER_FILES):
        message = f"{folder} holds a model that this would overwrite; choose another folder"
        raise PbconvError(printable(message))
    return folder


def keys_and_method(part: Part) -> tuple[list[str], str]:
    """A signature that is exported whole keeps its key too, and its method."""
    meta, signature = part.survey.opened.meta_graph, part.survey.opened.signature
    if meta and signature and signature.key in meta.signature_def:
        names = [{end.name for end in ends} for ends in (part.inputs, part.outputs)]
        if names == [set(signature.inputs), set(signature.outputs)]:
            method = meta.signature_def[signature.key].method_name
            return [DEFAULT_KEY, signature.key], method or PREDICT
    return [DEFAULT_KEY], PREDICT
