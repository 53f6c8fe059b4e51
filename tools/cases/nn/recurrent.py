from oracle import raw, tf

ROUNDS = 2


def _lstm_inputs(draw, leading, dtype="float32"):
    batch, features, cells = draw.int(1, 3), draw.int(1, 4), draw.int(1, 3)
    shapes = [[*leading, batch, features], *[[batch, cells]] * 2, [features + cells, 4 * cells]]
    return [draw.array(shape, dtype, -1, 1) for shape in (*shapes, *[[cells]] * 3, [4 * cells])]


def _unreached_as_zeros(op, attrs):
    """TensorFlow leaves the gates past seq_len_max unset; only cs and h are zeroed."""

    def reference(steps, *inputs):
        names = ("x", "cs_prev", "h_prev", "w", "wci", "wcf", "wco", "b")
        results = getattr(tf.raw_ops, op)(seq_len_max=steps, **dict(zip(names, inputs)), **attrs)
        return [tf.concat([item[:steps], tf.zeros_like(item[steps:])], 0) for item in results]

    return reference


def cases(draw):
    for dtype in ("float32", "float32", "float32", "float16"):
        attrs = {"cell_clip": draw.one(-1.0, 0.0, 0.5, 3.0), "use_peephole": draw.bool()}
        biased = attrs | {"forget_bias": draw.one(0.0, 1.0)}
        tolerance = 2e-2 if dtype == "float16" else None  # TensorFlow rounds after every step.
        yield raw("LSTMBlockCell", *_lstm_inputs(draw, [], dtype), **biased).within(tolerance)
        for op, given in (("BlockLSTM", biased), ("BlockLSTMV2", attrs)):
            length = draw.int(1, 4)
            steps = draw.array([], "int64", draw.one(0, length), length)
            case = raw(op, steps, *_lstm_inputs(draw, [length], dtype), **given).within(tolerance)
            yield case if steps == length else case.computed_by(_unreached_as_zeros(op, given))
        batch, features, cells = draw.int(1, 3), draw.int(1, 4), draw.int(1, 3)
        rows = features + cells
        shapes = [batch, features], [batch, cells], [rows, 2 * cells], [rows, cells]
        gru = [draw.array(shape, low=-1, high=1) for shape in (*shapes, [2 * cells], [cells])]
        yield raw("GRUBlockCell", *gru)
    for op, inputs in (("LSTMBlockCell", _lstm_inputs(draw, [])), ("GRUBlockCell", gru)):
        wrong = draw.one(0, 1, 2, 3, -1)
        inputs[wrong] = inputs[wrong].repeat(2, -1)
        yield raw(op, *inputs)
    yield raw("BlockLSTM", draw.array([], "int64", 1, 1), *_lstm_inputs(draw, []))
