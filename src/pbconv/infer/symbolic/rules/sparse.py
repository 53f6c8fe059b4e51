"""Tensors in which each item has any number of rows, as in the sparse tensors of feature columns.

The op that makes such rows gives their number a symbol, which also stands for how they are shared
out among the items. These rules are tried first where a batch is followed, and decline all else.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from pbconv.infer.symbolic.expressions import Size, by_batch, exact_quotient, lowest, product
from pbconv.infer.symbolic.site import AxisRule, NotKnown, Operand, Site, axes_of, expect
from pbconv.infer.symbolic.tensors import Batched, Obstacle, Pointers, Traced
from pbconv.ops.array.slicing import slice_entries

SPARSE_RULES: dict[str, AxisRule] = {}
rows_of = partial(axes_of, table=SPARSE_RULES)


def _items(site: Site) -> Size:
    assert site.scope.equations.batch
    return site.scope.equations.batch.size


def _rows(site: Site, x: Operand) -> Size:
    """How the first axis is shared out among the items."""
    batch = x.traced.batch
    if not isinstance(batch, Batched) or batch.axis:
        raise NotKnown
    expect(by_batch(batch.outer) or x.shape[0] == _items(site))
    return batch.outer if by_batch(batch.outer) else _items(site)


def _pointers(x: Operand, form: str = "indices") -> Pointers:
    if x.traced.pointers is None or x.traced.pointers.form != form:
        raise NotKnown
    return x.traced.pointers


def _shared(*operands: Operand) -> None:
    expect(all(x.traced.batch is None for x in operands))


def _by_rows(site: Site, port: int, rows: Size, *sizes: Size | None) -> Traced:
    return site.made(port, [rows, *sizes], Batched(0, 1 if rows == _items(site) else rows))


def _pointing(site: Site, port: int, pointers: Pointers, *columns: Size) -> Traced:
    blame = Obstacle.at(site.node, "gives positions within the whole batch")
    size = pointers.rows if pointers.form == "indices" else None
    return replace(site.made(port, [size, *columns], blame), pointers=pointers)


def _padded(site: Site) -> Obstacle:
    return Obstacle.at(site.node, "pads the items to the longest one", True)


def _new_rows(site: Site, label: int = 0) -> Size:
    return site.unknown(("rows", label), varies=True)


def _sparse_tensor(site: Site, *ports: int) -> list[Traced]:
    """The indices, values and shape of one with a row for each item, as long as the longest."""
    rows, longest = _new_rows(site, ports[0]), site.unknown(("longest", ports[0]), varies=True)
    return [
        _pointing(site, ports[0], Pointers(rows, _items(site)), 2),
        _by_rows(site, ports[1], rows),
        site.made(ports[2], [2], _padded(site), [_items(site), longest]),
    ]


@rows_of("ParseExample ParseExampleV2")
def parse(site: Site, examples: Operand, *settings: Operand) -> tuple[Traced, ...]:
    expect(examples.rank == 1 and _rows(site, examples) == _items(site))
    _shared(*settings)
    count = len(site.attrs["sparse_types"])
    sparse = [_sparse_tensor(site, i, count + i, 2 * count + i) for i in range(count)]
    outputs = [tensor[part] for part in range(3) for tensor in sparse]
    for port, shape in enumerate(site.attrs["dense_shapes"], len(outputs)):
        if shape.dims is None or None in shape.dims:
            outputs.append(site.made(port, None, _padded(site)))
        else:
            outputs.append(_by_rows(site, port, _items(site), *shape.dims))
    expect(outputs)
    return tuple(outputs)


@rows_of("StringSplit StringSplitV2")
def split_strings(site: Site, texts: Operand, separator: Operand) -> tuple[Traced, ...]:
    expect(_rows(site, texts) == _items(site))
    _shared(separator)
    return tuple(_sparse_tensor(site, 0, 1, 2))


@rows_of("Where")
def where(site: Site, x: Operand) -> Traced:
    return _pointing(site, 0, Pointers(_new_rows(site), _rows(site, x)), x.rank)


@rows_of("Range")
def item_numbers(site: Site, start: Operand, limit: Operand, delta: Operand) -> Traced:
    items = _items(site)
    expect((*start.values, *limit.values, *delta.values) == (0, items, 1))
    return _pointing(site, 0, Pointers(items, items, is_full=True))


@rows_of("Pack")
def with_columns(site: Site, first: Operand, *others: Operand) -> Traced:
    pointers = _pointers(first)
    expect(first.rank == 1 and site.attrs["axis"] in (1, -1))
    expect(all(_rows(site, x) == pointers.rows for x in others))
    return _pointing(site, 0, pointers, 1 + len(others))


@rows_of("Cast")
def cast(site: Site, x: Operand) -> Traced:
    expect(site.attrs["DstT"].name in ("int32", "int64"))
    if x.traced.pointers is None:
        raise NotKnown
    return _pointing(site, 0, x.traced.pointers, *x.shape[1:])


@rows_of("Reshape Squeeze StridedSlice")
def first_column(site: Site, x: Operand, *settings: Operand) -> Traced:
    pointers = _pointers(x)
    expect(len(site.facts[0].shape or ()) == 1 and (x.rank == 2 or site.node.op == "Reshape"))
    if site.node.op == "StridedSlice":
        begin, _, strides = (setting.ints for setting in settings)
        whole, column = slice_entries(len(begin), site.node)
        expect(whole == ("range", True, True) and strides[0] == 1)
        expect(column.kind == "shrink" and begin[1] == 0)
    else:
        expect(x.shape[1:] in ((), (1,)) and site.attrs.get("squeeze_dims", (1,)) in ((1,), (-1,)))
    return _pointing(site, 0, pointers)


@rows_of("Gather GatherV2 GatherNd")
def gather_own(site: Site, x: Operand, indices: Operand, axis: Operand | None = None) -> Traced:
    rows, target, *_ = _pointers(indices)
    is_nd = site.node.op == "GatherNd"
    expect(indices.rank == 1 + is_nd and not site.attrs.get("batch_dims"))
    expect(not axis or axis.ints == [0])
    if x.traced.pointers and not is_nd:
        expect(_pointers(x).rows == target)
        return _pointing(site, 0, Pointers(rows, x.traced.pointers.target), *x.shape[1:])
    depth = indices.shape[1] if is_nd else 1
    if _rows(site, x) != target or not isinstance(depth, int):
        raise NotKnown
    return _by_rows(site, 0, rows, *x.shape[depth:])


@rows_of("Unique")
def unique(site: Site, x: Operand) -> tuple[Traced, ...]:
    """The distinct values are no one item's, but all that reaches an item again is what it gave."""
    expect(site.attrs["T"].kind != "float")  # Which of 0.0 and -0.0 stays depends on the others.
    rows, distinct = _rows(site, x), _new_rows(site)
    return _by_rows(site, 0, distinct), _pointing(site, 1, Pointers(rows, distinct))


