"""Elementwise ops, reductions, and ops that make, reshape, join or gather tensors."""

from __future__ import annotations

from pbconv.infer.symbolic.expressions import (
    Size,
    Symbol,
    atom_of,
    by_batch,
    exact_quotient,
    from_inputs,
    lowest,
    product,
)
from pbconv.infer.symbolic.site import Axes, Axis, NotKnown, Operand, Site, axes_of, expect
from pbconv.infer.symbolic.tensors import Batched, Obstacle, Traced


@axes_of("""Identity IdentityN RefIdentity Snapshot StopGradient PreventGradient GuaranteeConst
    DebugGradientIdentity DeepCopy LoopCond PlaceholderWithDefault CheckNumerics CheckNumericsV2
    Print XlaSharding""")
def forward(site: Site, *inputs: Operand) -> tuple[Traced | Axes, ...]:
    return tuple(x.axes if x.traced.fact.is_ref else x.traced for x in inputs[: len(site.facts)])


@axes_of("""ZerosLike OnesLike StringJoin StringLength StringStrip StringLower StringUpper AsString
    StringToNumber EncodeBase64 DecodeBase64 StringToHashBucket StringToHashBucketFast
    StringToHashBucketStrong RegexFullMatch StaticRegexFullMatch RegexReplace StaticRegexReplace
    UnicodeTranscode UnicodeScript FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars
    FakeQuantWithMinMaxVarsPerChannel""")
def elementwise(site: Site, *inputs: Operand) -> Axes:
    return site.broadcast(*(x.axes for x in inputs))


@axes_of("Equal NotEqual")
def compare(site: Site, x: Operand, y: Operand) -> Axes:
    may_clash = any(a != b and 1 not in (a, b) for a, b in zip(x.shape[::-1], y.shape[::-1]))
    if may_clash and not site.attrs["incompatible_shape_error"]:  # The result may be a scalar.
        raise NotKnown
    return elementwise(site, x, y)


@axes_of("AddN")
def identical(site: Site, *inputs: Operand) -> Axes:
    return [site.same(*column) for column in zip(*(x.axes for x in inputs), strict=True)]


@axes_of("Select")
def select(site: Site, condition: Operand, x: Operand, y: Operand) -> Axes:
    return [
        site.same(*condition.axes[i : i + 1], *pair) for i, pair in enumerate(zip(x.axes, y.axes))
    ]


@axes_of("EnsureShape")
def unchanged(_: Site, x: Operand) -> Axes:
    return x.axes


@axes_of("""XlaDynamicUpdateSlice TensorScatterUpdate TensorScatterAdd TensorStridedSliceUpdate
    MatrixSetDiagV3""")
def same_shape(site: Site, x: Operand, *others: Operand) -> Traced:
    """For an op of which only the shape is known, and not which axes it mixes."""
    return site.made(0, x.shape, site.unexplained())


@axes_of("Shape ShapeN Size")
def measure(site: Site, *inputs: Operand) -> tuple[Traced, ...]:
    found = []
    for port, x in enumerate(inputs):
        blame = x.traced.batch if isinstance(x.traced.batch, Obstacle) else None
        if site.node.op == "Size":
            found.append(site.made(port, (), blame, [product(x.shape)]))
        else:
            found.append(site.made(port, (x.rank,), blame, x.shape))
    return tuple(found)


@axes_of("Sum Mean Prod All Any Max Min EuclideanNorm ArgMax ArgMin ReduceJoin")
def reduction(site: Site, x: Operand, axes: Operand) -> Axes:
    reduced = {axis % x.rank for axis in axes.ints}
    kept = [1 if i in reduced else axis for i, axis in enumerate(x.axes)]
    return [axis for axis in kept if isinstance(axis, Axis) or site.attrs.get("keep_dims")]


@axes_of("Cumsum Cumprod CumulativeLogsumexp ReverseV2 Roll")
def along_axes(_: Site, x: Operand, *settings: Operand) -> Axes:
    mixed = {axis % x.rank for axis in settings[-1].ints}
    return [axis.size if i in mixed else axis for i, axis in enumerate(x.axes)]


@axes_of("ReverseSequence")
def reverse_sequence(site: Site, x: Operand, lengths: Operand) -> Axes:
    axes: list[Axis | Size] = [*x.axes]
    steps, batch = site.attrs["seq_dim"], site.attrs["batch_dim"]
    axes[steps], axes[batch] = x.shape[steps], site.same(x.axes[batch], *lengths.axes)
    return axes


@axes_of("Fill")
def fill(_: Site, shape: Operand, value: Operand) -> Axes:
    return [*map(Axis, shape.sizes)]


