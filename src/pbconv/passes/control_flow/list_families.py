"""Which lists can be tensors.

A *family* is all the versions of a list, through every change, call, branch and loop. It becomes a
tensor as a whole or not at all. A *site* is a function as one node calls it, since a function that
is shared may be given other shapes elsewhere.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

from pbconv.base import dtypes, limits, shapes
from pbconv.base.dtypes import DType
from pbconv.base.shapes import Shape
from pbconv.graph import Function, Node, Ref
from pbconv.graph.fresh_names import Names
from pbconv.infer.calls import CASES, IFS, WHILES, branches
from pbconv.infer.forward import Inference, Inferred
from pbconv.kernel.facts import Fact
from pbconv.ops.state.list_facts import declared_by, elements_of, narrowed, trailing
from pbconv.schema.functions import CALLS, Functions, Instance

COPIES = frozenset({"Identity", "IdentityN", "StopGradient"})
CALLERS = IFS | CASES | WHILES | CALLS
_CREATORS = {
    "EmptyTensorList": None,
    "TensorListReserve": None,
    "TensorListFromTensor": 0,
    "TensorListSplit": 0,
    "TensorListScatter": 0,
    "TensorListScatterV2": 0,
}
_BLANK = ("EmptyTensorList", "TensorListReserve")
_CHANGERS = {
    "TensorListSetItem": 2,
    "TensorListPushBack": 1,
    "TensorListScatterIntoExistingList": 1,
    "TensorListResize": None,
}
WRITERS = _CREATORS | _CHANGERS
"""Ops that give only a list, with the place of the input that they put in it."""
_STACKERS = frozenset({"TensorListStack", "TensorListGather"})
_READERS = _STACKERS | {
    "TensorListGetItem",
    "TensorListPopBack",
    "TensorListLength",
    "TensorListElementShape",
    "TensorListConcat",
    "TensorListConcatV2",
}


@dataclass(eq=False)
class Family:
    dtype: DType | None = None
    element: Shape = None
    """What holds of the shape of every item."""
    is_read: bool = False
    stays: bool = False
    """Whether it must remain a list."""
    uses: list[tuple[Site, Node]] = field(default_factory=list)
    holds: list[Family] = field(default_factory=list)
    """The lists that are its items."""
    _joined_to: Family | None = None

    def whole(self) -> Family:
        root = self
        while root._joined_to:
            root = root._joined_to
        family = self
        while family._joined_to:
            family._joined_to, family = root, family._joined_to
        return root

    def join(self, other: Family) -> None:
        if (root := self.whole()) is not (other := other.whole()):
            other._joined_to = root


@dataclass(eq=False)
class Site:
    function: Function
    inferred: Inferred
    callees: dict[str, list[Site]] = field(default_factory=dict)
    """By node: a While's cond and body, or the branches in the order of their index."""
    _families: dict[Ref, Family] = field(default_factory=dict)

    def family(self, ref: Ref) -> Family | None:
        """None for a tensor that is no variant."""
        types = self.function.body.nodes[ref.node].dtypes or ()
        if ref.port >= len(types) or types[ref.port] is not dtypes.VARIANT:
            return None
        return self._families.setdefault(ref, Family()).whole()

    def families(self, refs: Sequence[Ref]) -> list[Family]:
        return [family for family in map(self.family, refs) if family]

    def everywhere(self) -> Iterator[Site]:
        yield self
        for sites in self.callees.values():
            for site in sites:
                yield from site.everywhere()


def outputs_of(node: Node) -> list[Ref]:
    return [Ref(node.name, port) for port in range(len(node.dtypes or ()))]


def find_families(function: Function, args: Sequence[Fact], functions: Functions) -> Site:
    root = _Tracer(functions).site(function, args, ())
    for family in root.families([*map(Ref, function.args), *function.results]):
        family.stays = True
    for site in root.everywhere():
        for node in site.function.body.nodes.values():
            _record(site, node)
    found = {family.whole() for site in root.everywhere() for family in site._families.values()}
    for family in found:
        if family.is_read and not family.stays:
            family.stays = not _has_one_shape(family)
    pending = [family for family in found if family.stays]
    while pending:
        for item in pending.pop().holds:
            if not item.stays:
                item.stays = True
                pending.append(item)
    return root


class _Tracer:
    """Joins the lists that flow into one another."""

    def __init__(self, functions: Functions) -> None:
        self._functions = functions
        self._inference = Inference(functions)
        self._nodes_left = limits.current().inlined_nodes // 10

    def site(self, function: Function, args: Sequence[Fact], callers: tuple[Instance, ...]) -> Site:
        function = _with_own_new_lists(function)
        site = Site(function, self._inference.graph(function.body, dict(zip(function.args, args))))
        for node in function.body.nodes.values():
            outputs = outputs_of(node)
            if node.op in COPIES:
                _join(site, node.inputs, site, outputs)
            elif node.op in _CHANGERS or node.op == "TensorListPopBack":
                _join(site, node.inputs[:1], site, outputs)
            elif node.op in CALLERS and node.name not in site.inferred.problems:
                self._follow_call(site, node, callers)
        return site

    def _follow_call(self, site: Site, node: Node, callers: tuple[Instance, ...]) -> None:
        outputs = outputs_of(node)
        if node.op in WHILES:
            refs, passed = [node.attrs["cond"], node.attrs["body"]], outputs
            _join(site, node.inputs, site, outputs)
        elif node.op in CALLS:
            refs, passed = [node.attrs["f"]], list(node.inputs)
        else:
            refs, passed = list(branches(node)), list(node.inputs[1:])
        instances = list(map(self._functions.instance, refs))
        self._nodes_left -= sum(len(found.function.body.nodes) for found in instances)
        if self._nodes_left < 0 or len(callers) >= limits.current().call_depth:
            return
        if any(found.broken or found in callers for found in instances):
            return
        facts = [site.inferred[ref] for ref in passed]
        callees = [self.site(found.function, facts, (*callers, found)) for found in instances]
        site.callees[node.name] = callees
        for callee in callees:
            _join(site, passed, callee, list(map(Ref, callee.function.args)))
        for callee in callees[1:] if node.op in WHILES else callees:
            _join(site, outputs, callee, callee.function.results)


