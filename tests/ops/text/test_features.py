"""A large batch is parsed as one message. It must give what its records give one by one."""

import numpy as np
import pytest

from pbconv import PbconvError
from pbconv.base.dtypes import FLOAT32, INT64, STRING
from pbconv.ops.text import features
from pbconv.proto.example_pb2 import Example, Feature

KINDS = {STRING: "bytes_list", FLOAT32: "float_list", INT64: "int64_list"}
VALUES = {STRING: [b"", b"a\0", b"x" * 200], FLOAT32: [0.5, -2.0, np.inf], INT64: [0, -1, 2**40]}


def record(dtype, values, key="k"):
    return Example(
        features={"feature": {key: Feature(**{KINDS[dtype]: {"value": values}})}}
    ).SerializeToString()


def batch(dtype):
    usual = [record(dtype, VALUES[dtype][:count]) for count in range(4)]
    return [*usual, b"", record(INT64, [1], "other")] * 3


def assert_as_one_by_one(records, dtype):
    alone = [features.Features([one]).column(b"k", dtype) for one in records]
    for found, parts in zip(features.Features(records).column(b"k", dtype), zip(*alone)):
        assert found.tolist() == np.concatenate(parts).tolist()


@pytest.mark.parametrize("dtype", KINDS)
def test_a_usual_batch_is_joined(dtype):
    assert features._Entries.of(batch(dtype)).column(b"k", dtype)
    assert_as_one_by_one(batch(dtype), dtype)


@pytest.mark.parametrize("dtype", KINDS)
def test_unusual_records(dtype):
    for odd in (
        record(dtype, [features._END_VALUES[dtype]]),
        record(dtype, VALUES[dtype], features._END_KEY),
        record(dtype, VALUES[dtype]) + record(dtype, VALUES[dtype][:1]),
        Example(features={"feature": {"k": Feature()}}).SerializeToString(),
        b"\n\x05\n\x03\n\x01k",  # A key without a value.
    ):
        assert_as_one_by_one([odd, *batch(dtype)], dtype)


@pytest.mark.parametrize(
    ("bad", "message"),
    [(record(INT64, [1])[:-1], "not a serialized Example"), (record(STRING, []), "int64_list")],
)
def test_a_bad_record_is_named(bad, message):
    with pytest.raises(PbconvError, match=message):
        features.Features([bad, *batch(INT64)]).column(b"k", INT64)
