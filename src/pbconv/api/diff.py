"""What differs in meaning between two models."""

from __future__ import annotations

import math
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.formats.saved_model import asset_files
from pbconv.formats.tensors import StoredTensor, repeat_last
from pbconv.graph import FuncRef, Function, Graph, Node, Tensor
from pbconv.graph.attrs import show, to_bytes
from pbconv.loading.opening import Opened
from pbconv.schema.normalize import normalize

# TensorFlow's cache of inferred shapes, which some exporters write and others strip.
_ANNOTATIONS = frozenset({"_output_shapes"})


@dataclass(frozen=True)
class Change:
    kind: Literal["added", "removed", "rewired", "changed"]
    subject: Literal["node", "function", "signature", "variable", "asset"]
    name: str
    function: str | None = None
    """The function that a node is in."""
    part: str | None = None
    """What changed: an attr's name, or op, device, inputs, outputs or control outputs."""
    before: str | None = None
    after: str | None = None
    values_changed: int | None = None
    """For tensors of one type and shape."""
    largest_difference: float | None = None


def compare(a: Opened, b: Opened) -> Iterator[Change]:
    yield from _node_changes(a.graph, b.graph)
    for name, old, new in _paired(a.graph.functions, b.graph.functions):
        yield from _part_changes(Change("changed", "function", name), *map(_interface, (old, new)))
        if old and new:
            changes = _node_changes(old.body, new.body)
            yield from (replace(change, function=name) for change in changes)
    # An MLIR function's arguments and results are no stored signature.
    signatures = [{} if opened.document.mlir else opened.signatures for opened in (a, b)]
    for key, *both in _paired(*signatures):
        parts = [found and {"inputs": found.inputs, "outputs": found.outputs} for found in both]
        yield from _part_changes(Change("changed", "signature", key), *parts)
    yield from _variable_changes(a, b)
    for name, old, new in _paired(_assets(a), _assets(b)):
        if old != new:
            yield Change(_kind(old, new), "asset", name)


