"""TensorFlow's recorded cases, as graphs whose inputs have declared shapes."""

from functools import cache

import recordings

from pbconv.base import dtypes
from pbconv.formats.graphdef import decode_graph
from pbconv.formats.tensors import encode_shape, encode_tensor
from pbconv.graph import Function, Ref, Tensor
from pbconv.proto.graph_pb2 import GraphDef
from pbconv.schema.functions import normalize_function


@cache
def _all_cases():
    loaded = [case for family in recordings.families() for case in recordings.load(family)]
    return [(case, case.ops()) for case in loaded if case.results]


def cases_with(op=None, alone=False):
    """Those that TensorFlow runs, the smallest graphs first."""
    found = [(case, ops) for case, ops in _all_cases() if op is None or op in ops]
    most = 2 if alone else float("inf")
    found.sort(key=lambda pair: len(pair[1]))
    return [case for case, ops in found if len(ops) <= most]


def declared(recording, fed="floats", is_open=False):
    """The GraphDef and its feeds. The inputs that are not fed become constants.

    fed: "all"; "leading" for all but the last; "floats" for the float tensors, or else the largest.
    is_open: whether the first dimension of each fed input is dynamic.
    """
    graph, values = GraphDef.FromString(recording.graph), recording.feeds
    names = list(values)[:-1] if fed == "leading" else list(values)
    if fed == "floats":
        kinds = {name: dtypes.from_numpy(x.dtype).kind for name, x in values.items() if x.ndim}
        names = [name for name, kind in kinds.items() if kind in ("float", "complex")]
        names = names or sorted(values, key=lambda name: -values[name].size)[:1]
    for node in graph.node:
        if node.name not in values:
            continue
        node.attr.pop("shape", None)
        value = values[node.name]
        if node.name in names:
            dims = [None if is_open and not axis else n for axis, n in enumerate(value.shape)]
            encode_shape(dims, node.attr["shape"].shape)
        else:
            node.op = "Const"
            tensor = Tensor(value, dtypes.from_enum(node.attr["dtype"].type))
            encode_tensor(tensor, node.attr["value"].tensor)
    return graph, {name: values[name] for name in names}


def as_function(recording, fed="floats", is_open=False):
    graph, feeds = declared(recording, fed, is_open)
    results = list(map(Ref.parse, recording.fetches))
    return normalize_function(Function.of(decode_graph(graph), results)).function, feeds
