"""Constants, placeholders, and ops that pass their input on or only check it."""

from __future__ import annotations

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Shape
from pbconv.graph import Tensor
from pbconv.graph.attrs import to_text
from pbconv.kernel.facts import Fact
from pbconv.kernel.registry import op
from pbconv.kernel.rules import all_forwarded, forwarded, same, scalar


def _constant_fact(*, value: Tensor) -> Fact:
    return Fact(value.dtype, value.shape, value)


@op("Const", shape=_constant_fact)
def const(*, value: Tensor) -> Array:
    return value.array()


def _declared(*, shape: Shape) -> Shape:
    return shape


@op("Placeholder", "PlaceholderV2", shape=_declared)
def placeholder() -> Array:
    raise PbconvError("a placeholder inside a function cannot be fed")


def _declared_or_default(default: Shape, *, shape: Shape) -> Shape:
    shapes.merge(default, shape, "the shapes of the placeholder and its default")
    return shape


@op("PlaceholderWithDefault", shape=_declared_or_default)
@op("Identity", "Snapshot", "StopGradient", shape=forwarded)
@op("LoopCond", "DeepCopy", shape=forwarded)
@op("RefIdentity", "DebugGradientIdentity", "GuaranteeConst", shape=forwarded)
@op("PreventGradient", shape=forwarded, ignores=["message"])
def identity(x: Array) -> Array:
    return x


@op("IdentityN", shape=all_forwarded)
def identity_n(values: list[Array]) -> list[Array]:
    return values


@op("NoOp", shape=scalar)
def no_op() -> None:
    pass


def _ensured(x: Shape, *, shape: Shape) -> Shape:
    return shapes.merge(x, shape, "the input's shape and attr shape")


op("EnsureShape", shape=_ensured, moves=[0])(identity)


@op("CheckNumerics", "CheckNumericsV2", shape=same)
def check_numerics(x: Array, *, message: str) -> Array:
    if not np.isfinite(x).all():
        raise PbconvError(f"{message}: the tensor holds {'NaN' if np.isnan(x).any() else 'Inf'}")
    return x


@op("Assert", shape=scalar)
def assert_true(condition: bool, data: list[Array], *, summarize: int) -> None:
    if not condition:
        shown = [item.reshape(-1)[: summarize if summarize >= 0 else 100].tolist() for item in data]
        words = [
            to_text(value) if isinstance(value, bytes) else str(value)
            for values in shown
            for value in values
        ]
        raise PbconvError(f"assertion failed: {' '.join(words)}")


# A model's text is not let onto the terminal; fetch the tensor to see it.
@op("Print", shape=forwarded, ignores=["message", "first_n", "summarize"])
def print_values(x: Array, data: list[Array]) -> Array:
    return x


@op("PrintV2", shape=scalar, ignores=["output_stream", "end"])
def print_text(text: bytes) -> None:
    pass
