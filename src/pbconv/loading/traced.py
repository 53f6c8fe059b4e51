"""The functions that a TF2 SavedModel's objects have traced, offered as signatures."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, repeat

from pbconv.base import dtypes
from pbconv.base.dtypes import DType
from pbconv.base.errors import PbconvError, printable
from pbconv.base.shapes import Shape
from pbconv.formats.document import Endpoints
from pbconv.formats.tensors import decode_shape
from pbconv.graph import ShapeAttr
from pbconv.graph.order import unused_name
from pbconv.loading.objects import Objects
from pbconv.proto.object_graph_pb2 import FunctionSpec, SavedConcreteFunction
from pbconv.proto.structure_pb2 import StructuredValue, TensorSpecProto

# What TensorFlow and Keras save for their own use.
_INTERNAL = ("signatures", "keras_api", "_create_resource", "_initialize", "_destroy_resource")
_KERAS_OWN = ("call_and_return_all_conditional_losses", "call_and_return_conditional_losses")
_LONGEST_PATH = 1000
_PLAIN_VALUES = ("float64_value", "int64_value", "string_value", "bool_value")


@dataclass(frozen=True)
class Trace:
    """One function, for one kind of arguments."""

    function: str
    inputs: dict[str, tuple[DType, Shape]]
    outputs: list[str]
    arguments: dict[str, object]
    """The Python values that it was traced with."""
    is_of_root: bool


def traces_by_name(objects: Objects) -> dict[str, Trace]:
    """A function goes by its path in Python, and each of several traces by a number after that."""
    found = {}
    for path, number in _paths(objects):
        saved = objects.at(number)
        is_bare = saved.HasField("bare_concrete_function")
        spec = (saved.bare_concrete_function if is_bare else saved.function).function_spec
        traces = [_trace(objects, name, spec, "." not in path) for name in objects.traces(number)]
        if usual := _usual(traces):
            found[path] = usual
        for index, trace in enumerate(traces):
            if trace is not usual:
                found[f"{path}.trace_{index}"] = trace
    return found


def add_signature(objects: Objects, name: str, trace: Trace) -> Endpoints:
    """Add a call of the function, and a placeholder for each of its inputs."""
    scope = name.strip("_")
    inputs = {
        key: objects.add(f"{scope}_{key}", "Placeholder", dtype=dtype, shape=ShapeAttr(shape))
        for key, (dtype, shape) in trace.inputs.items()
    }
    try:
        call = objects.add_call(scope, trace.function, list(inputs.values()))
    except PbconvError as error:
        raise type(error)(printable(f"cannot use function {name}: {error}")) from None
    outputs = {key: f"{call}:{port}" for port, key in enumerate(trace.outputs)}
    return {key: f"{ref.node}:0" for key, ref in inputs.items()}, outputs


def _paths(objects: Objects) -> Iterator[tuple[str, int]]:
    """Each function with its shortest path, the nearest first."""
    seen, pending = {0}, [("", 0)]
    for prefix, number in pending:
        for child in objects.at(number).children:
            if child.node_id in seen or child.local_name in (*_INTERNAL, *_KERAS_OWN):
                continue
            seen.add(child.node_id)
            path = prefix + child.local_name
            if objects.kind(child.node_id) in ("function", "bare_concrete_function"):
                yield path, child.node_id
            elif len(path) < _LONGEST_PATH:
                pending.append((f"{path}.", child.node_id))


def _usual(traces: list[Trace]) -> Trace | None:
    """The only trace for inference. Keras makes it twice, with two names for the input."""
    if len(traces) > 1:
        traces = [trace for trace in traces if not trace.arguments.get("training")]
    kinds = [(list(trace.inputs.values()), trace.arguments) for trace in traces]
    return traces[0] if traces and all(kind == kinds[0] for kind in kinds) else None


def _trace(objects: Objects, name: str, spec: FunctionSpec, is_of_root: bool) -> Trace:
    function, saved = objects.graph.functions[name], objects.saved.concrete_functions[name]
    args = function.args[: max(len(function.args) - len(saved.bound_inputs), 0)]
    specs = list(islice(_tensor_specs(saved.canonicalized_input_signature), len(args) + 1))
    inputs: dict[str, tuple[DType, Shape]] = {}
    for index, arg in enumerate(args):
        dtype = function.body.nodes[arg].attrs.get("T")
        dtype = dtype if isinstance(dtype, DType) else dtypes.from_enum(0)
        found = specs[index] if len(specs) == len(args) else None
        key, shape = (found.name or arg, decode_shape(found.shape)) if found else (arg, None)
        inputs[unused_name(key, inputs)] = dtype, shape
    outputs = _output_keys(saved.output_signature, len(function.results))
    return Trace(name, inputs, outputs, _python_arguments(saved, spec), is_of_root)


def _members(value: StructuredValue) -> list[tuple[str, StructuredValue]]:
    """Those of a dict or a named tuple, in the order in which TensorFlow flattens them."""
    fields = value.dict_value.fields
    pairs = [(pair.key, pair.value) for pair in value.named_tuple_value.values]
    return pairs + [(key, fields[key]) for key in sorted(fields)]


def _items(value: StructuredValue) -> list[StructuredValue]:
    return [*value.list_value.values, *value.tuple_value.values]


def _tensor_specs(value: StructuredValue) -> Iterator[TensorSpecProto | None]:
    """None stands for each of the tensors that a ragged or sparse one is made of."""
    if value.HasField("tensor_spec_value"):
        yield value.tensor_spec_value
    yield from repeat(None, value.type_spec_value.num_flat_components)
    for child in _items(value) + [member for _, member in _members(value)]:
        yield from _tensor_specs(child)


def _output_keys(returned: StructuredValue, count: int) -> list[str]:
    """As TensorFlow names them when it makes a signature of the function."""
    members = [pair for pair in _members(returned) if not pair[1].HasField("none_value")]
    keys = [key for key, value in members if value.HasField("tensor_spec_value")]
    if len(set(keys)) == len(members) == count:
        return keys
    return [f"output_{index}" for index in range(count)]


def _python_arguments(saved: SavedConcreteFunction, spec: FunctionSpec) -> dict[str, object]:
    given = _items(saved.canonicalized_input_signature)
    if len(given) != 2:
        return {}
    declared = dict(_members(spec.fullargspec)).get("args", StructuredValue())
    names = [name.string_value for name in _items(declared)][1 if spec.is_method else 0 :]
    positional = _items(given[0])
    names += [f"argument {index}" for index in range(len(names), len(positional))]
    arguments = {}
    for name, value in [*zip(names, positional), *_members(given[1])]:
        if (kind := value.WhichOneof("kind")) in _PLAIN_VALUES:
            arguments[name] = getattr(value, kind)
    return arguments
