from oracle import raw

ROUNDS = 2


def _inputs(draw):
    steps, batch = draw.int(1, 9), draw.int(1, 3)
    logits = draw.array([steps, batch, draw.int(2, 5)], draw.one("float32", "float64"), -2, 2)
    return logits, draw.array([batch], "int32", draw.one(0, steps, steps), steps)


def cases(draw):
    for _ in range(6):
        attrs = {"merge_repeated": draw.bool(), "blank_index": draw.one(-1, -2, 0, 1)}
        yield raw("CTCGreedyDecoder", *_inputs(draw), **attrs).data_dependent()
        attrs = {"beam_width": draw.one(1, 2, 3, 5, 20), "top_paths": draw.one(1, 1, 2, 3)}
        case = raw("CTCBeamSearchDecoder", *_inputs(draw), merge_repeated=draw.bool(), **attrs)
        yield case.data_dependent().within(2e-5)  # TensorFlow adds logarithms in float32.
    logits = draw.array([3, 2, 4])
    yield raw("CTCGreedyDecoder", logits, [3, 3], blank_index=draw.one(4, -5))
    for op, attrs in (("Greedy", {}), ("BeamSearch", {"beam_width": 2, "top_paths": 1})):
        yield raw(f"CTC{op}Decoder", logits, draw.one([3, 4], [3]), **attrs)
        yield raw(f"CTC{op}Decoder", draw.one(logits[0], logits[:0]), [0, 0], **attrs)
