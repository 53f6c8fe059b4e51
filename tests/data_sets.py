"""Small models and files for the tests of `run --each`."""

import csv
import json
import struct

import numpy as np
from sketches import FLOAT, STRING, Sketch

import pbconv
from pbconv.base import dtypes
from pbconv.formats.checkpoint.sorted_table import masked_crc
from pbconv.graph import ShapeAttr
from pbconv.proto.example_pb2 import Example

ROWS = [
    {"id": "a", "price": 1.5, "count": 2, "code": "000123"},
    {"id": "b", "price": -1234.25, "count": 3000, "code": 'é, "x"\ny'},
    {"id": "c", "price": 0.125, "count": 0, "code": ""},
]
EXPECTED = [
    {"id": row["id"], "total": row["price"] * row["count"], "same": row["code"]} for row in ROWS
]


def _outputs(sketch, price, count, code):
    count = sketch.add("Cast", count, DstT=FLOAT)
    sketch.add("Mul", price, count, name="total")
    sketch.add("Identity", code, name="same")


def shop(folder, batch=None):
    """total = price * count, and same = code."""
    sketch = Sketch()
    types = {"price": FLOAT, "count": dtypes.INT64, "code": STRING}
    _outputs(sketch, *(sketch.feed(name, dtype, (batch, 1)) for name, dtype in types.items()))
    return sketch.write(folder / "shop.pb")


def parsing_shop(folder):
    """The same, from Examples. The count is 7 if it is missing."""
    sketch = Sketch()
    nothing = np.array([], object)
    keys = np.array([b"price", b"count", b"code"], object)
    seven = sketch.stored("seven", (1,), dtypes.INT64, int64_val=[7])
    parse = sketch.add(
        "ParseExampleV2",
        *(sketch.feed("examples", STRING, (None,)), nothing, nothing, keys, nothing),
        *(np.zeros(0), seven, nothing),
        Tdense=(FLOAT, dtypes.INT64, STRING),
        dense_shapes=(ShapeAttr((1,)),) * 3,
        num_sparse=0,
        sparse_types=(),
        ragged_value_types=(),
        ragged_split_types=(),
    )
    _outputs(sketch, parse, f"{parse}:1", f"{parse}:2")
    return sketch.write(folder / "parsing.pb")


def write_csv(path, rows=ROWS, **dialect):
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def read_csv(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def read_lines(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def scored(model, data, **options):
    out = model.parent / "out.jsonl"
    pbconv.run_each(model, data, out, **options)
    return read_lines(out)


def of_text(model, text, name="in.csv", **options):
    (path := model.parent / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return scored(model, path, **options)


def record_bytes(rows=ROWS):
    data = b""
    for row in rows:
        example = Example()
        for name, value in row.items():
            feature = example.features.feature[name]
            if isinstance(value, str):
                feature.bytes_list.value.append(value.encode())
            else:
                (feature.int64_list if type(value) is int else feature.float_list).value.append(
                    value
                )
        record = example.SerializeToString()
        for part in (struct.pack("<Q", len(record)), record):
            data += part + struct.pack("<I", masked_crc([part]))
    return data
