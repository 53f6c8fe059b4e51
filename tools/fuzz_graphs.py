"""Damage the attrs, tensors and edges of valid graphs: each gives a result or a PbconvError.

Where a damaged graph still runs, the rewrites must keep its results' shapes and dtypes.
"""

import random
from contextlib import suppress

import numpy as np
import recordings

import pbconv
from pbconv.analysis.survey import Survey
from pbconv.base import limits
from pbconv.exporters.mlir.tf_dialect import to_mlir
from pbconv.formats.tensors import StoredTensor, encode_tensor
from pbconv.graph import Tensor
from pbconv.loading.opening import open_model
from pbconv.proto.graph_pb2 import GraphDef
from pbconv.proto.tensor_pb2 import TensorProto

LIMITS = pbconv.Limits(tensor_bytes=2**22, loop_steps=200, timeout=5)
NUMBERS = (0, 1, -1, 2, 3, -2, 5, 64, 1000, 2**31 - 1, -(2**31), 2**40, 2**63 - 1, -(2**63))
WORDS = (b"", b"SAME", b"VALID", b"EXPLICIT", b"NCHW", b"NHWC", b"\xff", b"a,b->", b"(")
TYPES = (0, 1, 1, 2, 3, 3, 4, 7, 8, 9, 10, 12, 19, 20, 21, 101, 999)


def damage_tensor(tensor, chance):
    match chance.randrange(7):
        case 0:
            tensor.dtype = chance.choice(TYPES)
        case 1:
            tensor.tensor_shape.dim.add(size=chance.choice(NUMBERS))
        case 2 if tensor.tensor_shape.dim:
            chance.choice(tensor.tensor_shape.dim).size = chance.choice(NUMBERS)
        case 3:
            tensor.tensor_content = chance.randbytes(len(tensor.tensor_content) or 4)
        case 4:
            tensor.tensor_content = tensor.tensor_content[: chance.randrange(9)]
        case _:
            tensor.ClearField("tensor_content")
            tensor.int_val[:] = chance.choices(NUMBERS[:11], k=chance.randrange(4))
            tensor.int64_val[:] = chance.choices(NUMBERS, k=chance.randrange(4))
            tensor.float_val[:] = chance.choices((0, 1, -1, np.nan, np.inf), k=chance.randrange(3))


def damage_attr(value, chance):
    kind = value.WhichOneof("value")
    match kind if chance.random() < 0.85 else chance.choice(("i", "s", "list", "shape", "tensor")):
        case "i":
            value.i = chance.choice(NUMBERS)
        case "f":
            value.f = chance.choice((0, -1, np.nan, np.inf, 1e30))
        case "b":
            value.b = not value.b
        case "s":
            value.s = chance.choice(WORDS)
        case "type":
            value.type = chance.choice(TYPES)
        case "shape":
            value.shape.dim.add(size=chance.choice(NUMBERS))
        case "tensor":
            damage_tensor(value.tensor, chance)
        case "list" if value.list.i:
            value.list.i[chance.randrange(len(value.list.i))] = chance.choice(NUMBERS)
        case "list":
            value.list.type[:] = chance.choices(TYPES, k=chance.randrange(3))
        case _:
            value.Clear()


def damage(graph, ops, chance):
    nodes = chance.choice([graph.node, *(f.node_def for f in graph.library.function if f.node_def)])
    node, other = chance.choice(nodes), chance.choice(nodes)
    edge = chance.choice(("{}", "{}", "{}:1", "^{}", "{}:output:0", "{}:-1")).format(other.name)
    place = chance.randrange(len(node.input) + 1)
    match chance.randrange(12):
        case 0:
            node.op = chance.choice(ops)
        case 1 | 2:
            node.input[place : place + 1] = [edge]
        case 3:
            del node.input[place : place + 1]
        case 4 if node.attr:
            del node.attr[chance.choice(sorted(node.attr))]
        case _ if node.attr:
            damage_attr(node.attr[chance.choice(sorted(node.attr))], chance)


def attempt(function, *args, **keywords):
    with suppress(pbconv.PbconvError):
        return function(*args, **keywords)


def exercise(graph, feeds, fetches, chance):
    """Whether the graph ran."""
    wire = graph.SerializeToString()
    results = [
        attempt(lambda on=on: pbconv.load(wire, optimize=on, seed=0).run(feeds, fetches))
        for on in (True, False)
    ]
    attempt(
        chance.choice(
            (
                lambda: pbconv.check(wire),
                lambda: pbconv.optimize(wire, outputs=fetches, layout="NHWC"),
                lambda: to_mlir(open_model(wire)),
                lambda: [Survey(open_model(wire)).needed, pbconv.load(wire).outputs],
            )
        )
    )
    if None in results:
        return False
    for name, plain in results[1].items():
        assert (results[0][name].shape, results[0][name].dtype) == (plain.shape, plain.dtype), name
    return True


def fuzz_graphs(count, seed=0):
    """The number of damaged graphs that still ran."""
    cases = [c for family in recordings.families() for c in recordings.load(family) if c.results]
    ops = sorted({op for case in cases for op in case.ops()})
    ran = 0
    for index in range(seed, seed + count):
        chance = random.Random(index)
        case = chance.choice(cases)
        graph, feeds = recordings.variant(case, chance.choice(("constant", "mixed")), chance)
        for _ in range(chance.randint(1, 3)):
            damage(graph, ops, chance)
        try:
            with limits.applied(LIMITS):
                ran += exercise(
                    GraphDef.FromString(graph.SerializeToString()), feeds, case.fetches, chance
                )
        except Exception as error:
            raise AssertionError(f"crashed with seed {index}, made from {case.name}") from error
    return ran


def fuzz_tensors(count, seed=0):
    """The number of damaged tensors that were still decoded."""
    chance, decoded = random.Random(seed), 0
    for _ in range(count):
        proto = TensorProto()
        dtype = chance.choice(("f4", "i4", "i8", "f2", "c8", "?", "u1"))
        encode_tensor(Tensor(np.ones([2, 3][: chance.randrange(3)], dtype)), proto)
        for _ in range(chance.randint(1, 3)):
            damage_tensor(proto, chance)
        with limits.applied(LIMITS):
            tensor = StoredTensor(proto)
            if (array := attempt(tensor.array)) is not None:
                assert array.shape == tensor.shape, proto
                decoded += 1
    return decoded
