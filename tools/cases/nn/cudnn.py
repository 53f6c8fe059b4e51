"""No CPU runs these ops, so the results are those of Keras's cells with the same weights."""

import numpy as np
from oracle import raw, tf

ROUNDS = 2
GATES = {"lstm": 4, "gru": 3, "rnn_tanh": 1, "rnn_relu": 1}


def _draw_pass(draw, mode, units, features, projected):
    def each_gate(*shape):
        return [draw.array(shape, low=-1, high=1) for _ in range(GATES[mode])]

    projection = [draw.array([projected, units], low=-1, high=1)] if projected else []
    w, r = each_gate(units, features), each_gate(units, projected or units)
    return {"w": w, "r": r, "projection": projection, "biases": each_gate(units) + each_gate(units)}


def _keras_step(mode, weights):
    order = [1, 0, 2] if mode == "gru" else range(GATES[mode])
    w, r = (np.concatenate([weights[name][gate] for gate in order]).T for name in "wr")
    biases = np.reshape(weights["biases"], [2, GATES[mode], -1])[:, order].reshape(2, -1)
    units, layers = len(weights["biases"][0]), tf.keras.layers
    if mode == "lstm":
        # h joins the input, because a projection makes it narrower than Keras's cell expects.
        cell, values = layers.LSTMCell(units), [np.vstack([w, r]), np.zeros([units, 4 * units])]
        values.append(biases.sum(0))
    elif mode == "gru":
        cell, values = layers.GRUCell(units, reset_after=True), [w, r, biases]
    else:
        cell, values = layers.SimpleRNNCell(units, mode[4:]), [w, r, biases.sum(0)]
    cell.build((1, len(values[0])))
    cell.set_weights(values)

    def step(x, h, c):
        if mode != "lstm":
            return cell(x[None], [tf.constant(h[None])])[0].numpy()[0], c
        _, (h, c) = cell(np.concatenate([x, h])[None], [tf.zeros([1, units]), tf.constant(c[None])])
        h = h.numpy()[0]
        return weights["projection"][0] @ h if weights["projection"] else h, c.numpy()[0]

    return step


def _keras_network(mode, passes, directions, x, h, c, lengths):
    h, c = h.copy(), c.copy()
    for first in range(0, len(passes), directions):
        y = np.zeros([*x.shape[:2], directions, h.shape[2]], np.float32)
        for direction in range(directions):
            index = first + direction
            step = _keras_step(mode, passes[index])
            for item, length in enumerate(lengths):
                for time in range(length)[:: -1 if direction else 1]:
                    at = index, item
                    h[at], c[at] = step(x[time, item], h[at], c[at])
                    y[time, item, direction] = h[at]
        x = y.reshape(*x.shape[:2], -1)
    return x, h, c


def _cases(draw, op, mode):
    is_v3 = op == "CudnnRNNV3"
    layers, directions, units, features = draw.int(1, 2), draw.int(1, 2), 3, draw.one(2, 4)
    projected = draw.one(0, 2, 2) if is_v3 and mode == "lstm" else 0
    width, steps, batch = projected or units, draw.one(2, 9), 2
    taken = [features] * directions + [directions * width] * (directions * (layers - 1))
    passes = [_draw_pass(draw, mode, units, count, projected) for count in taken]
    matrices = [m for found in passes for m in found["w"] + found["r"] + found["projection"]]
    biases = [bias for found in passes for bias in found["biases"]]
    params = np.concatenate([part.ravel() for part in matrices + biases])
    x = draw.array([steps, batch, features], low=-1, high=1)
    h, c = (draw.array([len(passes), batch, size], low=-1, high=1) for size in (width, units))
    lengths = draw.array([batch], "int32", 1, steps) if is_v3 else [steps] * batch
    results = _keras_network(mode, passes, directions, x, h, c, lengths)

    attrs = {"rnn_mode": mode, "direction": ("unidirectional", "bidirectional")[directions - 1]}
    extra = {"num_proj": projected, "time_major": draw.bool()} if is_v3 else {}
    if not extra.get("time_major", True):
        # TensorFlow's kernel gives cuDNN the states' memory as it is.
        h, c, *last = (part.reshape(batch, len(passes), -1) for part in (h, c, *results[1:]))
        x, results = x.swapaxes(0, 1).copy(), [results[0].swapaxes(0, 1).copy(), *last]
    if mode != "lstm":
        c, results = np.float32(0), [*results[:2], np.float32(0)]
    inputs = [x, h, c, params, lengths] if is_v3 else [x, h, c, params]
    case = raw(op, *inputs, **attrs, **extra).computed_by(lambda *_: results)
    case.fetches = case.fetches[:3]
    yield case

    sizes = layers, units, features
    version, counts = "", {"num_params": len(biases)}
    if is_v3:
        attrs["num_proj"], version = projected, "V2"
        counts = {"num_params_weights": len(matrices), "num_params_biases": len(biases)}
    case = raw("CudnnRNNParamsSize", *sizes, T="float32", S="int32", **attrs)
    yield case.computed_by(lambda *_: np.int32([params.size]))
    if steps == 2:
        case = raw(f"CudnnRNNCanonicalToParams{version}", *sizes, matrices, biases, **attrs)
        yield case.computed_by(lambda *_: params)
        case = raw(f"CudnnRNNParamsToCanonical{version}", *sizes, params, **attrs, **counts)
        yield case.computed_by(lambda *_: matrices + biases)


def cases(draw):
    for mode in GATES:
        yield from _cases(draw, draw.one("CudnnRNN", "CudnnRNNV2"), mode)
        yield from _cases(draw, "CudnnRNNV3", mode)
