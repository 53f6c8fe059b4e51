"""TensorLists. A list cannot be fetched, so each case builds one and reads it out."""

import numpy as np
from oracle import built, tf

ops = tf.raw_ops
ROUNDS = 3


def vector(dims):
    return tf.constant(-1 if dims is None else dims, tf.int32)


def partly(draw, shape):
    """As an element_shape may be declared: whole, in part or not at all."""
    return draw.one(shape, None, [dim if draw.bool() else -1 for dim in shape])


def stack(handle, dtype, shape=None, **attrs):
    return ops.TensorListStack(
        input_handle=handle, element_shape=vector(shape), element_dtype=dtype, **attrs
    )


def get(handle, index, dtype, shape=None):
    return ops.TensorListGetItem(
        input_handle=handle, index=index, element_shape=vector(shape), element_dtype=dtype
    )


def put(handle, index, item, **attrs):
    return ops.TensorListSetItem(input_handle=handle, index=index, item=item, **attrs)


def push(handle, item):
    return ops.TensorListPushBack(input_handle=handle, tensor=item)


def opaque(handle):
    """The same list, of which TensorFlow's inference knows nothing."""
    return tf.compat.v1.placeholder_with_default(handle, [])


def cases(draw):
    for _ in range(2):
        yield from single_lists(draw)
    yield from concatenations(draw)
    yield from loops(draw)


def single_lists(draw):
    dtype = draw.one("float32", "float32", "int32", "string", "bool", "float16", "complex64")
    shape, count = draw.shape(0, 2, 3), draw.int(1, 4)
    rows, item = draw.array([count, *shape], dtype), draw.array(shape, dtype)
    declared, asked = partly(draw, shape), partly(draw, shape)
    index, outside = draw.int(0, count - 1), draw.one(-1, count, count + 2)

    def filled(x):
        return ops.TensorListFromTensor(tensor=x, element_shape=vector(declared))

    def reserved(n=count):
        return ops.TensorListReserve(
            element_shape=vector(declared), num_elements=n, element_dtype=dtype
        )

    def empty(most=-1):
        return ops.EmptyTensorList(
            element_shape=vector(declared), max_num_elements=most, element_dtype=dtype
        )

    def out(handle, **attrs):
        return stack(handle, dtype, asked, **attrs), ops.TensorListLength(input_handle=handle)

    def pop(handle):
        rest, last = ops.TensorListPopBack(
            input_handle=handle, element_shape=vector(asked), element_dtype=dtype
        )
        return rest, last

    def gather(handle, indices):
        return ops.TensorListGather(
            input_handle=handle, indices=indices, element_shape=vector(asked), element_dtype=dtype
        )

    for i in (index, outside):
        yield built("get", lambda x, i: get(filled(x), i, dtype, asked), rows, i)
        yield built("set", lambda x, i, y: out(put(filled(x), i, y)), rows, i, item)
    yield built("unset", lambda i: get(reserved(), i, dtype, asked), index)
    yield built("gaps", lambda i, y: out(put(reserved(), i, y)), index, item)
    yield built("gap", lambda y: get(put(reserved(2), 0, y), 1, dtype, asked), item)
    yield built("reserve", lambda n: out(reserved(n)), draw.int(-1, 2))
    yield built("count", lambda x: out(filled(x), num_elements=2), rows)
    yield built("wrong_type", lambda x: tf.size(stack(opaque(filled(x)), tf.int64)), rows)
    yield built("wrong_item", lambda x: out(put(filled(x), 0, x)), rows)
    grow = {"resize_if_index_out_of_bounds": True}
    yield built(
        "grow", lambda x, i, y: out(put(filled(x), i, y, **grow)), rows, count + index, item
    )
    yield built("push", lambda y: out(push(push(empty(draw.one(-1, 1, 2)), y), y)), item)
    yield built("pop", lambda x: (out(pop(filled(x))[0]), pop(filled(x))[1]), rows)
    yield built("pop_unset", lambda n: pop(reserved(n))[1], draw.int(0, 1))
    size = draw.int(-1, 5)
    yield built(
        "resize", lambda x, n: out(ops.TensorListResize(input_handle=filled(x), size=n)), rows, size
    )
    shape_type = draw.one(tf.int32, tf.int64)
    yield built(
        "element_shape",
        lambda x: ops.TensorListElementShape(input_handle=filled(x), shape_type=shape_type),
        rows,
    )
    picks = draw.array([draw.int(0, 3)], "int32", 0, count - 1)
    yield built("gather", lambda x, i: gather(filled(x), i), rows, picks)
    yield built("gather_outside", lambda x, i: gather(filled(x), i), rows, [count])
    yield built("gather_gaps", lambda y, i: gather(put(reserved(), 0, y), i), item, picks)

    def versions(x, y):
        first = put(filled(x), 0, y)
        second = push(put(first, count - 1, x[0]), y)
        third = put(pop(first if count > 1 else second)[0], 0, x[-1])
        return out(third), out(second), get(first, count - 1, dtype), out(first)

    yield built("versions", versions, rows, item)

    places = draw.rng.permutation(6)[:count].astype(np.int32)
    most = draw.one(-1, 4, 7)

    def scatters(x, i):
        # TensorFlow reads gaps wrongly that a scatter leaves in an existing list.
        adjacent = tf.argsort(i) + 1
        return (
            out(ops.TensorListScatter(tensor=x, indices=i, element_shape=vector(declared))),
            out(
                ops.TensorListScatterIntoExistingList(
                    tensor=x, indices=adjacent, input_handle=filled(x)
                )
            ),
        )

    def scatter_v2(x, i):
        given = {"tensor": x, "indices": i, "element_shape": vector(declared)}
        return out(ops.TensorListScatterV2(**given, num_elements=most))

    yield built("scatter", scatters, rows, places)
    yield built("scatter_v2", scatter_v2, rows, places)
    yield built("scatter_invalid", scatter_v2, rows, draw.one(-1 - places, np.tile(places, 2)))

    def batches(x, y):
        both = tf.stack([filled(x), empty()])
        longer = ops.TensorListPushBackBatch(input_handles=both, tensor=tf.stack([y, y]))
        joined = ops.TensorListConcatLists(input_a=both, input_b=longer, element_dtype=dtype)
        return [out(handle) for handle in tf.unstack(joined, 2)]

    yield built("batches", batches, rows, item)
    if dtype != "string":
        yield built("zeros_like", lambda x: out(ops.ZerosLike(x=filled(x))), rows)
    if dtype in ("float32", "int32"):
        yield built(
            "add", lambda x, y: out(ops.AddN(inputs=[filled(x), put(reserved(), 0, y)])), rows, item
        )


