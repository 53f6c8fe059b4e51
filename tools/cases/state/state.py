"""Variables and tables. Each graph fills its own, so that one run is enough."""

import numpy as np
from oracle import INDICES, built, tf

ops = tf.raw_ops
NUMBERS = ("float32", "float64", "int32", "int64")


def after(*nodes):
    return tf.control_dependencies(nodes)


def on_reference(name, change, x, *inputs, make=ops.VariableV2):
    def build(value, *rest):
        ref = make(shape=x.shape, dtype=value.dtype)
        return change(ops.Assign(ref=ref, value=value), *rest)

    return built(name, build, x, *inputs)


def on_resource(name, use, x, *inputs, declared=True):
    """The result of `use`, or if that is only an effect, the value after it."""

    def build(value, *rest):
        shape = x.shape if declared else None
        handle = ops.VarHandleOp(dtype=value.dtype, shape=shape, shared_name="v")
        with after(ops.AssignVariableOp(resource=handle, value=value)):
            result = use(handle, *rest)
        if not isinstance(result, tf.Operation):
            return result
        with after(result):
            return ops.ReadVariableOp(resource=handle, dtype=value.dtype)

    return built(name, build, x, *inputs)


def cases(draw):
    yield from whole_values(draw)
    yield from gathers(draw)
    yield from scatters(draw)
    yield from fixed_tables(draw)
    yield from mutable_tables(draw)


def whole_values(draw):
    x = draw.array(draw.shape(empty=0), draw.one(*NUMBERS, "float16", "complex64"))
    y, wider = draw.array(x.shape, x.dtype.name), draw.array([*x.shape, 2], x.dtype.name)
    for make in (ops.Variable, ops.VariableV2):
        yield on_reference("Assign", tf.identity, x, make=make)
    yield on_reference("Assign", tf.identity, draw.array(draw.shape(), "string"))
    yield on_reference("Assign-shape", lambda ref, new: ops.Assign(ref=ref, value=new), x, wider)
    yield on_reference("IsVariableInitialized", lambda ref: ops.IsVariableInitialized(ref=ref), x)
    for op in (ops.AssignAdd, ops.AssignSub):
        for delta in (y, wider):
            yield on_reference(op.__name__, lambda r, d, op=op: op(ref=r, value=d), x, delta)
    for op in (ops.AssignAddVariableOp, ops.AssignSubVariableOp):
        for delta in (y, wider):
            yield on_resource(op.__name__, lambda h, d, op=op: op(resource=h, value=d), x, delta)
    for check in (False, True):
        yield on_resource(
            "AssignVariableOp",
            lambda h, new, c=check: ops.AssignVariableOp(resource=h, value=new, validate_shape=c),
            x,
            wider,
            declared=False,
        )
    out_type = draw.one(*INDICES)
    yield on_resource(
        "VariableShape", lambda h: ops.VariableShape(input=h, out_type=out_type), x, declared=False
    )
    yield on_resource("VarIsInitializedOp", lambda h: ops.VarIsInitializedOp(resource=h), x)
    yield on_resource("DisableCopyOnRead", lambda h: ops.DisableCopyOnRead(resource=h), x)
    yield on_resource("DestroyResourceOp", lambda h: ops.DestroyResourceOp(resource=h), x)

    def destroyed(handle):
        with after(ops.DestroyResourceOp(resource=handle)):
            return ops.VarIsInitializedOp(resource=handle)

    yield on_resource("DestroyResourceOp", destroyed, x)
    yield built("unset", lambda: tf.identity(ops.VariableV2(shape=[2], dtype=tf.float32)))
    yield on_reference(
        "TemporaryVariable",
        lambda ref: ops.DestroyTemporaryVariable(ref=ref, var_name="TemporaryVariable"),
        x,
        make=ops.TemporaryVariable,
    )
    start, limit = draw.array([], draw.one(*INDICES)), draw.int(-2, 6)
    for most in (limit, 9):
        yield on_reference("CountUpTo", lambda r, n=most: ops.CountUpTo(ref=r, limit=n), start)
        yield on_resource(
            "ResourceCountUpTo",
            lambda h, n=most: ops.ResourceCountUpTo(resource=h, limit=n, T=start.dtype),
            start,
        )


def gathers(draw):
    x = draw.array(draw.shape(2, empty=0), draw.one(*NUMBERS, "string", "bool"))
    dtype = tf.as_dtype(x.dtype)
    for batch, beyond in ((0, 0), (1, 0), (0, 9)):
        shape = [*x.shape[:batch], *draw.shape(0, 2, empty=0)]
        indices = draw.array(shape, draw.one(*INDICES), beyond, x.shape[batch] - 1 + beyond)
        yield on_resource(
            "ResourceGather",
            lambda h, i, b=batch: ops.ResourceGather(
                resource=h, indices=i, dtype=dtype, batch_dims=b
            ),
            x,
            indices,
            declared=draw.bool(),
        )
    for beyond in (0, 9):
        indices = draw.array([3, draw.int(1, 2)], "int32", beyond, min(x.shape) - 1 + beyond)
        yield on_resource(
            "ResourceGatherNd",
            lambda h, i: ops.ResourceGatherNd(resource=h, indices=i, dtype=dtype),
            x,
            indices,
        )


