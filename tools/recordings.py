"""TensorFlow's recorded results, and holding pbconv to them. Needs no TensorFlow."""

import base64
import json
import lzma
import random
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

import pbconv
from pbconv.base import dtypes, shapes
from pbconv.formats.tensors import encode_shape, encode_tensor
from pbconv.graph import Tensor
from pbconv.proto.graph_pb2 import GraphDef

GOLDENS = Path(__file__).resolve().parent.parent / "testdata/goldens"
# Relative to each value and to the largest: a few roundings of the type.
TOLERANCES = {"float16": 4e-3, "bfloat16": 3e-2, "float32": 2e-5, "complex64": 2e-5}


@dataclass
class Recording:
    name: str
    graph: bytes
    """A GraphDef whose inputs are placeholders of unknown shape."""
    feeds: dict
    fetches: list
    results: list | None
    """None where TensorFlow refuses the graph or its inputs."""
    tolerance: float | None = None
    static_shapes: bool = False
    """Whether inference must know the results' shapes when the inputs are constants."""

    def ops(self):
        graph = GraphDef.FromString(self.graph)
        bodies = [graph.node, *(function.node_def for function in graph.library.function)]
        return {node.op for nodes in bodies for node in nodes}


def save(family, recordings):
    text = "".join(json.dumps(asdict(item), default=_encode) + "\n" for item in recordings)
    (GOLDENS / family).parent.mkdir(exist_ok=True)
    (GOLDENS / f"{family}.jsonl.xz").write_bytes(lzma.compress(text.encode()))


def load(family):
    lines = lzma.decompress((GOLDENS / f"{family}.jsonl.xz").read_bytes()).splitlines()
    return [Recording(**json.loads(line, object_hook=_decode)) for line in lines]


def families():
    return sorted(
        f"{path.parent.name}/{path.name.split('.')[0]}" for path in GOLDENS.glob("*/*.xz")
    )


def _encode(value):
    if isinstance(value, bytes):
        return {"$bytes": base64.b64encode(value).decode()}
    data = list(value.flat) if value.dtype == object else value.tobytes()
    return {"$array": data, "dtype": dtypes.from_numpy(value.dtype).name, "shape": value.shape}


def _decode(item):
    if "$bytes" in item:
        return base64.b64decode(item["$bytes"])
    if "$array" not in item:
        return item
    data, dtype = item["$array"], dtypes.BY_NAME[item["dtype"]].numpy
    flat = np.array(data, object) if isinstance(data, list) else np.frombuffer(data, dtype)
    return flat.reshape(item["shape"])


def verify(recording):
    """Raise AssertionError unless pbconv agrees, however the inputs reach the graph."""
    chance = random.Random(recording.name)
    for way in ("fed", "constant", "mixed", "plain"):
        graph, feeds = variant(recording, way, chance)
        try:
            _verify_variant(recording, graph, feeds, way)
        except (AssertionError, pbconv.PbconvError) as error:
            raise AssertionError(f"{recording.name}, with {way} inputs: {error}") from error


def variant(recording, way, chance):
    """Make some inputs constants, and declare part of the others' shapes."""
    graph = GraphDef.FromString(recording.graph)
    feeds = dict(recording.feeds)
    for node in graph.node:
        if node.name not in feeds or way == "plain":
            continue
        if way == "constant" or (way == "mixed" and chance.random() < 0.5):
            node.op = "Const"
            node.attr.pop("shape", None)
            dtype = dtypes.from_enum(node.attr["dtype"].type)
            encode_tensor(Tensor(feeds.pop(node.name), dtype), node.attr["value"].tensor)
        else:
            dims = [dim if chance.random() < 0.6 else None for dim in feeds[node.name].shape]
            node.attr["shape"].Clear()
            encode_shape(dims, node.attr["shape"].shape)
    return graph, feeds


def _verify_variant(recording, graph, feeds, way):
    model = pbconv.load(graph.SerializeToString(), optimize=way != "plain")
    if recording.results is None:
        _verify_refusal(model, feeds, recording.fetches or ["out"])
        return
    results = model.run(feeds, recording.fetches or ["out"])
    for name, expected in zip(recording.fetches, recording.results, strict=True):
        assert_close(results[name], expected, recording.tolerance, name)
        shape = model.spec(name).shape
        assert shapes.compatible(shape, expected.shape), f"{name} is inferred to be {shape}"
        if way == "constant" and recording.static_shapes:
            assert shapes.is_static(shape), f"{name} is only inferred to be {shape}"


def _verify_refusal(model, feeds, fetches):
    try:
        model.run(feeds, fetches)
    except pbconv.PbconvError as error:
        cause = error
        while cause.__cause__:
            cause = cause.__cause__
        assert isinstance(cause, pbconv.PbconvError), f"refused only by accident: {cause!r}"
    else:
        raise AssertionError("ran, but TensorFlow refuses it")


def assert_close(actual, expected, tolerance=None, name=""):
    assert isinstance(actual, np.ndarray), f"{name} is a {type(actual)}"
    found, wanted = (actual.dtype, actual.shape), (expected.dtype, expected.shape)
    assert found == wanted, f"{name} is {found}, not {wanted}"
    if dtypes.from_numpy(expected.dtype).kind not in ("float", "complex"):
        np.testing.assert_array_equal(actual, expected, name)
        return
    if tolerance is None:
        tolerance = TOLERANCES.get(expected.dtype.name, 1e-11)
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    actual, expected = actual.astype(wide), expected.astype(wide)
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual, expected, tolerance, tolerance * largest, err_msg=name)