def _with_own_new_lists(function: Function) -> Function:
    """Lists that have nothing to do with each other may start from one blank list: copy that."""
    old = function.body.nodes
    blank = {name for name, node in old.items() if node.op in _BLANK}
    names, used = Names(old), set()
    nodes = {}
    for name, node in old.items():
        inputs = list(node.inputs)
        for index, ref in enumerate(inputs):
            if ref.node in used:
                copy = old[ref.node].replace(name=names.new(ref.node))
                nodes[copy.name], inputs[index] = copy, Ref(copy.name)
            elif ref.node in blank:
                used.add(ref.node)
        nodes[name] = node.replace(inputs=tuple(inputs))
    if len(nodes) == len(old):
        return function
    return replace(function, body=function.body.with_nodes(nodes))


def _join(site: Site, refs: Sequence[Ref], other: Site, other_refs: Sequence[Ref]) -> None:
    for first, second in zip(map(site.family, refs), map(other.family, other_refs)):
        if first and second:
            first.join(second)


def list_of(site: Site, node: Node) -> Family | None:
    """The family that `node` makes, changes or reads."""
    if node.op in WRITERS:
        return site.family(Ref(node.name))
    return site.family(node.inputs[0]) if node.op in _READERS else None


def _record(site: Site, node: Node) -> None:
    if node.op in COPIES or node.op == "_Arg" or node.name in site.callees:
        return
    family = list_of(site, node)
    if family is None or node.name in site.inferred.problems:
        for touched in site.families([*node.inputs, *outputs_of(node)]):
            touched.stays = True
        return
    family.uses.append((site, node))
    if node.op in _READERS:
        family.is_read = True
        items = outputs_of(node)[1:] if node.op == "TensorListPopBack" else outputs_of(node)
        for item in site.families(items):
            item.stays = True
    elif (place := WRITERS[node.op]) is not None:
        family.holds += site.families([node.inputs[place]])


def _has_one_shape(family: Family) -> bool:
    """Whether the items are all alike, as far as anything reads them. Sets what they are like."""
    types = {node.attrs.get("element_dtype") for _, node in family.uses} - {None}
    family.dtype = types.pop() if len(types) == 1 else None
    if family.dtype is None or family.dtype.kind in ("handle", "quantized"):
        return False
    written: list[Shape] = []
    declared: list[Shape] = []
    asked: Shape = None
    is_stacked, is_changed = False, False
    for site, node in family.uses:
        if not _is_expressible(site, node):
            return False
        if node.op in WRITERS:
            own = elements_of(site.inferred[Ref(node.name)]).declared
            if node.op in _CREATORS:
                declared.append(own)
            if WRITERS[node.op] is not None:
                written.append(narrowed(_item_shape(site, node), own))
                is_changed |= node.op in _CHANGERS and not is_first_filling(site, node)
        elif node.op in _STACKERS or node.op == "TensorListGetItem":
            is_stacked |= node.op in _STACKERS
            if node.op in _STACKERS:
                asked = narrowed(asked, declared_by(site.inferred[node.inputs[-1]])[0])
    item = reduce(shapes.either, written) if written else None
    # Stacking fails unless the items have one shape, so their dynamic shapes are equal too.
    if is_changed and not is_stacked and not shapes.is_static(item):
        return False
    options = [narrowed(shape, item) for shape in declared] + ([item] if written else [])
    if not options:
        return False
    family.element = narrowed(reduce(shapes.either, options), asked)
    fits = all(shapes.compatible(family.element, shape) for shape in written)
    return family.element is not None and fits


def is_first_filling(site: Site, node: Node) -> bool:
    source = site.function.body.nodes[node.inputs[0].node]
    return node.op == "TensorListScatterIntoExistingList" and source.op == "TensorListReserve"


def _item_shape(site: Site, node: Node) -> Shape:
    shape = site.inferred[node.inputs[WRITERS[node.op] or 0]].shape
    if node.op in ("TensorListSetItem", "TensorListPushBack"):
        return shape
    if node.op == "TensorListSplit" and shape:
        lengths = site.inferred[node.inputs[2]].value
        assert lengths is not None
        return (lengths.item(0), *shape[1:])
    return trailing(shape)


def _is_expressible(site: Site, node: Node) -> bool:
    facts = [site.inferred[ref] for ref in node.inputs]
    if node.op == "TensorListSplit":
        lengths = facts[2].value
        return lengths is not None and len(set(lengths.ravel().tolist())) == 1
    if node.op == "TensorListElementShape":
        return site.inferred[Ref(node.name)].constant is not None
    if node.op in ("TensorListConcat", "TensorListConcatV2", "TensorListConcatLists"):
        # An item that is not set may have a length of its own.
        elements = elements_of(facts[0])
        has_own_lengths = len(facts) == 3 and shapes.size(facts[2].shape) != 0
        is_told = bool(elements.written) and shapes.is_static(elements.written[0])
        is_ranked = elements.shape is None or len(elements.shape) > 1
        return is_ranked and (not elements.has_gaps or (is_told and not has_own_lengths))
    return True
