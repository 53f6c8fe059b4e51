"""The translation of each op, and the walk over a module's blocks that applies them.

A translation takes the Draft, the `Op` and its operands. It returns an Operand or a Value for each
result, and raises `Declined` for what it does not cover.
"""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from pbconv.base import limits, shapes
from pbconv.base.dtypes import FLOAT32, INT8, UINT8, DType
from pbconv.base.errors import UnsupportedError, printable
from pbconv.formats.mlir.operations import Operation, Region
from pbconv.formats.mlir.types import Type
from pbconv.formats.stablehlo.parsing import Module
from pbconv.graph import Tensor
from pbconv.loading.stablehlo.draft import Draft
from pbconv.loading.stablehlo.operands import Operand, mapped
from pbconv.rewrite.builder import Declined, Value, require

Translation = Callable[..., Any]
Decorated = TypeVar("Decorated", bound=Translation)
Names = MutableMapping[tuple[str, int], Any]
Pointwise = Callable[..., list[Value]]
"""A region of scalars, applied to tensors that broadcast together."""

TRANSLATIONS: dict[str, Translation] = {}
ELEMENTWISE: dict[str, Translation] = {}
"""These take and give Values, which they broadcast as TensorFlow does. A result is then cast."""
_SAME_SCALAR = ("reshape", "broadcast_in_dim", "broadcast", "transpose", "optimization_barrier")
_FEW_BITS = {"int2": 2, "uint2": 2, "int4": 4, "uint4": 4, "float4_e2m1fn": 4}
_LONGEST_SCOPE = 200


def _registrar(table: dict[str, Translation], *names: str) -> Callable[[Decorated], Decorated]:
    def register(function: Decorated) -> Decorated:
        table.update(dict.fromkeys(names, function))
        return function

    return register


def translation(*names: str) -> Callable[[Decorated], Decorated]:
    """A name has no dialect if that is StableHLO or MHLO. A custom call's is @ and its target."""
    return _registrar(TRANSLATIONS, *names)


def elementwise(*names: str) -> Callable[[Decorated], Decorated]:
    return _registrar(ELEMENTWISE, *names)


def dtype_of(declared: Type) -> DType:
    if declared.dtype is None:
        raise Declined(f"TensorFlow has no tensors of {declared.element}")
    return declared.dtype


def width_of(dtype: DType) -> int:
    """In bits. A bool has 8."""
    return _FEW_BITS.get(dtype.name, 8 * dtype.itemsize)


def _computed(b: Draft, op: Op, *values: Value) -> Value:
    """An elementwise op. TensorFlow only stores and casts its narrowest types."""

    def widened(x: Value) -> Value:
        if x.dtype.kind == "float" and x.dtype.itemsize == 1:
            return x.astype(FLOAT32)
        return x.astype(INT8 if x.dtype.kind == "int" else UINT8) if width_of(x.dtype) < 8 else x

    result: Value = ELEMENTWISE[op.name](b, op, *map(widened, values))
    return result.astype(op.dtype)


def _name_of(op: Operation) -> str:
    name = op.name.removeprefix("stablehlo.").removeprefix("mhlo.")
    if name == "custom_call":
        return "@" + re.sub(r"^lapack_[sdcz]", "lapack_", op.attrs["call_target_name"])
    known = TRANSLATIONS.keys() | ELEMENTWISE.keys() if name == "composite" else ()
    if known and op.attrs["name"].startswith("chlo.") and op.attrs["name"] in known:
        return str(op.attrs["name"])
    return name


@dataclass
class Op:
    """One op of a module, where the walk has reached it."""

    walk: Walk
    source: Operation
    names: Names

    def __post_init__(self) -> None:
        self.name = _name_of(self.source)
        self.regions = self.source.regions
        self.results = self.source.result_types
        self.attrs = dict(self.source.attrs)
        for key in (
            "composite_attributes",
            "backend_config",
            "mhlo.backend_config",
            "mhlo.attributes",
        ):
            if isinstance(more := self.attrs.get(key), dict):
                self.attrs |= more

    @property
    def dtype(self) -> DType:
        return dtype_of(self.results[0])

    @property
    def shape(self) -> shapes.Ranked:
        return self.results[0].shape or ()

    def ints(self, name: str, default: Sequence[int] = ()) -> list[int]:
        """StableHLO has arrays where MHLO has tensors."""
        value = self.attrs.get(name, default)
        return list(map(int, np.ravel(value.array() if isinstance(value, Tensor) else value)))

    def run(self, region: Region, args: Sequence[Any] = ()) -> list[Any]:
        return self.walk.block(region, args, self.names, self.walk.apply)

    def pointwise(self, region: Region) -> Pointwise:
        walk = self.walk
        return lambda *args: walk.block(region, args, self.names, walk.apply_pointwise)

    def callee(self) -> Region:
        attrs = self.source.attrs
        ref = attrs.get("callee") or attrs.get("decomposition") or attrs["called_computations"][0]
        return self.walk.module.body(ref.name)


