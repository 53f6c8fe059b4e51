"""Watching a run node by node: keeping its tensors, comparing them, and finding NaNs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array, in_numpy_type
from pbconv.base.errors import PbconvError, printable
from pbconv.base.phrases import abridged, counted
from pbconv.graph import Node, Ref
from pbconv.kernel.handles import Handle

Tensors = dict[Ref, tuple[str, Array]]
"""The op that made each tensor, and its value."""


class Trace:
    """An observer that keeps each tensor's last value, in the order of execution.

    A tensor within a function is named CALLER/NODE, after the node that called the function.
    """

    def __init__(self, feeds: Mapping[Ref, Array], *, keep: bool, check_finite: bool) -> None:
        self._keep = keep
        self._check_finite = check_finite
        self._by_depth: dict[int, Tensors] = defaultdict(dict)
        self.tensors = self._by_depth[0]
        self.add(feeds, "input")

    def add(self, tensors: Mapping[Ref, Array], kind: str) -> None:
        """Take in tensors that no node may have made."""
        for ref, value in tensors.items():
            if self._check_finite and (found := _non_finite(value)):
                raise PbconvError(printable(f"{kind} {ref} has {found}"))
            self.tensors.setdefault(ref, (kind, value))

    def __call__(
        self, node: Node, inputs: Sequence[Array], outputs: Sequence[Array], _: float, depth: int
    ) -> None:
        if self._check_finite:
            _check_finite(node, inputs, outputs)
        if not self._keep:
            return
        made = {
            Ref(f"{node.name}/{ref.node}", ref.port): tensor
            for ref, tensor in self._by_depth.pop(depth + 1, {}).items()
        }
        for port, value in enumerate(outputs):
            if _is_array(value):
                made[Ref(node.name, port)] = node.op, np.array(value)
        kept = self._by_depth[depth]
        for ref, tensor in made.items():
            kept.pop(ref, None)
            kept[ref] = tensor


def _is_array(value: object) -> bool:
    if not isinstance(value, np.ndarray | np.generic):
        return False
    return not (value.dtype == object and value.size and isinstance(value.item(0), Handle))


def _check_finite(node: Node, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
    for port, value in enumerate(outputs):
        if found := _non_finite(value):
            causes = [(ref, _non_finite(given)) for ref, given in zip(node.inputs, inputs)]
            cause = next((f"its input {ref} holds {what}" for ref, what in causes if what), None)
            raise PbconvError(
                printable(
                    f"{Ref(node.name, port)} ({node.op}) is the first node to give a value that "
                    f"is not finite: {found}; {cause or 'its inputs are finite'}"
                )
            )


def _non_finite(value: Array) -> str | None:
    if not _is_array(value) or (value := in_numpy_type(value)).dtype.kind not in "fc":
        return None
    if (finite := np.isfinite(value)).all():
        return None
    nans = int(np.isnan(value).sum())
    counts = {"NaN": nans, "infinite": value.size - int(finite.sum()) - nans}
    found = " and ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)
    return f"{found} of {counted(value.size, 'value')}, the first at {_where_largest(~finite)}"


def _where_largest(scores: Array) -> list[int]:
    return [int(index) for index in np.unravel_index(np.argmax(scores), np.shape(scores))]


def compare(
    tensors: Tensors, expected: Mapping[str, Array], refs: Mapping[str, Ref], tolerance: float
) -> dict[str, Any]:
    """`refs` says which tensor each key of `expected` stands for."""
    order = {ref: position for position, ref in enumerate(tensors)}
    keys = sorted((key for key in refs if refs[key] in order), key=lambda key: order[refs[key]])
    differences = []
    for key in keys:
        op, actual = tensors[refs[key]]
        if difference := _difference(in_numpy_type(actual), expected[key], tolerance):
            differences.append({"name": str(refs[key]), "op": op, "difference": difference})
    return {
        "compared": len(keys),
        "differences": differences,
        "not_computed": [key for key in refs if refs[key] not in order],
    }


def _difference(actual: Array, expected: Array, tolerance: float) -> str | None:
    if actual.shape != expected.shape:
        return f"its shape is {shapes.show(actual.shape)}, not {shapes.show(expected.shape)}"
    is_text = actual.dtype == object
    if expected.dtype.kind not in ("SUO" if is_text else "biufc"):
        return f"it holds {'strings' if is_text else actual.dtype}, not {expected.dtype}"
    allowed = ""
    if is_text:
        if expected.dtype.kind == "U":
            expected = np.char.encode(expected, "utf-8", "surrogatepass")
        wrong = errors = np.asarray(actual != expected.astype(object))
    elif actual.dtype.kind in "biu":
        wrong = errors = np.asarray(actual != expected)
    else:
        with np.errstate(all="ignore"):
            wide = expected.astype(np.result_type(expected, np.float64))
            most = tolerance * np.abs(wide[np.isfinite(wide)]).max(initial=0)
            same = (actual == wide) | (np.isnan(actual) & np.isnan(wide))
            errors = np.where(same, 0, np.abs(actual - wide))
            wrong = ~(errors <= most)
        allowed = f" by more than {most:.3g}"
    if not wrong.any():
        return None
    worst = tuple(index := _where_largest(errors))
    found, wanted = (_value(array[worst]) for array in (actual, expected))
    return (
        f"{int(wrong.sum()):,} of {counted(actual.size, 'value')} differ{allowed}; "
        f"at {index} it is {found}, not {wanted}"
    )


def _value(value: Any) -> str:
    return repr(value[:80]) if isinstance(value, bytes) else str(value)


def comparison_lines(comparison: Mapping[str, Any]) -> Iterator[str]:
    compared = counted(comparison["compared"], "tensor")
    wrong = len(comparison["differences"])
    yield f"Compared {compared}: {f'{wrong:,} different' if wrong else 'no difference'}."
    if skipped := comparison["not_computed"]:
        listed = abridged(skipped, 5)
        yield f"Not computed in this run, so not compared: {listed} ({len(skipped):,} in all)."
