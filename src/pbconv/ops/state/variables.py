"""Variables: TF1's references and TF2's resources."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Shape
from pbconv.graph import Node
from pbconv.kernel.facts import Fact
from pbconv.kernel.handles import Handle, box, unbox
from pbconv.kernel.registry import op
from pbconv.kernel.rules import same, scalar
from pbconv.kernel.state import CHECKPOINT_PREFIX, State, Variable, resource_key
from pbconv.ops.array.reshaping import shape_fact

# These are read by `resource_key`.
NAMING = ("container", "shared_name")


def value_fact(handle: Fact, dtype: DType | None = None) -> Fact:
    """What is known of the value behind a resource handle. A constant one is not written to."""
    content = handle.content or Fact()
    if handle.value is not None:
        variable = unbox(handle.value, Variable)
        content = Fact(variable.dtype, variable.read().shape)
    if dtype and content.dtype and content.dtype is not dtype:
        raise PbconvError(f"the variable is {content.dtype}, but this node says {dtype}")
    return Fact(dtype or content.dtype, content.shape)


def typed(variable: Variable, dtype: DType) -> Variable:
    if variable.dtype is not dtype:
        message = f"variable {variable.name} is {variable.dtype}, but this node says {dtype}"
        raise PbconvError(message)
    return variable


def update(variable: Variable, change: Callable[[Array], Array]) -> None:
    with variable.state.lock:
        variable.write(np.asarray(change(variable.read()), variable.dtype.numpy))


def update_reference(ref: Array, change: Callable[[Array], Array]) -> Array:
    """Where freezing has put a constant in the variable's place, the result is not stored."""
    if variable := _referred_to(ref):
        update(variable, change)
        return ref
    return change(ref)


def _referred_to(ref: Array) -> Variable | None:
    handle = ref.item() if ref.dtype == object and not ref.ndim else None
    return handle if isinstance(handle, Variable) else None


def _declared(*, shape: Shape, node: Node) -> Shape:
    # The first version of the op cannot tell a scalar from an unknown shape.
    return None if node.op == "Variable" and shape == () else shape


def _handle_fact(*, dtype: DType, shape: Shape) -> Fact:
    return Fact(dtypes.RESOURCE, (), content=Fact(dtype, shape))


@op("VarHandleOp", shape=_handle_fact, ignores=[*NAMING, "debug_name", "allowed_devices"])
@op("Variable", "VariableV2", shape=_declared, ignores=NAMING)
@op("TemporaryVariable", shape=_declared, ignores=["var_name"])
def variable(*, dtype: DType, shape: Shape, node: Node, state: State) -> Variable:
    def create() -> Variable:
        return Variable(resource_key(node)[1], dtype, _declared(shape=shape, node=node), state)

    return typed(state.resource_of(node, Variable, create), dtype)


@op("DestroyTemporaryVariable", shape=same, ignores=["var_name"])
def destroy_temporary_variable(ref: Variable) -> Array:
    return ref.read()


def _value_shape(handle: Fact, *, dtype: DType) -> Shape:
    return value_fact(handle, dtype).shape


@op("ReadVariableOp", shape=_value_shape, reads_variable=True)
def read_variable(resource: Variable, *, dtype: DType) -> Array:
    return typed(resource, dtype).read()


def _dimensions(handle: Fact, *, out_type: DType) -> Fact:
    return shape_fact(value_fact(handle), out_type=out_type)


@op("VariableShape", shape=_dimensions, reads_variable=True)
def variable_shape(resource: Variable) -> tuple[int, ...]:
    return resource.read().shape


@op("VarIsInitializedOp", shape=scalar, reads_variable=True)
def var_is_initialized(resource: Variable) -> bool:
    return resource.value is not None


@op("IsVariableInitialized", shape=scalar)
def is_variable_initialized(ref: Array) -> bool:
    found = _referred_to(ref)
    return found is None or found.value is not None


@op("DisableCopyOnRead", shape=scalar, reads_variable=True)
def disable_copy_on_read(resource: Variable) -> None:
    pass


@op("DestroyResourceOp", shape=scalar, ignores=["ignore_lookup_error"], writes_variable=True)
def destroy_resource(resource: Variable) -> None:
    resource.clear()


def _assign(target: Variable, value: Array, validate_shape: bool) -> None:
    with target.state.lock:
        if validate_shape and target.value is not None:
            _same_shapes(target.value.shape, value.shape)
        # A run's buffers are reused, and its feeds are the caller's. Restored values are neither.
        target.write(value if target.state.checkpoint else value.copy())


def _same_shapes(old: Shape, new: Shape) -> Shape:
    return shapes.merge(old, new, "the shapes of the variable and the value")


def _assigned(ref: Shape, value: Shape, *, validate_shape: bool) -> Shape:
    return _same_shapes(ref, value) if validate_shape else value


@op("Assign", shape=_assigned, ignores=["use_locking"], writes_variable=True)
def assign(ref: Array, value: Array, *, validate_shape: bool) -> Array:
    if target := _referred_to(ref):
        _assign(target, value, validate_shape)
        return ref
    return value


@op("AssignVariableOp", shape=scalar, writes_variable=True)
def assign_variable(
    resource: Variable, value: Array, *, dtype: DType, validate_shape: bool
) -> None:
    _assign(typed(resource, dtype), value, validate_shape)


def _step(node: Node, delta: Array) -> Callable[[Array], Array]:
    def change(old: Array) -> Array:
        _same_shapes(old.shape, delta.shape)
        adds = node.op in ("AssignAdd", "AssignAddVariableOp")
        return np.asarray(old + delta if adds else old - delta)

    return change


@op("AssignAdd", "AssignSub", shape=_same_shapes, ignores=["use_locking"], writes_variable=True)
def assign_step(ref: Array, value: Array, *, node: Node) -> Array:
    return update_reference(ref, _step(node, value))


@op("AssignAddVariableOp", "AssignSubVariableOp", shape=scalar, writes_variable=True)
def assign_step_variable(resource: Variable, value: Array, *, dtype: DType, node: Node) -> None:
    update(typed(resource, dtype), _step(node, value))


@op("CountUpTo", "ResourceCountUpTo", shape=scalar, writes_variable=True)
def count_up_to(counter: Variable, *, limit: int, T: DType) -> Array:
    with counter.state.lock:
        before = typed(counter, T).read()
        shapes.with_rank(before.shape, 0, "the counter")
        if before >= limit:
            raise PbconvError(f"the counter has reached its limit of {limit}")
        counter.write(np.asarray(before + 1, before.dtype))
    return before


def _restored(prefix: Shape, names: Shape, slices: Shape, *, dtypes: tuple[DType, ...]) -> Shape:
    for shape, what in ((names, "tensor_names"), (slices, "shape_and_slices")):
        shapes.merge(shape, (len(dtypes),), f"the shapes of {what} and of attr dtypes")
    return None


class UnreadableVariant(Handle):
    """In the place of a saved iterator or the like, so that the rest can still be restored."""


@op("RestoreV2", shape=_restored)
def restore(
    prefix: Array, names: Array, slices: Array, *, dtypes: tuple[DType, ...], state: State
) -> list[Array]:
    if state.checkpoint is None or prefix.reshape(-1).tolist() != [CHECKPOINT_PREFIX]:
        raise PbconvError(
            "a graph may read only its own checkpoint, as it is loaded; name it with --checkpoint"
        )
    return [
        box(UnreadableVariant())
        if dtype.kind == "handle"
        else state.checkpoint.read(key, dtype, part)
        for key, dtype, part in zip(names, dtypes, slices)
    ]