@rows_of("SparseReshape")
def sparse_reshape(site: Site, indices: Operand, old: Operand, new: Operand) -> tuple[Traced, ...]:
    pointers, sizes = _pointers(indices), list(new.values)
    if -1 in sizes:
        rest = exact_quotient(product(old.values), -product(sizes))
        if rest is None or lowest(-product(sizes)) < 1:
            raise NotKnown
        sizes[sizes.index(-1)] = rest
    expect(pointers.target == old.values[0] == sizes[0] and min(map(lowest, sizes)) >= 0)
    expect(tuple(sizes) == old.values or not any(map(by_batch, [*old.values[1:], *sizes[1:]])))
    blame = old.traced.batch if isinstance(old.traced.batch, Obstacle) else None
    return _pointing(site, 0, pointers, len(sizes)), site.made(1, [len(sizes)], blame, sizes)


@rows_of("SparseFillEmptyRows")
def fill_rows(
    site: Site, indices: Operand, values: Operand, shape: Operand, default: Operand
) -> tuple[Traced, ...]:
    items, rows = _items(site), _new_rows(site)
    expect(_pointers(indices)[:2] == (_rows(site, values), items) and shape.values[0] == items)
    _shared(default)
    filled = _pointing(site, 0, Pointers(rows, items, is_full=True), indices.shape[1])
    return filled, _by_rows(site, 1, rows), _by_rows(site, 2, items)


