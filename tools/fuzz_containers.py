"""Feed the readers of archives, event files, TF.js models and object graphs damaged files.

Each may refuse them, but only with a PbconvError.
"""

import gzip
import json
import random
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import containers
from fuzz_checkpoint import SAVED, scrambled
from google.protobuf.message import Message
from sketches import FLOAT, STRING, Sketch

import pbconv
from pbconv import Limits, PbconvError
from pbconv.base.limits import applied
from pbconv.proto.saved_model_pb2 import SavedModel

ODD_JSON = (
    None,
    True,
    -1,
    0,
    2**40,
    2**70,
    1.5,
    1e400,
    "",
    "x",
    "\ud800",
    "../x",
    [],
    [[]],
    {},
    [300],
)


def outcomes(count, seed, attempt):
    """How many mutants were read and how many refused. Any other exception escapes."""
    found = Counter()
    with applied(Limits(file_bytes=2**24, tensor_bytes=2**24)):
        for number in range(count):
            try:
                attempt(random.Random(f"{seed}/{number}"))
                found["read"] += 1
            except PbconvError:
                found["refused"] += 1
            except Exception as error:
                raise AssertionError(f"mutant {number} of seed {seed}") from error
    return found


def small_graph():
    sketch = Sketch()
    x = sketch.feed("x", FLOAT, (None, 2))
    operands = sketch.const([[1.0, 2.0], [3.0, 4.0]], name="w"), [1.0, -9.0], [0.5, 0.25]
    sketch.add("_FusedMatMul", x, *operands, name="y", T=FLOAT, fused_ops=("BiasAdd", "Prelu"))
    sketch.stored("words", (2,), STRING, string_val=[b"a", b"bc"])
    return sketch.proto()


def fuzz_archives(count, seed=0):
    files = {"a/graph.pb": small_graph().SerializeToString(), "a/link": "graph.pb", "x" * 200: b""}
    plain = containers.tarred(files, "")
    packed = [
        containers.zipped(files),
        *(containers.tarred(files, how) for how in ("gz", "bz2", "xz")),
    ]

    def with_odd_header(rng):
        """Its checksum is made to fit."""
        start = rng.choice(
            [at for at in range(0, len(plain), 512) if plain[at + 257 :][:5] == b"ustar"]
        )
        header = bytearray(plain[start : start + 512])
        at = rng.choice((0, 1, 124, 125, 135, 156, 157, 345))
        header[at] = rng.choice(b"\0\x80\xff/.01257LKSxg")
        header[148:156] = b" " * 8
        header[148:156] = b"%06o\0 " % sum(header)
        return plain[:start] + header + plain[start + 512 :]

    def attempt(rng):
        way = rng.randrange(3)
        if way == 0:
            pbconv.read_graph(scrambled(rng.choice(packed), rng))
        else:
            pbconv.read_graph(
                gzip.compress(with_odd_header(rng) if way == 1 else scrambled(plain, rng))
            )

    return outcomes(count, seed, attempt)


def fuzz_events(count, seed=0):
    logs = [path.read_bytes() for path in sorted(SAVED.glob("frozen_table/*/events.*"))]

    def attempt(rng):
        log = rng.choice(logs)
        if rng.random() < 0.3:
            pbconv.read_graph(scrambled(log, rng))
            return
        events = []
        while log:
            size = int.from_bytes(log[:8], "little")
            events.append(log[12 : 12 + size])
            log = log[16 + size :]
        damaged = [events[0], *(scrambled(event, rng) for event in events[1:])]
        pbconv.read_graph(b"".join(map(containers.record, damaged)))

    return outcomes(count, seed, attempt)


def places(value):
    """Each list or dict within `value`, with each of its keys."""
    if isinstance(value, list | dict):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def fuzz_tfjs(count, seed=0):
    ends = {"inputs": {"x": {"name": "x:0"}}, "outputs": {"y": {"name": "y:0"}}}
    with tempfile.TemporaryDirectory() as scratch:
        first = containers.write_tfjs(Path(scratch), small_graph(), {"w": "uint8"}, signature=ends)

        def attempt(rng):
            model = json.loads(first.read_text())
            parent, key = rng.choice(list(places(model)))
            other, other_key = rng.choice(list(places(json.loads(first.read_text()))))
            parent[key] = rng.choice((rng.choice(ODD_JSON), other[other_key]))
            text = json.dumps(model).encode()
            (path := first.with_name("mutant.json")).unlink(missing_ok=True)
            path.write_bytes(scrambled(text, rng) if rng.random() < 0.1 else text)
            pbconv.check(path)

        return outcomes(count, seed, attempt)


def fields(message):
    """Each message within `message`, with the name of each number or string that it has."""
    for field, value in message.ListFields():
        if field.name in ("function_spec", "user_object"):
            continue
        if isinstance(value, int | str) or field.name == "bound_inputs":
            yield message, field.name
            continue
        inner = [value] if isinstance(value, Message) else value
        inner = [inner[key] for key in sorted(inner)] if hasattr(inner, "keys") else inner
        for item in inner:
            if isinstance(item, Message):
                yield from fields(item)


def fuzz_objects(count, seed=0):
    with tempfile.TemporaryDirectory() as scratch:
        names = ("functions_only", "without_saver")
        folders = [Path(shutil.copytree(SAVED / name, Path(scratch, name))) for name in names]

        def attempt(rng):
            folder = rng.choice(folders)
            model = SavedModel.FromString((SAVED / folder.name / "saved_model.pb").read_bytes())
            choices = list(fields(model.meta_graphs[0].object_graph_def))
            values = [getattr(message, name) for message, name in choices]
            for message, name in rng.sample(choices, 3):
                old, number = getattr(message, name), rng.randint(-1, 30)
                if name == "bound_inputs":
                    old[rng.randrange(len(old))] = number
                elif isinstance(old, str):
                    setattr(message, name, rng.choice([x for x in values if isinstance(x, str)]))
                else:
                    setattr(message, name, number if type(old) is int else not old)
            (path := folder / "saved_model.pb").unlink()
            path.write_bytes(model.SerializeToString())
            pbconv.load(folder, optimize=False).run({"words": ["fig"]})

        return outcomes(count, seed, attempt)
