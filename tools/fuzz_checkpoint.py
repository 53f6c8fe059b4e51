"""Feed the checkpoint reader damaged files: it may refuse them, but only with a PbconvError.

Most mutants get valid block checksums, so that the code behind those checks is reached.
"""

import random
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import cramjam
from google.protobuf.message import DecodeError

from pbconv import Limits, PbconvError
from pbconv.base.limits import applied
from pbconv.formats.checkpoint.locating import open_checkpoint
from pbconv.formats.checkpoint.sorted_table import masked_crc, read_table
from pbconv.formats.detect import TABLE_MAGIC
from pbconv.formats.folders import Fence
from pbconv.formats.wire import varint
from pbconv.proto.checkpoint_pb2 import BundleEntryProto

SAVED = Path(__file__).resolve().parent.parent / "testdata/saved"
PREFIXES = ("checkpoint/model.ckpt-5", "same_names/variables/variables", "types/all")
NUMBERS = (0, 1, 2, 3, 7, 44, 130, -1, -2, 2**20, 2**31 - 1)


def write_table(entries, per_block=100, snappy=False, change=lambda block: block):
    """A table of sorted (key, value) pairs. `change` gets each block before it is checksummed."""
    data = bytearray()

    def add_block(pairs):
        block, last = b"", b""
        for key, value in pairs:
            shared = next((i for i, (a, b) in enumerate(zip(key, last)) if a != b), 0)
            lengths = varint(shared) + varint(len(key) - shared) + varint(len(value))
            block, last = block + lengths + key[shared:] + value, key
        block = change(block + bytes([0, 0, 0, 0, 1, 0, 0, 0]))
        if snappy:
            block = change(bytes(cramjam.snappy.compress_raw(block)))
        handle = varint(len(data)) + varint(len(block))
        block += bytes([snappy])
        data.extend(block + masked_crc([block]).to_bytes(4, "little"))
        return handle

    groups = [entries[start : start + per_block] for start in range(0, len(entries), per_block)]
    index = [(group[-1][0], add_block(group)) for group in groups]
    footer = add_block([]) + add_block(index)
    return bytes(data) + footer.ljust(40, b"\0") + TABLE_MAGIC


def scrambled(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice((1, 1, 2, 5))):
        at = rng.randrange(len(data) + 1)
        new = rng.choice((b"", rng.randbytes(1), b"\0", b"\xff" * rng.randint(1, 11)))
        data[at : at + rng.choice((0, 1, 1, 1, 8))] = new
    return bytes(data)


def with_wrong_field(value, rng):
    try:
        entry = BundleEntryProto.FromString(value)
    except DecodeError:
        return value
    fields = [(entry, name) for name in ("shard_id", "offset", "size", "dtype")]
    fields += [(dim, "size") for dim in (*entry.shape.dim, entry.shape.dim.add())]
    extents = [extent for part in entry.slices for extent in part.extent]
    fields += [(extent, name) for extent in extents for name in ("start", "length")]
    message, name = rng.choice(fields)
    huge = (2**40, 2**63 - 1) if name not in ("shard_id", "dtype") else ()
    setattr(message, name, rng.choice(NUMBERS + huge))
    if not entry.shape.dim[-1].size:
        del entry.shape.dim[-1]
    if entry.slices and rng.random() < 0.2:
        entry.slices[0].CopyFrom(entry.slices[-1])
    return entry.SerializeToString()


def mutant(index, rng):
    entries, way = list(read_table(index).items()), rng.randrange(4)
    layout = {"per_block": rng.choice((1, 3, 100)), "snappy": rng.random() < 0.3}
    if way == 0:
        return scrambled(index, rng)
    if way == 1:
        layout["change"] = lambda block: scrambled(block, rng) if rng.random() < 0.3 else block
    else:
        key, value = entries[at := rng.randrange(len(entries))]
        entries[at] = key, (scrambled if way == 2 else with_wrong_field)(value, rng)
    return write_table(entries, **layout)


def fuzz(count, seed=0):
    """How many mutants were read and how many refused. Any other exception escapes."""
    outcomes = Counter()
    with tempfile.TemporaryDirectory() as scratch, applied(Limits(tensor_bytes=2**24)):
        folder, originals = Path(scratch), {}
        for prefix in (SAVED / name for name in PREFIXES):
            for shard in prefix.parent.glob(f"{prefix.name}.data-*"):
                shutil.copy(shard, folder)
            originals[folder / prefix.name] = Path(f"{prefix}.index").read_bytes()
        for number in range(count):
            rng = random.Random(f"{seed}/{number}")
            prefix, index = rng.choice(list(originals.items()))
            Path(f"{prefix}.index").unlink(missing_ok=True)  # Overwriting waits for the disk.
            Path(f"{prefix}.index").write_bytes(mutant(index, rng))
            try:
                read_all(prefix)
                outcomes["read"] += 1
            except PbconvError:
                outcomes["refused"] += 1
            except Exception as error:
                raise AssertionError(f"mutant {number} of seed {seed}") from error
    return outcomes


def fuzz_v1(count, seed=0):
    """Likewise for a V1 checkpoint, whose one table holds the values too."""
    outcomes, original = Counter(), (SAVED / "old_checkpoint/model.ckpt").read_bytes()
    with tempfile.TemporaryDirectory() as scratch, applied(Limits(tensor_bytes=2**24)):
        for number in range(count):
            rng = random.Random(f"{seed}/{number}")
            entries = list(read_table(original).items())
            at = rng.choice((0, rng.randrange(len(entries))))
            entries[at] = entries[at][0], scrambled(entries[at][1], rng)
            (path := Path(scratch, f"{number}.ckpt")).write_bytes(write_table(entries))
            try:
                read_all(path)
                outcomes["read"] += 1
            except PbconvError:
                outcomes["refused"] += 1
            except Exception as error:
                raise AssertionError(f"mutant {number} of seed {seed}") from error
    return outcomes


def read_all(prefix):
    bundle = open_checkpoint(prefix, Fence.around(prefix))
    for key, dtype, shape in bundle.listing():
        assert bundle.read(key.encode(errors="surrogateescape"), dtype).shape == shape
