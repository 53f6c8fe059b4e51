"""Describing cases, and asking TensorFlow for their results.

Each module of tools/cases has `cases(draw)`, which yields cases with attrs, dtypes and shapes
drawn at random. `make goldens` records a few rounds of them for the tests, and `make differential`
compares many other rounds on the spot.
"""

import importlib
import os
import sys
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

# oneDNN changes what TensorFlow accepts, and gets some empty results wrong.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np
import tensorflow as tf
from recordings import Recording

from pbconv.base import dtypes
from pbconv.formats.graphdef import encode_graph
from pbconv.graph import Graph, Node, Ref, ShapeAttr, Tensor
from pbconv.graph.attrs import to_text
from pbconv.schema import opdefs
from pbconv.schema.normalize import normalize

tf1 = tf.compat.v1
FLOATS = ("float32", "float64", "float16", "bfloat16")
INTS = ("int32", "int64", "int8", "int16", "uint8", "uint16", "uint32", "uint64")
COMPLEX = ("complex64", "complex128")
INDICES = ("int32", "int64")
NUMBERS = FLOATS + INTS + COMPLEX
ANY = (*NUMBERS, "bool", "string")
_NO_KERNEL = ("No OpKernel was registered", "No registered '", "Could not find device for node")


class Draw:
    """Seeded choices. Values are plain Python unless an array is asked for."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def int(self, low, high):
        """From `low` to `high`, both included."""
        return int(self.rng.integers(low, high + 1))

    def bool(self, chance=0.5):
        return bool(self.rng.random() < chance)

    def one(self, *options):
        return options[self.int(0, len(options) - 1)]

    def dtype(self, op, attr="T", among=ANY):
        """A type that the op's signature allows; float32 is the likeliest."""
        allowed = opdefs.get(op).attrs[attr].allowed
        names = [name for name in among if not allowed or dtypes.BY_NAME[name] in allowed]
        return "float32" if "float32" in names and self.bool(0.3) else self.one(*names)

    def shape(self, least_rank=0, most_rank=4, most=4, empty=0.05):
        rank = self.int(least_rank, most_rank)
        return [0 if self.bool(empty) else self.int(1, most) for _ in range(rank)]

    def array(self, shape, dtype="float32", low=-4, high=4):
        """Uniform in [low, high]; unsigned types start at zero."""
        kind, storage = dtypes.BY_NAME[dtype].kind, dtypes.BY_NAME[dtype].numpy
        if kind == "string":
            words = np.array([b"", b"a", b"bc", b"A b", b"\xc3\xa9", b"z\0"], object)
            return np.asarray(words[self.rng.integers(0, len(words), shape)], object)
        if kind == "bool":
            return np.asarray(self.rng.random(shape) < 0.5)
        if storage.kind in "iu":
            low = max(low, 0) if storage.kind == "u" else low
            return np.asarray(self.rng.integers(low, high + 1, shape)).astype(storage)
        values = self.rng.uniform(low, high, shape)
        if kind == "complex":
            values = values + 1j * self.rng.uniform(low, high, shape)
        return np.asarray(values).astype(storage)


def typed(values, dtype):
    """An input of a type that NumPy lacks, such as quint8."""
    return Tensor(np.asarray(values, dtypes.BY_NAME[dtype].numpy), dtypes.BY_NAME[dtype])


def _tensor(value):
    """Python's numbers become int32 and float32, and its text bytes."""
    if isinstance(value, Tensor):
        return value
    array = np.asarray(value)
    if array.dtype.kind in "SU":
        items = np.array(value, object)
        flat = [item.encode() if isinstance(item, str) else item for item in items.flat]
        array = np.array(flat, object).reshape(items.shape)
    elif not isinstance(value, np.ndarray | np.generic):
        array = array.astype({"i": np.int32, "f": np.float32}.get(array.dtype.kind, array.dtype))
    return Tensor(array)


@dataclass
class Case:
    name: str
    graph: bytes
    feeds: dict
    fetches: list
    tolerance: float | None = None
    static_shapes: bool = False
    reference: Callable | None = None

    def within(self, tolerance):
        """For results that are ill-conditioned, or that TensorFlow only approximates."""
        self.tolerance = tolerance
        return self

    def data_dependent(self):
        """The results' shapes cannot be known without running the op."""
        self.static_shapes = False
        return self

    def computed_by(self, reference):
        """Take the results from `reference(*flat_input_arrays)`, which calls TensorFlow eagerly.

        For what its plain CPU kernels lack, such as NCHW and XLA's ops.
        """
        self.reference = reference
        return self


