"""The way in which tests build graphs, with functions and control flow, in a few lines."""

import numpy as np

import pbconv
from pbconv.base import dtypes
from pbconv.formats.attr_values import encode_attr
from pbconv.formats.graphdef import encode_function, encode_graph
from pbconv.formats.tensors import StoredTensor, encode_shape
from pbconv.graph import FuncRef, Function, Graph, Node, Ref, ShapeAttr, Tensor
from pbconv.proto.tensor_pb2 import TensorProto
from pbconv.schema.functions import normalize_function

INT, FLOAT, BOOL, VARIANT = dtypes.INT32, dtypes.FLOAT32, dtypes.BOOL, dtypes.VARIANT
STRING = dtypes.STRING


class Sketch:
    """Nodes are named by strings. The normalizer fills in the attrs that inputs imply."""

    def __init__(self):
        self.nodes = {}
        self.args = []

    def add(self, op, *inputs, name=None, after=(), device="", **attrs):
        """An input is a tensor's name, or the value of a constant."""
        name = name or f"{op}{len(self.nodes)}"
        refs = [item if isinstance(item, str) else self.const(item) for item in inputs]
        self.nodes[name] = Node(name, op, tuple(map(Ref.parse, refs)), attrs, tuple(after), device)
        return name

    def const(self, value, after=(), name=None):
        array = np.asarray(value)
        array = array.astype({"i": np.int32, "f": np.float32}.get(array.dtype.kind, array.dtype))
        tensor = Tensor(array)
        name = name or f"constant{len(self.nodes)}"
        return self.add("Const", name=name, after=after, value=tensor, dtype=tensor.dtype)

    def stored(self, name, shape=(), dtype=FLOAT, **fields):
        """A constant that is spelt with these fields of a TensorProto, right or wrong."""
        proto = TensorProto(dtype=dtype.enum, **fields)
        encode_shape(shape, proto.tensor_shape)
        return self.add("Const", name=name, value=StoredTensor(proto), dtype=dtype)

    def feed(self, name, dtype, shape=()):
        return self.add("Placeholder", name=name, dtype=dtype, shape=ShapeAttr(shape))

    def arg(self, dtype):
        index = len(self.args)
        self.args.append(self.add("_Arg", name=f"arg{index}", T=dtype, index=index))
        return self.args[-1]

    def function(self, name, results, types, **parameters):
        return Function(
            name,
            Graph(self.nodes),
            tuple(self.args),
            tuple(map(Ref.parse, results)),
            tuple(f"result{index}" for index in range(len(results))),
            tuple(types),
            parameters=parameters,
        )

    def call(self, callee, x, name=None):
        """Of a function from one float tensor to another."""
        types = {"Tin": (FLOAT,), "Tout": (FLOAT,)}
        return self.add("PartitionedCall", x, name=name, f=FuncRef(callee), **types)

    def choose(self, condition, x, then, otherwise, name=None):
        """Between two functions from one float tensor to another."""
        types = {"Tcond": BOOL, "Tin": (FLOAT,), "Tout": (FLOAT,)}
        branches = {"then_branch": FuncRef(then), "else_branch": FuncRef(otherwise)}
        return self.add("StatelessIf", condition, x, name=name, **types, **branches)

    def tf1_loop(self, frame, initial, invariants, cond, body):
        """`cond` and `body` take the variables and then the invariants. Gives the Exits."""
        fixed = [self.add("Enter", x, frame_name=frame, is_constant=True) for x in invariants]
        entered = [self.add("Enter", x, frame_name=frame) for x in initial]
        merges = [self.add("Merge", x, f"{x}/next") for x in entered]
        going = self.add("LoopCond", cond(*merges, *fixed))
        switches = [self.add("Switch", merge, going) for merge in merges]
        values = body(*[self.add("Identity", f"{switch}:1") for switch in switches], *fixed)
        for x, value in zip(entered, values):
            self.add("NextIteration", value, name=f"{x}/next")
        return [self.add("Exit", switch) for switch in switches]

    def proto(self, *functions, producer=2000):
        proto = encode_graph(Graph(self.nodes, producer=producer))
        for function in functions:
            proto.library.function.append(encode_function(normalize_function(function).function))
            for name, default in function.parameters.items():
                attr = proto.library.function[-1].signature.attr.add(name=name)
                encode_attr(default, attr.default_value)
        return proto

    def wire(self, *functions, producer=2000):
        return self.proto(*functions, producer=producer).SerializeToString()

    def write(self, path, *functions):
        """To a file, as text or binary by its suffix, or to graph.pb in a folder."""
        path = path / "graph.pb" if path.is_dir() else path
        pbconv.write_graph(self.proto(*functions), path)
        return path

    def load(self, *functions, **options):
        return pbconv.load(self.wire(*functions), **options)


def float_function(name, build=lambda body, x: x):
    """From one float tensor to another. `build` takes the body's sketch and its argument."""
    body = Sketch()
    return body.function(name, [build(body, body.arg(FLOAT))], [FLOAT])
