from oracle import raw, tf

from pbconv.schema import opdefs


def eager(op, *inputs, **attrs):
    """As `raw`, for ops whose shape functions in TensorFlow wrongly refuse an unknown rank."""
    case = raw(op, *inputs, **attrs)
    names = [arg.name for arg in opdefs.get(op).inputs]
    types = [tf.as_dtype(tensor.dtype.enum) for tensor in case.feeds.values()]

    def reference(*arrays):
        tensors = [tf.constant(x.astype(t.as_numpy_dtype), t) for x, t in zip(arrays, types)]
        return getattr(tf.raw_ops, op)(**dict(zip(names, tensors)), **attrs)

    return case.computed_by(reference)
