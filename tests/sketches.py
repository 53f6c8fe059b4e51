"""Small graphs with functions and control flow, written in a few lines."""

import numpy as np

import pbconv
from pbconv.base import dtypes
from pbconv.formats.attr_values import encode_attr
from pbconv.formats.graphdef import encode_function, encode_graph
from pbconv.graph import Function, Graph, Node, Ref, ShapeAttr, Tensor
from pbconv.schema.functions import normalize_function

INT, FLOAT, BOOL, VARIANT = dtypes.INT32, dtypes.FLOAT32, dtypes.BOOL, dtypes.VARIANT


class Sketch:
    """Nodes are named by strings. The normalizer fills in the attrs that inputs imply."""

    def __init__(self):
        self.nodes = {}
        self.args = []

    def add(self, op, *inputs, name=None, after=(), **attrs):
        name = name or f"{op}{len(self.nodes)}"
        refs = [item if isinstance(item, str) else self.const(item) for item in inputs]
        self.nodes[name] = Node(name, op, tuple(map(Ref.parse, refs)), attrs, tuple(after))
        return name

    def const(self, value, after=()):
        array = np.asarray(value)
        array = array.astype({"i": np.int32, "f": np.float32}.get(array.dtype.kind, array.dtype))
        tensor = Tensor(array)
        name = f"constant{len(self.nodes)}"
        return self.add("Const", name=name, after=after, value=tensor, dtype=tensor.dtype)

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

    def wire(self, *functions):
        proto = encode_graph(Graph(self.nodes, producer=2000))
        for function in functions:
            proto.library.function.append(encode_function(normalize_function(function).function))
            for name, default in function.parameters.items():
                attr = proto.library.function[-1].signature.attr.add(name=name)
                encode_attr(default, attr.default_value)
        return proto.SerializeToString()

    def load(self, *functions, **options):
        return pbconv.load(self.wire(*functions), **options)
