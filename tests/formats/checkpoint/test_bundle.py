import sys

import numpy as np
import pytest
from fuzz_checkpoint import fuzz, write_table
from saved import SAVED, copy_of

from pbconv import PbconvError, UnsupportedError
from pbconv.base import dtypes
from pbconv.base.errors import TimeUpError
from pbconv.base.limits import Limits, applied
from pbconv.formats.checkpoint.bundle import Bundle
from pbconv.formats.checkpoint.sorted_table import masked_crc, read_table
from pbconv.formats.folders import Fence
from pbconv.proto.checkpoint_pb2 import BundleEntryProto, BundleHeaderProto


def bundle_at(prefix):
    return Bundle(prefix, Fence.around(prefix))


def read_all(prefix):
    bundle = bundle_at(prefix)
    return {key: bundle.read(key.encode(), dtype) for key, dtype, _ in bundle.listing()}


def test_reads_every_type():
    values = read_all(SAVED / "types/all")
    assert values.pop("scalar") == 2.5 and values.pop("text").item() == b"one"
    assert values.pop("empty").shape == (0, 3)
    assert len(values) == 8
    for name, array in values.items():
        assert array.dtype.name == name
        assert (array == np.arange(6).reshape(2, 3).astype(array.dtype)).all()


def test_any_slice_is_put_together_from_those_stored():
    bundle = bundle_at(SAVED / "checkpoint/model.ckpt-5")
    whole = bundle.read(b"w", dtypes.FLOAT32)
    assert (bundle.read(b"w", dtypes.FLOAT32, b"130 2 40,60:1,1") == whole[40:100, 1:]).all()
    assert bundle.read(b"a", dtypes.FLOAT32, b"2 1,1") == bundle.read(b"a", dtypes.FLOAT32)[1]
    for text in (b"130 3 -:-", b"130 2 100,31:-", b"130 2 -", b"nonsense"):
        with pytest.raises(PbconvError):
            bundle.read(b"w", dtypes.FLOAT32, text)
    with pytest.raises(PbconvError, match="must be int32, but the checkpoint has float32"):
        bundle.read(b"w", dtypes.INT32)


@pytest.mark.parametrize("snappy", [False, True])
def test_reads_many_blocks(snappy):
    entries = [(b"key/%05d" % number, b"v" * (number % 200)) for number in range(500)]
    assert read_table(write_table(entries, 7, snappy)) == dict(entries)


def test_snappy_names_its_extra(monkeypatch):
    data = write_table([(b"", b"")], snappy=True)
    monkeypatch.setitem(sys.modules, "cramjam", None)
    with pytest.raises(UnsupportedError, match="pip install cramjam"):
        read_table(data)


@pytest.mark.parametrize("name", ["all.index", "all.data-00000-of-00001"])
def test_no_changed_byte_changes_a_value_unnoticed(name, tmp_path):
    path = copy_of("types", tmp_path) / name
    original, expected = path.read_bytes(), repr(read_all(path.with_name("all")))
    for at in range(0, len(original), 3):
        path.unlink()
        path.write_bytes(original[:at] + bytes([original[at] ^ 4]) + original[at + 1 :])
        try:
            assert repr(read_all(path.with_name("all"))) == expected and name == "all.index"
        except PbconvError as error:
            assert f"{name} is damaged" in str(error)


def test_a_short_or_missing_shard_is_named(tmp_path):
    shard = copy_of("types", tmp_path) / "all.data-00000-of-00001"
    shard.write_bytes(shard.read_bytes()[:20])
    with pytest.raises(PbconvError, match="00001 is damaged: it has 20 bytes"):
        read_all(shard.with_name("all"))
    shard.unlink()
    with pytest.raises(PbconvError, match="00001 is missing"):
        read_all(shard.with_name("all"))


def test_a_large_tensor_is_mapped_not_copied(tmp_path):
    data = bytes(2**24)
    entry = BundleEntryProto(dtype=dtypes.FLOAT32.enum, size=len(data), crc32c=masked_crc([data]))
    entry.shape.dim.add(size=len(data) // 4)
    pairs = [(b"", BundleHeaderProto(num_shards=1)), (b"big", entry)]
    (tmp_path / "c.index").write_bytes(write_table([(k, v.SerializeToString()) for k, v in pairs]))
    (tmp_path / "c.data-00000-of-00001").write_bytes(data)
    assert not read_all(tmp_path / "c")["big"].flags.writeable


def test_survives_fuzzing():
    outcomes = fuzz(600)
    assert outcomes["read"] and outcomes["refused"]


def test_the_timeout_covers_the_index_and_the_values(tmp_path):
    entry = BundleEntryProto(dtype=dtypes.FLOAT32.enum, size=4, crc32c=masked_crc([bytes(4)]))
    header = BundleHeaderProto(num_shards=1)
    table = {b"": header.SerializeToString(), b"w": entry.SerializeToString()}
    (tmp_path / "a.index").write_bytes(write_table(list(table.items())))
    (tmp_path / "a.data-00000-of-00001").write_bytes(bytes(4))
    bundle = bundle_at(tmp_path / "a")
    assert bundle.read(b"w", dtypes.FLOAT32) == 0
    for step in (lambda: bundle_at(tmp_path / "a"), lambda: bundle.read(b"w", dtypes.FLOAT32)):
        with applied(Limits(timeout=-1)), pytest.raises(TimeUpError):
            step()