@axes_of("""RandomUniform RandomUniformInt RandomStandardNormal TruncatedNormal
    StatelessRandomUniform StatelessRandomUniformV2 StatelessRandomNormal StatelessRandomNormalV2
    StatelessTruncatedNormal StatelessTruncatedNormalV2""")
def of_shape(_: Site, shape: Operand, *settings: Operand) -> Axes:
    return list(shape.values)


@axes_of("Range")
def count(site: Site, start: Operand, limit: Operand, delta: Operand) -> Axes:
    (first,), (last,), (step,) = start.values, limit.values, delta.ints
    span = last - first if step > 0 else first - last
    site.require(span)
    return [(span + abs(step) - 1) // abs(step)]


@axes_of("BroadcastTo")
def broadcast_to(site: Site, x: Operand, shape: Operand) -> Axes:
    axes = site.broadcast(x.axes, [*map(Axis, shape.sizes)])
    return [axis._replace(size=size) for axis, size in zip(axes, shape.sizes, strict=True)]


@axes_of("Tile")
def tile(_: Site, x: Operand, multiples: Operand) -> Axes:
    def tiled(axis: Axis, times: Size) -> Axis | Size:
        if axis.outer is not None:
            return Axis(axis.size * times, axis.sources, axis.outer * times)
        # Each item gets whole copies, and so the same values as any other.
        return Axis(axis.size * times) if by_batch(times) or axis.size == 1 else axis.size * times

    return [tiled(*pair) for pair in zip(x.axes, multiples.sizes, strict=True)]


@axes_of("Reshape")
def reshape(site: Site, x: Operand, shape: Operand) -> Axes:
    sizes = list(shape.sizes)
    # At most one size is -1, and that one is what the others leave.
    missing = [i for i, size in enumerate(sizes) if size == -1]
    missing = missing or [i for i, size in enumerate(sizes) if lowest(size) < 0]
    if x.traced.shape is None:
        varies = x.traced.batch is not None
        return [
            site.unknown(i, *sizes, varies=varies) if i in missing else size
            for i, size in enumerate(sizes)
        ]
    total, given = product(x.shape), product(n for i, n in enumerate(sizes) if i not in missing)
    rest = total // given if missing else 1
    for i in missing:
        sizes[i] = rest if len(missing) == 1 else site.unknown(i, rest, *shape.sizes)
    if len(missing) < 2:
        _equate_products(site, list(x.shape), sizes.copy())
    if isinstance(batch := x.traced.batch, Batched):
        if by_batch(batch.outer):  # Any number of rows for each item.
            is_kept = batch.axis == 0 and sizes[:1] == [x.shape[0]]
            return [x.axes[0], *sizes[1:]] if is_kept else sizes
        before = product(x.shape[: batch.axis]) * batch.outer
        for i, size in enumerate(sizes):
            if by_batch(size) and (outer := exact_quotient(before, product(sizes[:i]))):
                axis = Axis(size, x.axes[batch.axis].sources, outer)
                if (items := site.scope.equations.batch) and exact_quotient(
                    size, items.size * outer
                ):
                    return [*sizes[:i], axis, *sizes[i + 1 :]]
    return sizes


def _equate_products(site: Site, a: list[Size], b: list[Size]) -> None:
    for size in a.copy():
        if size in b and lowest(size) > 0:
            a.remove(size)
            b.remove(size)
    a, b = ([size for size in sizes if size != 1] for sizes in (a, b))
    are_inputs = all(isinstance(atom_of(size), Symbol) and from_inputs(size) for size in a + b)
    if site.scope.is_usual and are_inputs and len(a) == len(b):  # As a mask gets its tokens' shape.
        for pair in zip(a, b):
            site.equal(*pair)
    site.equal(product(a), product(b))


@axes_of("ExpandDims")
def expand(_: Site, x: Operand, axis: Operand) -> Axes:
    place = axis.ints[0] % (x.rank + 1)
    return [*x.axes[:place], 1, *x.axes[place:]]


@axes_of("Squeeze")
def squeeze(site: Site, x: Operand) -> Axes:
    dropped = {axis % x.rank for axis in site.attrs["squeeze_dims"]}
    if not dropped and any(size != 1 and lowest(size) < 2 for size in x.shape):
        raise NotKnown
    for axis in dropped:
        site.equal(x.shape[axis], 1)
    return [a for i, a in enumerate(x.axes) if (i not in dropped if dropped else a.size != 1)]


@axes_of("Transpose ConjugateTranspose")
def transpose(_: Site, x: Operand, order: Operand) -> Axes:
    axes = x.axes
    return [axes[axis] for axis in order.ints]


@axes_of("Concat ConcatV2")
def concat(site: Site, *inputs: Operand) -> Axes:
    axis, *parts = inputs if site.node.op == "Concat" else (inputs[-1], *inputs[:-1])
    place = axis.ints[0] % parts[0].rank
    return [
        sum(axis.size for axis in column) if i == place else site.same(*column)
        for i, column in enumerate(zip(*(part.axes for part in parts), strict=True))
    ]


@axes_of("Pack")
def pack(site: Site, *parts: Operand) -> Axes:
    axes = [site.same(*column) for column in zip(*(part.axes for part in parts), strict=True)]
    place = site.attrs["axis"] % (len(axes) + 1)
    return [*axes[:place], len(parts), *axes[place:]]


@axes_of("Unpack")
def unpack(site: Site, x: Operand) -> tuple[Axes, ...]:
    axes = x.axes
    site.equal(axes.pop(site.attrs["axis"]).size, site.attrs["num"])
    return (axes,) * len(site.facts)


@axes_of("Split SplitV")
def split(site: Site, *inputs: Operand) -> tuple[Axes, ...]:
    x, axis = (inputs[1], inputs[0]) if site.node.op == "Split" else (inputs[0], inputs[2])
    place, axes, count = axis.ints[0] % x.rank, x.axes, len(site.facts)
    whole = x.shape[place]
    sizes = [whole // count] * count if site.node.op == "Split" else list(inputs[1].values)
    if -1 in sizes:
        sizes[sizes.index(-1)] = whole - sum(sizes) - 1
    elif min(map(lowest, sizes)) < 0:
        return ([*axes[:place], None, *axes[place + 1 :]],) * count
    site.equal(whole, sum(sizes))
    return tuple(axes if count == 1 else [*axes[:place], n, *axes[place + 1 :]] for n in sizes)


@axes_of("OneHot")
def one_hot(site: Site, indices: Operand, depth: Operand, *values: Operand) -> Axes:
    place = site.attrs["axis"] % (indices.rank + 1)
    return [*indices.axes[:place], *depth.values, *indices.axes[place:]]


@axes_of("Gather GatherV2")
def gather(site: Site, x: Operand, indices: Operand, axis: Operand | None = None) -> Axes:
    place, paired = axis.ints[0] % x.rank if axis else 0, site.attrs.get("batch_dims", 0)
    paired += indices.rank * (paired < 0)
    if paired > place:
        raise NotKnown
    leading = map(site.same, x.axes[:paired], indices.axes)
    return [*leading, *x.axes[paired:place], *indices.axes[paired:], *x.axes[place + 1 :]]


@axes_of("GatherNd")
def gather_nd(_: Site, x: Operand, indices: Operand) -> Axes:
    if not isinstance(depth := indices.shape[-1], int):
        raise NotKnown
    return [*indices.axes[:-1], *x.axes[depth:]]


@axes_of("ResourceGather LookupTableFind LookupTableFindV2")
def look_up(site: Site, table: Operand, keys: Operand, default: Operand | None = None) -> Axes:
    if default is None and not site.attrs["batch_dims"] and (rows := table.traced.fact.content):
        if rows.shape:
            return [*keys.axes, *rows.shape[1:]]
    elif default and not default.rank and (shape := site.facts[0].shape) is not None:
        expect(len(shape) == keys.rank)
        return keys.axes
    raise NotKnown


@axes_of("DenseBincount")
def count_bins(site: Site, x: Operand, size: Operand, weights: Operand) -> Axes:
    expect(x.rank == 2 and (0 in weights.shape or weights.shape == x.shape))
    return [site.same(x.axes[0], *weights.axes[: 0 not in weights.shape]), *size.values]


@axes_of("LowerBound UpperBound")
def search(site: Site, rows: Operand, x: Operand) -> Axes:
    return [site.same(rows.axes[0], x.axes[0]), x.axes[1]]


@axes_of("SparseToDense")
def densify(_: Site, indices: Operand, shape: Operand, *values: Operand) -> Axes:
    return list(shape.values)


@axes_of("ParseExample ParseExampleV2")
def parse(site: Site, examples: Operand, *settings: Operand) -> tuple[Axes, ...]:
    count = len(site.attrs["sparse_types"])
    dense = site.facts[3 * count :][: len(site.attrs["dense_shapes"])]
    expect(examples.rank == 1 and dense and all(fact.shape for fact in dense))
    shapes = [[examples.shape[0], *(fact.shape or ())[1:]] for fact in dense]
    return (*[[None, 2]] * count, *[[None]] * count, *[[2]] * count, *shapes)


@axes_of("TopKV2")
def top_k(site: Site, x: Operand, k: Operand) -> tuple[Axes, ...]:
    site.require(x.shape[-1] - k.values[0])
    return ([*x.axes[:-1], *k.values],) * 2