class Walk:
    def __init__(self, b: Draft, module: Module, checks_shapes: bool) -> None:
        self.b = b
        self.module = module
        self.checks_shapes = checks_shapes
        self.is_from_jax = bool(module.attrs.get("jax.uses_shape_polymorphism"))
        """Then no dynamic size is broadcast from 1, or changes in a loop."""
        self._prefixes = [""]
        self._depth = 0
        self._count = 0

    def block(
        self, block: Region, args: Sequence[Any], outer: Names, apply: Callable[..., list[Any]]
    ) -> list[Any]:
        """What the block returns. Every call is inlined."""
        self._depth += 1
        if self._depth > limits.current().call_depth:
            raise limits.current().exceeded(
                "call_depth", "a StableHLO module's calls are nested too deeply"
            )
        names = ChainMap({(arg.name, 0): x for arg, x in zip(block.arguments, args)}, outer)
        scope = self.b.scope
        for source in block.operations[:-1]:
            limits.check_time()
            self._count += 1
            if self._count > limits.current().inlined_nodes:
                raise limits.current().exceeded("inlined_nodes", "a StableHLO module expands")
            op = Op(self, source, names)
            # A custom call may be given its results' shapes, which a translation can tell itself.
            shapes_at = op.ints("indices_of_shape_operands")
            uses = [use for at, use in enumerate(source.operands) if at not in shapes_at]
            with self._within(op):
                made = apply(op, [names[use.name, use.number] for use in uses])
            keys = [(name, at) for name, count in source.results for at in range(count)]
            names.update(zip(keys, made, strict=True))
        self._depth -= 1
        self.b.scope = scope
        return [names[use.name, use.number] for use in block.operations[-1].operands]

    @contextmanager
    def _within(self, op: Op) -> Iterator[None]:
        """A location is a path that ends in JAX's primitive, and starts at its function."""
        location = self.module.parser.name_at(op.source.location)
        parts = [re.sub(r"[^\w.]+", "_", part, flags=re.ASCII) for part in location.split("/")[:-1]]
        parts = [part.strip("_.") for part in parts if not re.match(r"(p?jit|jax2tf)_", part)]
        path = "/".join(filter(None, [self._prefixes[-1], *parts]))
        self.b.scope = path[:_LONGEST_SCOPE].rstrip("/")
        is_call = op.name in ("func.call", "composite")
        self._prefixes.append(self.b.scope if is_call else self._prefixes[-1])
        try:
            yield
        except Declined as error:
            target = op.source.attrs.get("call_target_name")
            what = f"custom call {target}" if target else op.source.name
            where = f" at {location}" if location else ""
            raise UnsupportedError(printable(f"{what}{where}: {error}")) from None
        self._prefixes.pop()

    def apply(self, op: Op, operands: Sequence[Any]) -> list[Any]:
        require(all(t.shape is not None for t in op.results), "the rank of a result is not known")
        sizes = (size or 0 for t in op.results for size in t.shape or ())
        require(max(sizes, default=0) < 2**31, "int32 cannot hold the size of an axis")
        is_known = op.name in ELEMENTWISE or op.name in TRANSLATIONS
        require(is_known, "pbconv has no translation for it")
        if op.results and all(shapes.is_static(t.shape) and 0 in t.shape for t in op.results):
            return [Operand.of(self.b.full(t.shape or (), 0, dtype_of(t))) for t in op.results]
        if op.name in ELEMENTWISE:
            made = mapped(partial(_computed, self.b, op), *operands)
        else:
            made = TRANSLATIONS[op.name](self.b, op, *operands)
        return list(map(self._declared, made if isinstance(made, list) else [made], op.results))

    def _declared(self, result: Any, declared: Type) -> Any:
        if isinstance(result, tuple):
            return result
        if isinstance(result, Value):
            result = Operand.of(self.b.refined(result, declared.shape))
        fits = result.value.dtype is declared.dtype
        require(fits and shapes.compatible(result.shape, declared.shape), f"it gives no {declared}")
        return result.declared(declared.shape)

    def apply_pointwise(self, op: Op, operands: Sequence[Any]) -> list[Any]:
        require(all(t.shape == () for t in op.results), "a region of scalars makes a larger tensor")
        values = [x.dense() if isinstance(x, Operand) else x for x in operands]
        if op.name in ELEMENTWISE:
            return [_computed(self.b, op, *values)]
        if op.name in ("func.call", "composite"):
            return op.pointwise(op.callee())(*values)
        if op.name in _SAME_SCALAR:
            return values
        require(not values and not op.regions, "it is not elementwise, but in a region of scalars")
        return [x.dense() for x in self.apply(op, [])]
