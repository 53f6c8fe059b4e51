"""The ways in which many Examples are read and written at once agree with protobuf's own."""

import numpy as np
import pytest

from pbconv.base import dtypes
from pbconv.batch.chunks import Field
from pbconv.batch.example_columns import usual_columns
from pbconv.batch.examples import columns_of, examples_of
from pbconv.proto.example_pb2 import Example

NAMES = ["text", "floats", "integers"]


def stored(record, name):
    feature = Example.FromString(record).features.feature[name]
    kind = feature.WhichOneof("kind")
    return kind and list(getattr(feature, kind).value)


def made(rng, rows, longest):
    def lengths():
        return rng.integers(1, longest, rows, endpoint=True)

    values = {
        "text": [np.array([rng.bytes(rng.integers(300))], object) for _ in range(rows)],
        "floats": [rng.normal(size=n).astype(np.float32) for n in lengths()],
        "integers": [rng.integers(-(2**62), 2**62, n) >> rng.integers(63) for n in lengths()],
    }
    fields = {Field(k, dtypes.from_numpy(x[0].dtype), None): x for k, x in values.items()}
    stacked = {field: np.stack(x) if longest == 1 else x for field, x in fields.items()}
    return values, list(examples_of(stacked))


def as_lists(column):
    cells = column if isinstance(column, list) else column.to_pylist()
    return [cell if cell is None or isinstance(cell, list) else [cell] for cell in cells]


@pytest.mark.parametrize("longest", [1, 50])
def test_round_trip(longest):
    values, records = made(np.random.default_rng(0), 40, longest)
    columns = usual_columns(records, NAMES)
    for name in NAMES:
        expected = [row.tolist() for row in values[name]]
        assert [stored(record, name) for record in records] == expected
        assert as_lists(columns[name]) == expected


def test_changed_bytes_are_read_as_protobuf_reads_them():
    rng = np.random.default_rng(1)
    for _ in range(300):
        records = made(rng, 3, 2)[1]
        changed = bytearray(records[1])
        changed[rng.choice([*range(20), *range(-70, 0)]) % len(changed)] = rng.integers(32)
        records[1] = bytes(changed) + records[2][: rng.choice([0, 0, 0, 1, 1000])]
        columns = columns_of(records, NAMES, faults := {})
        assert faults.keys() <= {1}
        for name in NAMES if not faults else ():
            np.testing.assert_equal(as_lists(columns[name]), [stored(r, name) for r in records])
