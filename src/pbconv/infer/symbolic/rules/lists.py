"""TensorLists and TensorArrays, as the loops of recurrent layers use them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pbconv.infer.symbolic.expressions import Size, by_batch, lowest, symbols_of
from pbconv.infer.symbolic.site import NotKnown, Operand, Site, axes_of
from pbconv.infer.symbolic.tensors import NOT_KNOWN, Batched, Listed, Obstacle, PartialSizes, Traced

Flow = Batched | Obstacle | None


def either_flow(site: Site, a: Flow, b: Flow) -> Flow:
    if a == b or isinstance(a, Obstacle):
        return a
    if isinstance(b, Obstacle):
        return b
    return Obstacle.at(site.node, "does not keep the batch on one axis")


def either_list(site: Site, a: Traced, b: Traced) -> tuple[Listed | None, Flow]:
    """What is known of a list that is one of the two, or has the elements of both."""
    lost = None if a.is_shared and b.is_shared else Obstacle.at(site.node, NOT_KNOWN)
    if a.listed is None or b.listed is None:
        return None, either_flow(site, a.batch, b.batch) or lost
    flows = [x.batch for x in (a, b) if x.batch or (x.listed and x.listed.written)] or [None]
    written = a.listed.written + b.listed.written
    lengths = _common(site, (a.listed.length,), (b.listed.length,))
    declared = _common(site, a.listed.declared, b.listed.declared)
    if declared is None and a.listed.declared != b.listed.declared:
        return None, site.unexplained() or either_flow(site, a.batch, b.batch) or lost
    common = (_common(site, written[0], written[-1]),) if written else ()
    return Listed(lengths[0] if lengths else None, declared, common), either_flow(
        site, flows[0], flows[-1]
    )


def _common(site: Site, a: PartialSizes | None, b: PartialSizes | None) -> PartialSizes | None:
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(x if x == y else None for x, y in zip(_lasting(site, a), _lasting(site, b)))


def _lasting(site: Site, sizes: Sequence[Size | None]) -> PartialSizes:
    """A list outlives the turn of the loop in which a symbol has its value."""
    return tuple(
        None if size is None or any(s.in_loop for s in symbols_of(size)) else site.resolve(size)
        for size in sizes
    )


def _declared(site: Site, element_shape: Operand | None) -> PartialSizes | None:
    if element_shape is None:
        dims = getattr(site.attrs.get("element_shape"), "dims", None)
        return dims and tuple(-1 if size is None else size for size in dims)
    if not element_shape.rank:
        return None
    sizes = [n if n == -1 or lowest(n) >= 0 else None for n in element_shape.sizes]
    return _lasting(site, sizes)


def _list(site: Site, listed: Listed, batch: Flow) -> Traced:
    return site.made(0, (), batch, listed=listed)


def _holding(site: Site, into: Traced, x: Operand, is_stacked: bool) -> tuple[Listed | None, Flow]:
    """`into` with one more element, or with the rows of a tensor."""
    if into.listed is None:
        raise NotKnown
    batch, shape = x.traced.batch, x.traced.shape
    if isinstance(batch, Batched):
        batch = batch._replace(axis=batch.axis - is_stacked)
        if batch.axis < 0:
            batch = Obstacle.at(site.node, "takes the batch apart for a loop")
    others = [operand for operand in site.operands[1:] if operand is not x]
    blame = site.obstacle([x]) or site.unexplained([o for o in others if not o.gives_sizes])
    written = (None if shape is None else _lasting(site, shape[is_stacked:]),)
    added = replace(into, batch=blame or batch, listed=into.listed._replace(written=written))
    return either_list(site, into, added)


def _element(site: Site, held: Traced, asked: PartialSizes | None, *leading: Size | None) -> Traced:
    """An element that was never set reads as zeros of the declared shape, if that is complete."""
    if held.listed is None:
        raise NotKnown
    _, declared, written = held.listed
    known = [shape for shape in (declared, asked, *written) if shape is not None]
    if not known or None in written or len(set(map(len, known))) > 1:
        raise NotKnown
    shape: list[Size | None] = []
    for axis, column in enumerate(zip(*(_lasting(site, sizes) for sizes in known))):
        options = set(column) - {-1}
        if len(options) > 1 and any(map(by_batch, options)):
            options = {site.unknown(axis, varies=True)}
        shape.append(options.pop() if len(options) == 1 else None)
    indices = [operand for operand in site.operands[1:] if not operand.gives_sizes]
    batch = held.batch
    if isinstance(batch, Batched):
        batch = batch._replace(axis=batch.axis + len(leading))
    if not isinstance(batch, Obstacle):
        batch = site.unexplained(indices) or batch
    # Zeros may have a declared size that is no longer known, and that depends on the batch.
    if None in shape and None in (*(declared or ()), *(asked or ())):
        batch = batch if isinstance(batch, Obstacle) else Obstacle.at(site.node, NOT_KNOWN)
    return site.made(0, [*leading, *shape], batch)


@axes_of("TensorListReserve EmptyTensorList")
def reserve(site: Site, element_shape: Operand, count: Operand) -> Traced:
    length = _lasting(site, count.values)[0] if site.node.op == "TensorListReserve" else 0
    return _list(site, Listed(length, _declared(site, element_shape)), site.obstacle())


@axes_of("TensorListFromTensor")
def from_tensor(site: Site, x: Operand, element_shape: Operand) -> Traced:
    element_shape.gives_sizes = True
    length, *element = _lasting(site, x.shape)
    empty = _list(site, Listed(length, tuple(element)), None)
    listed, batch = _holding(site, empty, x, True)
    return site.made(0, (), batch, listed=listed)


@axes_of("TensorListSetItem TensorListPushBack")
def set_item(site: Site, handle: Operand, *others: Operand) -> Traced:
    listed, batch = _holding(site, handle.traced, others[-1], False)
    if listed and site.attrs.get("resize_if_index_out_of_bounds", True):
        listed = listed._replace(length=None)
    return site.made(0, (), batch, listed=listed)


@axes_of("TensorListGetItem")
def get_item(site: Site, handle: Operand, index: Operand, element_shape: Operand) -> Traced:
    return _element(site, handle.traced, _declared(site, element_shape))


@axes_of("TensorListStack")
def stack(site: Site, handle: Operand, element_shape: Operand) -> Traced:
    listed = handle.traced.listed
    return _element(site, handle.traced, _declared(site, element_shape), listed and listed.length)


@axes_of("TensorListLength TensorArraySizeV3 TensorArraySizeV2")
def length(site: Site, handle: Operand, *flow: Operand) -> Traced:
    held = _array(site, handle) if flow else handle.traced
    if held.listed is None:
        raise NotKnown
    if held.listed.length is None and isinstance(held.batch, Obstacle):
        return site.made(0, (), held.batch)
    return site.made(
        0, (), held.batch if isinstance(held.batch, Obstacle) else None, held.listed[:1]
    )


def _array(site: Site, handle: Operand) -> Traced:
    if handle.traced.array not in site.scope.arrays:
        raise NotKnown
    return site.scope.arrays[handle.traced.array]


def _store(site: Site, key: object, held: Traced, listed: Listed | None, batch: Flow) -> None:
    blame = batch if isinstance(batch, Obstacle) else site.scope.guard
    site.scope.arrays[key] = replace(held, listed=listed, batch=blame or batch)


@axes_of("TensorArrayV3 TensorArrayV2")
def new_array(site: Site, size: Operand) -> tuple[Traced, ...]:
    count = None if site.attrs["dynamic_size"] else _lasting(site, size.values)[0]
    held = Traced(site.facts[0], (), site.obstacle(), listed=Listed(count, _declared(site, None)))
    key = (site.scope.path, site.node.name)
    _store(site, key, held, *either_list(site, site.scope.arrays.get(key, held), held))
    outputs = [site.made(port, None, None) for port in range(len(site.facts))]
    return replace(outputs[0], array=key), *outputs[1:]


@axes_of("TensorArrayWriteV3 TensorArrayWriteV2 TensorArrayScatterV3 TensorArrayScatterV2")
def write(site: Site, handle: Operand, index: Operand, x: Operand, flow: Operand) -> Traced:
    held = _array(site, handle)
    is_scatter = site.node.op in ("TensorArrayScatterV3", "TensorArrayScatterV2")
    _store(site, handle.traced.array, held, *_holding(site, held, x, is_scatter))
    return site.made(0, (), None)


@axes_of("TensorArrayReadV3 TensorArrayReadV2 TensorArrayGatherV3 TensorArrayGatherV2")
def read(site: Site, handle: Operand, index: Operand, flow: Operand) -> Traced:
    return _element(site, _array(site, handle), _declared(site, None), *index.shape)