def raw(op, *inputs, **attrs):
    """One node, with a list for each list input. Attrs that the inputs imply may be left out."""
    op_def = opdefs.get(op)
    feeds = {}
    attrs = {name: _attr(op_def.attrs[name].type, value) for name, value in attrs.items()}
    for arg, given in zip(op_def.inputs, inputs, strict=True):
        tensors = [_tensor(item) for item in (given if arg.is_list else [given])]
        feeds.update({f"in{len(feeds) + i}": tensor for i, tensor in enumerate(tensors)})
        if arg.number_attr:
            attrs.setdefault(arg.number_attr, len(tensors))
        if arg.type_list_attr:
            attrs.setdefault(arg.type_list_attr, tuple(tensor.dtype for tensor in tensors))
        if arg.type_attr and tensors:
            attrs.setdefault(arg.type_attr, tensors[0].dtype)
    nodes = {name: Node(name, "Placeholder", (), {"dtype": t.dtype}) for name, t in feeds.items()}
    nodes["out"] = Node("out", op, tuple(map(Ref, feeds)), attrs)
    graph = Graph(nodes, producer=op_def.retired - 1 if op_def.retired else 2000)
    outputs = normalize(graph).graph.nodes["out"].dtypes
    fetches = [f"out:{port}" for port in range(1 if outputs is None else len(outputs))]
    wire = encode_graph(graph).SerializeToString(deterministic=True)
    return Case(op, wire, feeds, fetches, static_shapes=True)


def _attr(kind, value):
    if kind.startswith("list("):
        return tuple(_attr(kind[5:-1], item) for item in value)
    convert = {
        "type": dtypes.BY_NAME.get,
        "shape": lambda dims: ShapeAttr(None if dims is None else tuple(dims)),
        "tensor": _tensor,
        "string": lambda text: to_text(text) if isinstance(text, bytes) else text,
    }
    return (convert | {"int": int, "float": float, "bool": bool})[kind](value)


def built(name, build, *inputs, v1=False):
    """The graph that `build(*placeholders)` makes with TensorFlow's API; it returns the fetches.

    `v1` chooses TF1's control flow and TensorArrays.
    """
    feeds = {f"in{index}": _tensor(value) for index, value in enumerate(inputs)}
    (tf1.disable_control_flow_v2 if v1 else tf1.enable_control_flow_v2)()
    with tf.Graph().as_default() as graph:
        placeholders = [tf1.placeholder(t.dtype.enum, name=key) for key, t in feeds.items()]
        results = tf.nest.flatten(build(*placeholders), expand_composites=True)
        fetches = [tf.identity(result, f"out{i}").name for i, result in enumerate(results)]
    tf1.enable_control_flow_v2()
    return Case(name, graph.as_graph_def().SerializeToString(deterministic=True), feeds, fetches)


class NoKernelError(Exception):
    """TensorFlow can neither run the case nor say that it is invalid."""


def record(case, name):
    """TensorFlow's answer."""
    arrays = {key: tensor.array() for key, tensor in case.feeds.items()}
    try:
        if case.reference:
            results = tf.nest.flatten(case.reference(*arrays.values()))
        else:
            results = _run(case)
        results = [_plain(result) for result in results]
    except (tf.errors.OpError, ValueError) as error:
        is_missing = isinstance(error, tf.errors.UnimplementedError | tf.errors.NotFoundError)
        if is_missing or any(words in str(error) for words in _NO_KERNEL):
            raise NoKernelError(_reason(error, arrays.values())) from None
        results = None
    return Recording(
        name, case.graph, arrays, case.fetches, results, case.tolerance, case.static_shapes
    )


def _reason(error, arrays):
    lines = [line.strip() for line in str(error).splitlines()]
    telling = [
        line for line in lines if line and not line.startswith(("Graph exec", "Detected", "Node:"))
    ]
    types = ", ".join(dict.fromkeys(array.dtype.name for array in arrays))
    return f"({types}) {telling[0][:100]}"


def _run(case):
    config = tf1.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = tf1.OptimizerOptions.L0
    with tf.Graph().as_default(), tf1.Session(config=config) as session:
        tf.import_graph_def(tf1.GraphDef.FromString(case.graph), name="")
        feeds = {
            f"{key}:0": t.array().astype(tf.as_dtype(t.dtype.enum).as_numpy_dtype)
            for key, t in case.feeds.items()
        }
        results = session.run(case.fetches or ["out"], feeds)
        return results if case.fetches else []


def _plain(result):
    result = result.numpy() if tf.is_tensor(result) else result
    array = np.array(result, object) if isinstance(result, bytes) else np.asarray(result)
    return array.view(array.dtype[0]) if array.dtype.names else array


def family_names():
    paths = Path(__file__).with_name("cases").glob("*/[!_]*.py")
    return sorted(f"{path.parent.name}/{path.stem}" for path in paths)


def family_module(family):
    return importlib.import_module(f"cases.{family.replace('/', '.')}")


def recordings_of(family, seeds):
    """Each case that TensorFlow cannot run is left out, and named on standard error."""
    module = family_module(family)
    for seed in seeds:
        draw = Draw([seed, zlib.crc32(Path(family).name.encode())])
        for index, case in enumerate(module.cases(draw)):
            name = f"{case.name}-{seed}.{index}"
            try:
                yield record(case, name)
            except NoKernelError as error:
                print(f"{family}: TensorFlow cannot run {name}: {error}", file=sys.stderr)
