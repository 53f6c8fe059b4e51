"""Calls, branches, loops and shape assertions."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from pbconv.base.dtypes import BOOL, STRING
from pbconv.formats.mlir.operations import Region
from pbconv.graph.attrs import to_bytes
from pbconv.loading.stablehlo.draft import Draft, number
from pbconv.loading.stablehlo.operands import Operand
from pbconv.loading.stablehlo.table import Op, dtype_of, translation
from pbconv.rewrite.builder import Value


@translation("func.call", "composite")
def call(b: Draft, op: Op, *operands: Any) -> list[Any]:
    return op.run(op.callee(), operands)


def _dense_results(op: Op, region: Region, args: Sequence[Any] = ()) -> list[Value]:
    return [x.dense() for x in op.run(region, args)]


@translation("case", "if")
def choose(b: Draft, op: Op, selector: Operand) -> list[Any]:
    """An index that is out of range takes the last branch, as in TensorFlow."""
    index, branches = selector.dense(), op.regions[::-1] if op.name == "if" else op.regions
    if (known := number(index) if len(branches) > 1 else 0) is not None:
        return op.run(branches[known if 0 <= known < len(branches) else -1])
    if len(branches) == 2 and index.dtype is not BOOL:
        sources = b.made_by(index, "Cast")
        index = sources[0] if sources and sources[0].dtype is BOOL else b.NotEqual(index, 0)
    for declared in op.results:
        dtype_of(declared)
    return b.choice(index, [partial(_dense_results, op, branch) for branch in branches])


@translation("while")
def loop(b: Draft, op: Op, *initial: Operand) -> list[Any]:
    """What the body passes on unchanged is no variable."""
    test, body = op.regions
    returned = body.operations[-1].operands
    varying = [at for at, arg in enumerate(body.arguments) if returned[at].name != arg.name]
    for at in varying:
        dtype_of(op.results[at])

    def operands(values: Sequence[Value]) -> list[Operand]:
        found = list(initial)
        for at, value in zip(varying, values):
            found[at] = Operand.of(value, initial[at].known_sizes if op.walk.is_from_jax else None)
        return found

    def step(values: Sequence[Value]) -> list[Value]:
        results = op.run(body, operands(values))
        return [results[at].dense() for at in varying]

    return operands(
        b.loop(
            lambda values: _dense_results(op, test, operands(values))[0],
            step,
            [initial[at].dense() for at in varying],
            [op.results[at].shape for at in varying],
        )
    )


@translation("@shape_assertion")
def assert_shape(b: Draft, op: Op, holds: Operand, *shown: Operand) -> list[Any]:
    """In the message, {0} stands for the first of the other operands."""
    if op.walk.checks_shapes and not number(holds.dense()):
        pieces = re.split(r"\s*\{(\d{1,3})\}\s*", op.attrs.get("error_message", ""))
        data = [
            shown[int(piece)].dense() if at % 2 else b.constant(to_bytes(piece), STRING)
            for at, piece in enumerate(pieces)
        ]
        b.Assert(holds.dense(), data)
    return []