def scatters(draw):
    for kind in ("Update", "Add", "Sub", "Mul", "Div", "Min", "Max"):
        x = draw.array(draw.shape(1, 3, empty=0), draw.one(*NUMBERS), -20, 20)
        indices = draw.array([draw.int(1, 4)], draw.one(*INDICES), 0, len(x) - 1 + draw.bool(0.1))
        if kind == "Update":
            indices = np.unique(indices)
        updates = draw.array([len(indices), *x.shape[1:]], x.dtype.name, 1, 4) * draw.one(1, -1)
        flat = updates.flat[0] if draw.bool(0.2) else updates
        forms = {f"Scatter{kind}": (indices, flat), f"ScatterNd{kind}": (indices[:, None], updates)}
        for name, inputs in forms.items():
            if not hasattr(ops, name):
                continue
            plain, resource = getattr(ops, name), getattr(ops, f"Resource{name}")
            first = "ref" if "Nd" in name else "resource"
            yield on_reference(
                name, lambda r, i, u, op=plain: op(ref=r, indices=i, updates=u), x, *inputs
            )
            yield on_resource(
                f"Resource{name}",
                lambda h, i, u, op=resource, key=first: op(**{key: h}, indices=i, updates=u),
                x,
                *inputs,
            )
    x = draw.array([4, 3], draw.one(*NUMBERS))
    place = {"begin": [3, 1], "end": [0, 2], "strides": [-2, 1], "shrink_axis_mask": 2}
    for new in (draw.array([2], x.dtype.name), draw.array([3], x.dtype.name)):
        yield on_reference(
            "StridedSliceAssign",
            lambda r, v: ops.StridedSliceAssign(ref=r, value=v, **place),
            x,
            new,
        )
        yield on_resource(
            "ResourceStridedSliceAssign",
            lambda h, v: ops.ResourceStridedSliceAssign(ref=h, value=v, **place),
            x,
            new,
        )


def entries(draw, key_type, value_type, value_shape=()):
    keys = np.unique(draw.array([5], key_type, 1, 9))
    values = draw.array([len(keys), *value_shape], value_type)
    wanted = draw.array(draw.shape(0, 2), key_type, 1, 9)
    return keys, values, wanted, draw.array(value_shape, value_type)


def version(name, suffix):
    return getattr(ops, name + suffix)


def fixed_tables(draw):
    kinds = [("string", "int64"), ("int64", "string"), ("int32", "float32"), ("string", "bool")]
    for make, fill, suffix in (
        (ops.HashTable, "InitializeTable", ""),
        (ops.HashTable, "LookupTableImport", ""),
        (ops.HashTableV2, "InitializeTable", "V2"),
        (ops.HashTableV2, "LookupTableImport", "V2"),
        (ops.AnonymousHashTable, "LookupTableImport", "V2"),
    ):

        def build(keys, values, wanted, default, make=make, fill=fill, suffix=suffix):
            table = make(key_dtype=keys.dtype, value_dtype=values.dtype)
            with after(version(fill, suffix)(table_handle=table, keys=keys, values=values)):
                find = version("LookupTableFind", suffix)
                found = find(table_handle=table, keys=wanted, default_value=default)
                return found, version("LookupTableSize", suffix)(table_handle=table)

        yield built(make.__name__, build, *entries(draw, *draw.one(*kinds)))
    yield built("same-twice", build, [1, 1], [2.0, 2.0], [1], 0.0)
    yield built("two-values", build, [1, 1], [2.0, 3.0], [1], 0.0)
    yield built("lengths", build, [1, 2], [2.0], [1], 0.0)
    yield built("default", build, [1, 2], [2.0, 3.0], [1], [0.0, 1.0])

    def unfilled(key):
        table = ops.HashTableV2(key_dtype=tf.int32, value_dtype=tf.int32)
        return ops.LookupTableFindV2(table_handle=table, keys=key, default_value=0)

    yield built("unfilled", unfilled, 1)


def mutable_tables(draw):
    for kind in ("MutableHashTable", "MutableHashTableOfTensors", "MutableDenseHashTable"):
        for name in (kind, f"{kind}V2", f"Anonymous{kind}"):
            if name == "MutableDenseHashTable":  # TensorFlow can no longer run it.
                continue
            shape = [] if kind == "MutableHashTable" else [draw.int(1, 3)]

            def build(keys, values, wanted, default, name=name, shape=shape, is_old=name == kind):
                suffix = "" if is_old else "V2"
                attrs = {"value_shape": shape} if shape else {}
                if "Dense" in name:
                    attrs |= {"empty_key": np.int64(-1), "initial_num_buckets": 16}
                    attrs["deleted_key"] = np.int64(-2)
                    wanted = tf.reshape(wanted, [-1])
                else:
                    attrs |= {"key_dtype": keys.dtype}
                table = getattr(ops, name)(value_dtype=values.dtype, **attrs)
                insert = version("LookupTableInsert", suffix)
                done = insert(table_handle=table, keys=keys, values=values)
                if not is_old:
                    with after(done):
                        done = ops.LookupTableRemoveV2(table_handle=table, keys=keys[:1])
                with after(done):
                    find = version("LookupTableFind", suffix)
                    results = [find(table_handle=table, keys=wanted, default_value=default)]
                    results.append(version("LookupTableSize", suffix)(table_handle=table))
                    if "Dense" not in name:
                        export = version("LookupTableExport", suffix)
                        k, v = export(table_handle=table, Tkeys=keys.dtype, Tvalues=values.dtype)
                        results.append(tf.gather(v, tf.math.top_k(k, tf.size(k)).indices))
                return results

            yield built(name, build, *entries(draw, "int64", draw.one(*NUMBERS), shape))