def concatenations(draw):
    rest = draw.shape(0, 2, 3)
    lengths = np.array([draw.int(0, 3) for _ in range(draw.int(0, 3))], np.int64)
    x = draw.array([int(lengths.sum()), *rest])
    declared, asked = (draw.one(None, [-1, *rest], [-1] * (len(rest) + 1)) for _ in range(2))

    def split(x, lengths):
        return ops.TensorListSplit(tensor=x, element_shape=vector(declared), lengths=lengths)

    def concat(handle, leading=()):
        return ops.TensorListConcatV2(
            input_handle=handle,
            element_shape=vector(asked),
            leading_dims=tf.constant(leading, tf.int64),
            element_dtype=tf.float32,
        )

    def old_concat(x, n):
        shape = asked and [None if dim < 0 else dim for dim in asked]
        return ops.TensorListConcat(
            input_handle=split(x, n), element_dtype=tf.float32, element_shape=shape
        )

    def with_gaps(x):
        handle = ops.TensorListReserve(
            element_shape=vector(declared), num_elements=3, element_dtype=tf.float32
        )
        return concat(put(handle, 1, x), draw.one((), (2, 5, 1)))

    yield built("concat", lambda x, n: concat(split(x, n)), x, lengths)
    yield built("old_concat", old_concat, x, lengths)
    yield built("split_too_much", lambda x, n: concat(split(x, n)), x, np.append(lengths, 1))
    yield built("stack_pieces", lambda x, n: stack(split(x, n), tf.float32), x, lengths)
    yield built("concat_gaps", with_gaps, x)
    yield built(
        "concat_rows",
        lambda x: concat(ops.TensorListFromTensor(tensor=x, element_shape=vector(None))),
        x,
    )


def loops(draw):
    x = draw.array([draw.int(1, 5), 2, 3])
    yield built("map", lambda x: tf.map_fn(lambda row: row * row, x), x)
    yield built("nested_map", lambda x: tf.map_fn(lambda m: tf.map_fn(tf.reduce_sum, m), x), x)

    def scan(x):
        x = tf.ensure_shape(x, [None, 2, 3])
        return tf.scan(lambda total, row: total * 0.5 + row, x, reverse=True)

    def gradient(x):
        return tf.gradients(scan(x), x)

    def growing(n):
        def body(i, array):
            return i + 1, array.write(i, tf.range(i + 1))

        array = tf.TensorArray(tf.int32, 0, dynamic_size=True, infer_shape=False)
        return tf.while_loop(lambda i, _: i < n, body, (0, array))[1].concat()

    yield built("scan", scan, x)
    yield built("scan_gradient", gradient, x)
    yield built("growing", growing, draw.int(0, 4))
