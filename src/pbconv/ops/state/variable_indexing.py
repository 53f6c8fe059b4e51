"""Reading and changing parts of variables."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pbconv.base import limits, shapes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Shape
from pbconv.graph import Node
from pbconv.kernel.facts import Fact
from pbconv.kernel.inputs import Vector
from pbconv.kernel.registry import op
from pbconv.kernel.rules import same, scalar
from pbconv.kernel.state import Variable
from pbconv.ops.array.gathering import check_indices, gather, gather_nd, gathered, gathered_nd
from pbconv.ops.array.scattering import scatter_nd, scatter_rows, scattered_nd
from pbconv.ops.array.slicing import MASKS, strided_update, strided_updated
from pbconv.ops.state.variables import typed, update, update_reference, value_fact

# A rule may know nothing of a variable's shape, so each kernel asks it again.


def _gathered(handle: Fact, indices: Shape, *, batch_dims: int, dtype: DType) -> Shape:
    if batch_dims < 0:
        raise PbconvError(f"batch_dims must not be negative, but is {batch_dims}")
    return gathered(value_fact(handle, dtype).shape, indices, batch_dims, batch_dims=batch_dims)


@op("ResourceGather", shape=_gathered, ignores=["validate_indices"], reads_variable=True)
def resource_gather(resource: Variable, indices: Array, *, batch_dims: int, dtype: DType) -> Array:
    params = typed(resource, dtype).read()
    _check_size(gathered(params.shape, indices.shape, batch_dims, batch_dims=batch_dims), dtype)
    return gather(params, indices, batch_dims, batch_dims=batch_dims)


def _gathered_nd(handle: Fact, indices: Shape, *, dtype: DType) -> Shape:
    params = value_fact(handle, dtype).shape
    return None if params is None or indices is None else gathered_nd(params, indices)


@op("ResourceGatherNd", shape=_gathered_nd, reads_variable=True)
def resource_gather_nd(resource: Variable, indices: Array, *, dtype: DType) -> Array:
    params = typed(resource, dtype).read()
    _check_size(gathered_nd(params.shape, indices.shape), dtype)
    return gather_nd(params, indices)


def _check_size(shape: Shape, dtype: DType) -> None:
    assert shapes.is_static(shape)
    limits.check_tensor(shape, dtype.itemsize)


def _scatter(old: Array, indices: Array, updates: Array, combine: Any) -> Array:
    shapes.min_rank(old.shape, 1, "the variable")
    wanted = indices.shape + old.shape[1:]
    if updates.shape not in ((), wanted):
        found = shapes.show(updates.shape)
        raise PbconvError(f"updates must be a scalar or {shapes.show(wanted)}, but are {found}")
    check_indices(indices, len(old))
    result = old.copy()
    new = np.broadcast_to(updates, wanted).reshape(indices.size, *old.shape[1:])
    if combine is np.divide and old.dtype.kind in "iu":
        if not new.all():
            raise PbconvError("integer division by zero")
        # TensorFlow rounds toward zero, so sizes and signs are divided apart.
        signs, result = np.sign(result), np.abs(result)
        scatter_rows(signs, indices.reshape(-1), np.sign(new), np.multiply)
        scatter_rows(result, indices.reshape(-1), np.abs(new), np.floor_divide)
        return np.asarray(signs * result)
    scatter_rows(result, indices.reshape(-1), new, combine)
    return result


def _scatter_nd(old: Array, indices: Array, updates: Array, combine: Any, policy: str) -> Array:
    scattered_nd(old.shape, indices.shape, updates.shape)
    return scatter_nd(old, indices, updates, combine, policy)


def _register_scatters(kind: str, combine: np.ufunc | None) -> None:
    def changing(indices: Array, updates: Array, policy: str | None) -> Callable[[Array], Array]:
        if policy is None:
            return lambda old: _scatter(old, indices, updates, combine)
        return lambda old: _scatter_nd(old, indices, updates, combine, policy)

    # Only the Nd ops have a policy.
    def reference(
        ref: Array, indices: Array, updates: Array, *, bad_indices_policy: str | None = None
    ) -> Array:
        return update_reference(ref, changing(indices, updates, bad_indices_policy))

    def resource(
        variable: Variable,
        indices: Array,
        updates: Array,
        *,
        bad_indices_policy: str | None = None,
        node: Node,
    ) -> None:
        typed(variable, node.attrs.get("T") or node.attrs["dtype"])
        update(variable, changing(indices, updates, bad_indices_policy))

    names = [f"Scatter{kind}"]
    if kind not in ("Mul", "Div"):
        names.append(f"ScatterNd{kind}")
    for name in names:
        op(name, shape=same, ignores=["use_locking"], writes_variable=True)(reference)
        op(f"Resource{name}", shape=scalar, ignores=["use_locking"], writes_variable=True)(resource)


for _kind, _combine in {
    "Update": None,
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Min": np.minimum,
    "Max": np.maximum,
}.items():
    _register_scatters(_kind, _combine)


def _slice_assigned(
    begin: Vector, end: Vector, strides: Vector, new: Array, node: Node
) -> Callable[[Array], Array]:
    def change(old: Array) -> Array:
        strided_updated(old.shape, begin, end, strides, new.shape, node=node)
        return strided_update(old, begin, end, strides, new, node=node)

    return change


@op("StridedSliceAssign", shape=same, ignores=MASKS, writes_variable=True)
def assign_slice(
    ref: Array, begin: Vector, end: Vector, strides: Vector, new: Array, *, node: Node
) -> Array:
    return update_reference(ref, _slice_assigned(begin, end, strides, new, node))


@op("ResourceStridedSliceAssign", shape=scalar, ignores=MASKS, writes_variable=True)
def assign_variable_slice(
    variable: Variable, begin: Vector, end: Vector, strides: Vector, new: Array, *, node: Node
) -> None:
    update(typed(variable, node.attrs["T"]), _slice_assigned(begin, end, strides, new, node))