def _paired(a: Mapping[str, Any], b: Mapping[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    return ((name, a.get(name), b.get(name)) for name in dict.fromkeys([*a, *b]))


def _kind(old: Any, new: Any) -> Literal["added", "removed", "changed"]:
    return "added" if old is None else "removed" if new is None else "changed"


def _interface(function: Function | None) -> dict[str, Any] | None:
    if function is None:
        return None
    results = zip(function.result_names, function.results, function.result_dtypes)
    return {
        **function.parameters,
        "inputs": function.args,
        "outputs": {name: f"{ref} ({dtype})" for name, ref, dtype in results},
        "control outputs": function.control_results,
    }


def _nodes(graph: Graph) -> dict[str, Node]:
    """With their defaults spelt out, in the file's order."""
    nodes = graph.nodes | normalize(graph).graph.nodes
    seen: Counter[str] = Counter()
    for node in graph.duplicates:
        seen[node.name] += 1
        nodes[f"{node.name} (duplicate {seen[node.name]})"] = node
    return nodes


def _node_changes(a: Graph, b: Graph) -> Iterator[Change]:
    for name, old, new in _paired(_nodes(a), _nodes(b)):
        change = Change(_kind(old, new), "node", name)
        if not old or not new:
            yield replace(change, before=old and old.op, after=new and new.op)
            continue
        if old.op != new.op:
            yield replace(change, part="op", before=old.op, after=new.op)
        if (old.inputs, set(old.controls)) != (new.inputs, set(new.controls)):
            before, after = _edges(old), _edges(new)
            yield replace(change, kind="rewired", part="inputs", before=before, after=after)
        if old.device != new.device:
            yield replace(change, part="device", before=show(old.device), after=show(new.device))
        yield from _part_changes(change, old.attrs, new.attrs)


def _edges(node: Node) -> str:
    controls = [f"^{name}" for name in sorted(set(node.controls))]
    return f"[{', '.join([*map(str, node.inputs), *controls])}]"


def _part_changes(
    change: Change, a: Mapping[str, Any] | None, b: Mapping[str, Any] | None
) -> Iterator[Change]:
    if a is None or b is None:
        yield replace(change, kind=_kind(a, b))
        return
    for name, old, new in _paired(a, b):
        if name not in _ANNOTATIONS and not _same(old, new):
            yield _described(replace(change, part=name), old, new)


def _described(change: Change, old: Any, new: Any) -> Change:
    before, after = _shown(old), _shown(new)
    count, largest = _tensor_difference(old, new) or (None, None)
    return replace(
        change, before=before, after=after, values_changed=count, largest_difference=largest
    )


def _shown(value: Any) -> str | None:
    if isinstance(value, float):
        return str(np.float32(value))
    return None if value is None else show(value)


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        if difference := _tensor_difference(a, b):
            return not difference[0]
        return isinstance(a, StoredTensor) and isinstance(b, StoredTensor) and a.proto == b.proto
    if type(a) is not type(b):
        return False
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(_same, a, b))
    if isinstance(a, FuncRef):
        return a.name == b.name and all(_same(x, y) for _, x, y in _paired(a.attrs, b.attrs))
    if isinstance(a, float):
        return repr(np.float32(a)) == repr(np.float32(b))
    return bool(a == b)


def _tensor_difference(a: Any, b: Any) -> tuple[int, float | None] | None:
    """How many values differ, and by how much at most, if these are tensors that can be compared.

    Values that the encodings only imply are never written out.
    """
    if not isinstance(a, Tensor) or not isinstance(b, Tensor):
        return None
    if a.dtype is not b.dtype or a.shape != b.shape:
        return None
    try:
        x, y = a.stored_values(), b.stored_values()
    except PbconvError:
        return None
    total = math.prod(a.shape)
    length = min(max(len(x), len(y), 1), total)
    x, y = repeat_last(x, length), repeat_last(y, length)
    differs = _differs(x, y)
    count = int(differs.sum())
    if differs[-1:].any():  # The last value stands for all that are not stored.
        count += total - length
    if not count or a.dtype.kind in ("string", "bool"):
        return count, None
    return count, _largest_difference(x[differs], y[differs])


def _differs(x: Array, y: Array) -> Array:
    """By their bits, so that -0.0 is not 0.0; but any NaN is like any other."""
    if x.dtype.kind in "Obiu":
        return np.asarray(x != y, bool)
    if x.dtype.kind == "c":
        return np.asarray(_differs(x.real, y.real) | _differs(x.imag, y.imag))
    bits = f"u{x.itemsize}"
    with np.errstate(invalid="ignore"):
        return np.asarray((x.view(bits) != y.view(bits)) & ((x == x) | (y == y)))


def _largest_difference(x: Array, y: Array) -> float:
    if x.dtype.kind in "iu":
        return float(
            (np.maximum(x, y).astype(np.uint64) - np.minimum(x, y).astype(np.uint64)).max()
        )
    wide = np.complex128 if x.dtype.kind == "c" else np.float64
    with np.errstate(all="ignore"):
        return float(np.abs(x.astype(wide) - y.astype(wide)).max())


def _variable_changes(a: Opened, b: Opened) -> Iterator[Change]:
    listings = [{key: dtype for key, dtype, _ in opened.variables()} for opened in (a, b)]
    for key, *types in _paired(*listings):
        if all(dtype and dtype.kind == "handle" for dtype in types):
            continue  # Such as an iterator's position, which has no values to compare.
        old, new = (
            Tensor(opened.bundle.read(to_bytes(key), dtype), dtype)
            if opened.bundle and dtype and dtype.kind != "handle"
            else dtype
            for opened, dtype in zip((a, b), types)
        )
        if not _same(old, new):
            yield _described(Change(_kind(old, new), "variable", key), old, new)


def _assets(opened: Opened) -> dict[str, bytes]:
    """The content of each asset file that the model names and has."""
    folder = opened.assets
    if not opened.meta_graph or not folder:
        return {}
    paths = {name: folder.path_of(name) for name in asset_files(opened.meta_graph).values()}
    return {name: folder.read(path) for name, path in paths.items() if os.path.lexists(path)}
