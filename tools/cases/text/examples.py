import numpy as np
from oracle import raw, tf

LISTS = {"float32": "float_list", "int64": "int64_list", "string": "bytes_list"}


def _record(draw, types):
    """Feature `fixed` has 2 values and `padded` a multiple of 2, unless by a rare mistake."""
    example = tf.train.Example()
    counts = {"fixed": 2, "padded": 2 * draw.int(0, 2), "sparse": draw.int(0, 3), "ragged": 3}
    for key, count in counts.items():
        if draw.bool(0.2):
            continue
        feature = example.features.feature[key]
        if draw.bool(0.1):
            continue
        dtype = draw.one(*LISTS) if draw.bool(0.02) else types[key]
        values = getattr(feature, LISTS[dtype])
        values.SetInParent()
        values.value.extend(draw.array([count + draw.bool(0.02)], dtype).tolist())
    return example.SerializeToString(deterministic=True)


def cases(draw):
    for _ in range(5):
        types = {key: draw.one(*LISTS) for key in ("fixed", "padded", "sparse", "ragged")}
        count = draw.one(draw.int(0, 3), draw.int(0, 3), 13)
        batch = np.array([_record(draw, types) for _ in range(count)], object)
        single = np.array(_record(draw, types), object)
        names = np.array([], object)
        fixed = draw.one([2], [1, 2])
        defaults = [
            draw.array([0] if draw.bool(0.2) else fixed, types["fixed"]),
            draw.array([], types["padded"]),
        ]
        dense = ["fixed", "padded"]
        attrs = {"sparse_types": [types["sparse"]], "dense_shapes": [fixed, [None, 2]]}
        case = raw("ParseExample", batch, names, ["sparse"], dense, defaults, **attrs)
        yield case.data_dependent()
        attrs["num_sparse"] = 1
        keys = {"sparse_keys": ["sparse"], "dense_keys": dense}
        yield raw("ParseSingleExample", single, defaults, **keys, **attrs).data_dependent()
        attrs["ragged_value_types"] = [types["ragged"]]
        attrs["ragged_split_types"] = [draw.one("int32", "int64")]
        for records in (batch, single):
            inputs = records, names, ["sparse"], dense, ["ragged"], defaults
            yield raw("ParseExampleV2", *inputs, **attrs).data_dependent()
    yield raw("ParseExampleV2", [b"\x0a\x09x"], *inputs[1:], **attrs)
    yield raw("ParseExampleV2", [[""]], *inputs[1:], **attrs)
