"""What a graph does with an input's values, which says what values it accepts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from functools import cached_property
from typing import NamedTuple

from pbconv.base import dtypes
from pbconv.base.errors import PbconvError
from pbconv.graph import Node, Ref
from pbconv.infer.bodies import InferredFunction, called, infer_bodies
from pbconv.infer.calls import WHILES
from pbconv.kernel import registry
from pbconv.kernel.facts import Fact
from pbconv.schema import opdefs
from pbconv.schema.functions import Functions, Instance

LOOKUPS = ("LookupTableFind", "LookupTableFindV2")
STRING_SPLITS = ("StringSplit", "StringSplitV2")
# Besides those with the trait `moves`, the ops that hand values on, and from which input.
_HANDING_ON = {
    **dict.fromkeys(("Identity", "PlaceholderWithDefault", "StopGradient", "Cast"), 0),
    **dict.fromkeys(("Enter", "Switch", "Exit", "NextIteration"), 0),
    **dict.fromkeys(("Pad", "PadV2", "ReverseSequence", "Unique", "RaggedTensorToSparse"), 0),
    **dict.fromkeys(("StringLower", "StringStrip", "StaticRegexReplace", *STRING_SPLITS), 0),
    **dict.fromkeys(("SparseFillEmptyRows", "RaggedTensorToTensor"), 1),
    "SparseToDense": 2,
}
_CHOOSING = ("Merge", "Select", "SelectV2")
_CONTAINER_FAMILIES = ("pbconv.ops.state.tensor_arrays", "pbconv.ops.state.tensor_lists")
_MOST_TENSORS = 2000


class Content(str, Enum):
    """What each string of a tensor holds. The values are the words that `inspect` shows."""

    EXAMPLE = "an Example"
    WAV = "a WAV file"
    IMAGE = "an image file"
    BASE64 = "base64"
    RAW = "raw bytes"
    NUMBER = "a number"
    KEY = "a key of a table"

    __str__ = str.__str__


_DECODERS = {
    Content.EXAMPLE: ("ParseExample", "ParseExampleV2", "ParseSingleExample"),
    Content.WAV: ("DecodeWav",),
    Content.IMAGE: (
        *("DecodeImage", "DecodeJpeg", "DecodeAndCropJpeg", "DecodePng"),
        *("DecodeGif", "DecodeBmp", "DecodeWebP"),
    ),
    Content.BASE64: ("DecodeBase64",),
    Content.RAW: ("DecodeRaw",),
    Content.NUMBER: ("StringToNumber",),
    Content.KEY: LOOKUPS,
}


class Place(NamedTuple):
    """A tensor of the main function, or of one that it calls."""

    instance: Instance
    ref: Ref


class Use(NamedTuple):
    instance: Instance
    node: Node
    position: int

    def input(self, position: int) -> Place:
        return Place(self.instance, self.node.inputs[position])

    def output(self, port: int = 0) -> Place:
        return Place(self.instance, Ref(self.node.name, port))


class Consumers:
    def __init__(self, main: Instance, functions: Functions) -> None:
        self.main = main
        self.functions = functions
        self._users: dict[Instance, Mapping[Ref, list[Use]]] = {}

    def uses(self, place: Place) -> list[Use]:
        """The nodes that meet a tensor's values, wherever those are moved to, nearest first."""
        found, seen, queue = [], {place}, [place]
        for current in queue:  # It grows.
            for use in self.direct_uses(current):
                found.append(use)
                for onward in self._onward(use):
                    if onward not in seen and len(seen) < _MOST_TENSORS:
                        seen.add(onward)
                        queue.append(onward)
        return found

    def direct_uses(self, place: Place) -> list[Use]:
        instance = place.instance
        if instance not in self._users:
            users = self._users[instance] = defaultdict(list)
            for node in instance.function.body.nodes.values():
                if node.name not in instance.broken:
                    for position, ref in enumerate(node.inputs):
                        users[ref].append(Use(instance, node, position))
        return self._users[instance].get(place.ref, [])

    def content(self, place: Place) -> tuple[Content, Use] | None:
        """What each of a tensor's strings must be, and the node that needs it."""
        uses = self.uses(place)
        for content, ops in _DECODERS.items():
            for use in uses:
                if use.node.op in ops and use.position == (1 if content is Content.KEY else 0):
                    return content, use
        return None

    def fact(self, place: Place) -> Fact:
        body = self._bodies.get(place.instance)
        return body.inferred[place.ref] if body else Fact()

    def source(self, place: Place) -> Place:
        """Where a handle comes from, through copies and calls."""
        for _ in range(_MOST_TENSORS):
            function = place.instance.function
            node = function.body.nodes[place.ref.node]
            if node.op in ("Identity", "RefIdentity", "IdentityN", "Enter"):
                place = Place(place.instance, node.inputs[place.ref.port])
            elif node.name in function.args and (call := self._callers.get(place.instance)):
                place = call.input(function.args.index(node.name) - len(function.args))
            else:
                break
        return place

    @cached_property
    def _bodies(self) -> Mapping[Instance, InferredFunction]:
        return infer_bodies(self.main, self.functions)

    @cached_property
    def _callers(self) -> Mapping[Instance, Use]:
        return {
            callee: Use(instance, node, 0)
            for instance in self._bodies
            for node in instance.function.body.nodes.values()
            if node.name not in instance.broken
            for callee in self._callees(node)
            if len(callee.function.args) <= len(node.inputs)
        }

    def _callees(self, node: Node) -> list[Instance]:
        try:
            return [self.functions.instance(ref) for ref in called(node, self.functions)]
        except PbconvError:
            return []

    def _onward(self, use: Use) -> Iterator[Place]:
        node = use.node
        for callee in self._callees(node):
            # A condition, an index or a loop's bounds come before the arguments.
            args = callee.function.args
            if (index := use.position - len(node.inputs) + len(args)) >= 0:
                yield Place(callee, Ref(args[index]))
        if node.op in WHILES or node.op == "IdentityN":
            yield use.output(use.position)
            return
        op = registry.find(node.op)
        is_container = op is not None and op.module in _CONTAINER_FAMILIES
        if not (is_container or _hands_on(node, use.position, op.moves if op else ())):
            return
        source = use.instance.function.body.nodes[node.inputs[use.position].node]
        given = source.dtypes and source.dtypes[node.inputs[use.position].port]
        changes_type = node.op == "Cast" or is_container
        for port, dtype in enumerate(node.dtypes or ()):
            if dtype is given or (changes_type and dtype is not dtypes.BOOL):
                yield use.output(port)


def _hands_on(node: Node, position: int, moves: Sequence[int]) -> bool:
    if not moves:
        return node.op in _CHOOSING or _HANDING_ON.get(node.op) == position
    parameters = opdefs.get(node.op).inputs
    return parameters.index(opdefs.spread(parameters, node.attrs)[position]) in moves