@rows_of("SparseToDense")
def to_dense(
    site: Site, indices: Operand, shape: Operand, values: Operand, default: Operand
) -> Traced:
    rows, target, *_ = _pointers(indices)
    expect(target == shape.values[0] == _items(site))
    expect(_rows(site, values) == rows if values.rank else values.traced.batch is None)
    _shared(default)
    if any(map(by_batch, shape.values[1:])):
        return site.made(0, None, _padded(site))
    return _by_rows(site, 0, *shape.values)


@rows_of("SparseSegmentSum SparseSegmentMean SparseSegmentSqrtN SegmentSum SegmentMean")
def segments(site: Site, x: Operand, *others: Operand) -> Traced:
    rows, target, is_full, _ = _pointers(others[-1])
    expect(is_full and target == _items(site))  # Or the last item's row may be missing.
    if len(others) == 1:
        expect(_rows(site, x) == rows)
    elif x.traced.batch is None:
        expect(_rows(site, others[0]) == rows)
    else:
        expect(_pointers(others[0])[:2] == (rows, _rows(site, x)))
    return _by_rows(site, 0, target, *x.shape[1:])


@rows_of("Bincount DenseBincount")
def row_lengths(site: Site, x: Operand, size: Operand, weights: Operand) -> Traced:
    pointers = _pointers(x)
    expect(x.rank == 1 and size.values == (pointers.target,) == (_items(site),))
    expect(weights.shape == (0,) and not site.attrs.get("binary_output"))
    expect(site.attrs["T"].name in ("int32", "int64"))
    return _pointing(site, 0, pointers._replace(form="lengths"))


@rows_of("Cumsum")
def row_ends(site: Site, x: Operand, axis: Operand) -> Traced:
    expect(not site.attrs["exclusive"] and not site.attrs["reverse"])
    return _pointing(site, 0, _pointers(x, "lengths")._replace(form="ends"))


@rows_of("ConcatV2")
def row_splits(site: Site, *inputs: Operand) -> Traced:
    zero, ends, _ = inputs
    expect(zero.values == (0,))
    return _pointing(site, 0, _pointers(ends, "ends")._replace(form="splits"))


@rows_of("StringNGrams")
def ngrams(site: Site, x: Operand, splits: Operand) -> tuple[Traced, ...]:
    expect(_pointers(splits, "splits").rows == _rows(site, x))
    pointers = Pointers(_new_rows(site), _items(site), form="splits")
    return _by_rows(site, 0, pointers.rows), _pointing(site, 1, pointers)


@rows_of("RaggedBincount")
def ragged_bins(site: Site, splits: Operand, x: Operand, size: Operand, weights: Operand) -> Traced:
    expect(_pointers(splits, "splits").rows == _rows(site, x) and weights.shape == (0,))
    _shared(size)
    return _by_rows(site, 0, _items(site), *size.values)


@rows_of("RaggedTensorToTensor")
def pad_rows(site: Site, shape: Operand, x: Operand, default: Operand, *parts: Operand) -> Traced:
    if site.attrs["row_partition_types"] == ("FIRST_DIM_SIZE", "VALUE_ROWIDS"):
        expect(parts[0].values == (_items(site),) and parts[1].rank == 1)
        pointers = _pointers(parts[1])
    else:
        expect(site.attrs["row_partition_types"] == ("ROW_SPLITS",))
        pointers = _pointers(parts[0], "splits")
    expect(pointers[:2] == (_rows(site, x), _items(site)) and x.rank == 1)
    _shared(default)
    if not shape.rank or shape.ints[1] < 0:
        return site.made(0, None, _padded(site))
    expect(shape.ints[0] == -1)
    return _by_rows(site, 0, _items(site), *shape.ints[1:])
