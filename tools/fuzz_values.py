"""Fuzz the values that the command line takes: each gives a result or a deliberate error."""

from __future__ import annotations

import contextlib
import io
import random
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
from PIL import Image

from pbconv.analysis.survey import Survey
from pbconv.base import dtypes
from pbconv.base.errors import PbconvError
from pbconv.base.limits import Limits, applied
from pbconv.cli.run import command
from pbconv.data.images import Pixels
from pbconv.data.values import complete_feeds, read_feeds, read_labels
from pbconv.graph import Ref
from pbconv.loading.opening import open_model
from pbconv.proto.graph_pb2 import GraphDef

_INPUTS = {
    "f": ("float32", None),
    "h": ("float16", (None, 2)),
    "i": ("int32", None),
    "u": ("uint64", None),
    "b": ("bool", ()),
    "c": ("complex64", None),
    "s": ("string", None),
    "r": ("resource", None),
    "image": ("float32", (None, 4, 4, 3)),
    "bytes": ("uint8", (1, 1, None, None)),
}
_PIECES = (
    *"[]{},=:@\"'\\~-.e 019?x*\n\0\x1b\xe9\udc80",
    *("[[", "]]", "1e999", "1e39", "NaN", "-Infinity", "true", "null", "9" * 25, "9" * 5000),
    *("[" * 70, "[" * 3000, ".npy", ".npz", ".png", ".json", "[f]", ":0", ":1", '"\\ud800"'),
)
_LITERALS = ("1", "-2.5", "[[1,2],[3,4]]", "true", '"a=b"', '["a","b"]', "[]", "[[]]", '{"a":1}')
_FLAGS = {
    "--input-shape": ("f=1,2,3", "h=?,2", "image=2x4x4x3", "i=[]"),
    "--mean": ("127.5", "1,2,3"),
    "--scale": ("1/255", "1e300"),
    "--max-tensor-bytes": ("512M", "1.5 GiB"),
    "--timeout": ("2.5",),
    "--tolerance": ("1e-3",),
    "--seed": ("7",),
}


def _graph() -> GraphDef:
    graph = GraphDef()
    graph.versions.producer = 1000
    for name, (dtype, shape) in _INPUTS.items():
        node = graph.node.add(name=name, op="Placeholder")
        node.attr["dtype"].type = dtypes.BY_NAME[dtype].enum
        node.attr["shape"].shape.unknown_rank = shape is None
        for size in shape or ():
            node.attr["shape"].shape.dim.add(size=size or -1)
    return graph


def _files() -> Iterator[tuple[str, bytes]]:
    def written(save, *args, **kwargs) -> bytes:
        save(stream := io.BytesIO(), *args, **kwargs)
        return stream.getvalue()

    for kind in ("<f8", ">i4", "?", "c8", "S3", "U3", "O", "M8[s]", "V4", "i2,f4", "g"):
        yield ".npy", written(np.save, np.zeros((3, 2), kind))
    for save in (np.savez, np.savez_compressed):
        yield ".npz", written(save, f=np.ones(3), h=np.ones((1, 2)))
    for mode, suffix in (("RGB", "jpeg"), ("RGBA", "png"), ("I;16", "png"), ("P", "gif")):
        yield f".{suffix}", written(Image.new(mode, (5, 3)).save, suffix)
    yield ".json", b"[[1, 2.5]]\n"
    yield ".txt", b"cat\ndog\n"


def _mutated(text: str, rng: random.Random) -> str:
    for _ in range(rng.choice((0, 0, 1, 1, 2, 5))):
        at = rng.randint(0, len(text))
        text = text[:at] + rng.choice(_PIECES) * rng.randint(0, 1) + text[at + rng.randint(0, 2) :]
    return text


def _damaged(data: bytes, rng: random.Random) -> bytes:
    for _ in range(rng.choice((0, 1, 1, 3))):
        at = rng.randint(0, len(data))
        new = rng.choice((rng.randbytes(1), b"9", b"-1", b"9" * 12, b"\xff" * 4))
        data = data[:at] + new + data[at + len(new) :] * (rng.random() > 0.1)
    return data


def fuzz(count: int, seed: int) -> Counter[str]:
    """Count the results and the refusals. Any other exception escapes. Writes to the cwd."""
    rng, opened, files = random.Random(seed), open_model(_graph()), list(_files())
    outcomes: Counter[str] = Counter()
    for _ in range(count):
        name, value, path = rng.choice(list(_INPUTS)), rng.choice(_LITERALS), None
        if rng.random() < 0.4:
            suffix, data = rng.choice(files)
            (path := Path(f"file{suffix}")).write_bytes(_damaged(data, rng))
            value = rng.choice(("{}", "{}", "{}", "@{}", "{}[f]")).format(path)
        args = ["model", "-i", _mutated(rng.choice((f"{name}=",) * 9 + ("",)) + value, rng)]
        for flag in rng.sample(list(_FLAGS), rng.choice((0, 0, 0, 1))):
            args += [flag, _mutated(rng.choice(_FLAGS[flag]), rng)]
        try:
            with applied(Limits(tensor_bytes=2**20)), contextlib.redirect_stderr(io.StringIO()):
                flags = command.make_context("run", args.copy()).params
                survey = Survey(opened, flags["input_shapes"])
                pixels = {key: flags[key] for key in ("mean", "scale") if flags[key]}
                if path and path.suffix == ".txt":
                    read_labels(str(path))
                feeds = read_feeds(flags["values"], survey, Pixels(**pixels) if pixels else None)
                complete_feeds(feeds, [Ref(name) for name in survey.input_shapes], survey, 0)
            outcomes["result"] += 1
        except (PbconvError, click.UsageError):
            outcomes["refusal"] += 1
        except Exception as error:
            raise AssertionError(f"{args!r:.300} {path and path.read_bytes()!r:.300}") from error
    return outcomes
