import numpy as np
from cases.text.examples import LISTS
from oracle import built, tf


def _record(draw, types):
    record = tf.train.SequenceExample()

    def fill(feature, key):
        dtype = draw.one(*LISTS) if draw.bool(0.01) else types[key]
        values = getattr(feature, LISTS[dtype])
        count = 2 + draw.bool(0.01) if key == "dense" else draw.int(0, 3)
        values.SetInParent()
        values.value.extend(draw.array([count], dtype).tolist())

    for key in types:
        if draw.bool(0.85):
            fill(record.context.feature[key], key)
        if draw.bool(0.85):
            steps = record.feature_lists.feature_list[key].feature
            for _ in range(draw.int(0, 3)):
                fill(steps.add(), key)
    return record.SerializeToString(deterministic=True)


def _parsers(types, default, may_lack):
    sparse, dense, ragged = ([tf.as_dtype(dtype)] for dtype in types.values())
    common = {
        "context_dense_defaults": [default],
        "context_sparse_types": sparse,
        "context_dense_shapes": [[2]],
        "feature_list_sparse_types": sparse,
        "feature_list_dense_types": dense,
        "feature_list_dense_shapes": [[1, 2]],
        **{f"{part}_sparse_keys": ["sparse"] for part in ("context", "feature_list")},
        **{f"{part}_dense_keys": ["dense"] for part in ("context", "feature_list")},
    }
    counts = {"Ncontext_sparse": 1, "Nfeature_list_sparse": 1, "Nfeature_list_dense": 1}
    optional = {"feature_list_dense_missing_assumed_empty": ["dense"] if may_lack else []}
    with_ragged = {"feature_list_dense_missing_assumed_empty": [may_lack], **counts}
    for part in ("context", "feature_list"):
        with_ragged[f"{part}_ragged_keys"] = ["ragged"]
        with_ragged[f"{part}_ragged_value_types"] = ragged
        with_ragged[f"{part}_ragged_split_types"] = [tf.int32 if may_lack else tf.int64]

    def parser(op, **attrs):
        return lambda x: list(getattr(tf.raw_ops, op)(serialized=x, **common, **attrs))

    return {
        "ParseSequenceExample": parser(
            "ParseSequenceExample", debug_name=[], Ncontext_dense=1, **counts, **optional
        ),
        "ParseSequenceExampleV2": parser("ParseSequenceExampleV2", debug_name=[], **with_ragged),
        "ParseSingleSequenceExample": parser(
            "ParseSingleSequenceExample", debug_name="", **optional
        ),
    }


def cases(draw):
    for _ in range(3):
        types = {key: draw.one(*LISTS) for key in ("sparse", "dense", "ragged")}
        batch = np.array([_record(draw, types) for _ in range(draw.int(1, 3))], object)
        single = np.array(_record(draw, types), object)
        default = draw.array([0 if draw.bool(0.2) else 2], types["dense"])
        parsers = _parsers(types, default, draw.bool(0.7))
        for op, records in [
            ("ParseSequenceExample", batch),
            ("ParseSequenceExampleV2", batch),
            ("ParseSequenceExampleV2", single),
            ("ParseSingleSequenceExample", single),
        ]:
            case = built(op, parsers[op], records)
            if op.endswith("V2") and records is single:  # TensorFlow leaves these splits unset.
                del case.fetches[12], case.fetches[5]
            yield case
    yield built("ParseSequenceExampleV2", parsers["ParseSequenceExampleV2"], [b"\x12\x09x"])
