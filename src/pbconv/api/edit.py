"""`edit`: a frozen graph with other names, sizes or weights, or with another graph after it."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Literal

from pbconv.analysis.names import Names
from pbconv.api.chaining import chained
from pbconv.api.freeze import node_name
from pbconv.api.rewriting import Rewritten, check_frozen, finished
from pbconv.base.errors import PbconvError, printable
from pbconv.base.limits import Limits, applied
from pbconv.graph import Function, Node, Ref
from pbconv.loading.opening import Opened, open_model
from pbconv.model.input_shapes import with_input_shapes
from pbconv.model.parts import Part, checked_shape, listed, part_of
from pbconv.passes.editing.sizes import SizeUpdater
from pbconv.passes.editing.weights import KINDS, shrink_weights
from pbconv.rewrite.editor import as_identity
from pbconv.schema.functions import Functions, Instance
from pbconv.verify.rebatching import Rebatched, rebatch
from pbconv.verify.resizing import Resized
from pbconv.verify.verifier import Disagreement, Unfaithful


def edit(
    source: Any,
    *,
    rename: Mapping[str, str] | None = None,
    batch: int | Literal["?"] | None = None,
    input_shapes: Mapping[str, Sequence[int | str | None]] | None = None,
    weights: str | None = None,
    then: Any = None,
    connect: Mapping[str, str] | None = None,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    bind: Mapping[str, Any] | None = None,
    feeds: Mapping[str, Any] | None = None,
    limits: Limits | None = None,
) -> Rewritten:
    """Change a frozen graph, and verify the result.

    rename: new names by old ones, of nodes, outputs and scopes.
    batch: a new batch size, or "?" for any.
    input_shapes: shapes for inputs, in place of those that they declare.
    weights: "float16" or "int8". The result's `error` says what that costs.
    then, connect: a graph to run afterwards, and its inputs by the tensors that they are to take.
    inputs, outputs, bind: as for `optimize`. They apply to `source`.
    feeds: inputs to verify with, in place of generated ones.
    """
    _check_arguments(batch, weights, then, connect)
    with applied(limits):
        opened = _frozen(source)
        wanted = listed(outputs) or None
        if connect:
            wanted = _with_connected(opened, wanted, connect)
        cut = partial(part_of, inputs=inputs, outputs=wanted, bind=bind)
        part, resized = cut(opened), None
        if input_shapes:
            sized = {name: checked_shape(name, shape) for name, shape in input_shapes.items()}
            resized = _resized(part, with_input_shapes(opened, sized, may_open=True), cut)
            part = resized.part
        if then is not None:
            part = chained(part, _frozen(then), connect or {})
        rebatched = (
            Rebatched([]) if batch is None else rebatch(part, None if batch == "?" else batch)
        )
        changed = {function.name: function for function in rebatched.functions}
        try:
            if weights:
                if part.reference:  # Or the error that the weights may have would hide any other.
                    finished(part, feeds, changed.values())
                changed |= _shrink(part, weights)
            renamed = _rename(part, rename) if rename else {}
            result = finished(part, feeds, changed.values(), math.inf if weights else None)
        except (Disagreement, Unfaithful) as error:
            if not rebatched.obstacle:
                raise
            cause = printable(f"cannot change the batch size: {rebatched.obstacle}")
            raise PbconvError(f"{cause}; {str(error).splitlines()[0]}") from None
        if rebatched.obstacle:
            doubt = f"only these inputs show that the items are independent: {rebatched.obstacle}"
            result.caveats.append(doubt)
        if resized:
            result.caveats.extend(resized.conclusion())
        is_cut = bool(inputs or outputs or bind) or then is not None
        return dataclasses.replace(result, renamed=renamed, is_cut=is_cut)


def _resized(original: Part, opened: Opened, cut: Callable[..., Part]) -> Resized:
    part = cut(opened)
    updater = SizeUpdater(original.function.body, part.function.body, part.survey.functions).run()
    # A node that reads a tensor at which the graph is cut has another input here than there.
    names = {end.new: Ref.parse(end.old) for end in part.inputs}
    nodes = {
        name: node.replace(inputs=tuple(names.get(ref, ref) for ref in node.inputs))
        for name, node in updater.changed.items()
    }
    if nodes:
        graph = part.survey.opened.graph
        resized = dataclasses.replace(opened, graph=graph.with_nodes(graph.nodes | nodes))
        part = cut(resized, outputs=[end.name for end in part.outputs])
        part.changes["sizes"] = len(updater.updated)
    return Resized(part, original, updater.updated)


def _check_arguments(batch: object, weights: str | None, then: object, connect: object) -> None:
    if batch not in (None, "?") and (type(batch) is not int or batch < 1):
        raise PbconvError(f"batch must be a positive int or '?', not {batch!r}")
    if weights not in (None, *KINDS):
        raise PbconvError(f"weights must be {' or '.join(map(repr, KINDS))}, not {weights!r}")
    if connect and then is None:
        raise PbconvError("--connect needs a second graph; name it with --then")


def _frozen(source: Any) -> Opened:
    opened = source if isinstance(source, Opened) else open_model(source)
    check_frozen(opened)
    return opened


def _with_connected(
    opened: Opened, wanted: list[str] | None, connect: Mapping[str, str]
) -> list[str]:
    """Connecting an inner tensor leaves out the likely outputs, unless they are asked for."""
    names = Names(opened.graph, opened.signature)
    sources = {names.ref(name, is_output=True): name for name in connect}
    likely = {names.ref(name, is_output=True): name for name in wanted or names.outputs}
    if wanted is None and not sources.keys() <= likely.keys():
        likely = {}
    return list((sources | likely).values())


def _shrink(part: Part, kind: str) -> dict[str, Function]:
    """Gives the functions that held weights of their own."""
    functions = Functions(part.function.body.functions)
    called = list(functions.reachable(Instance(part.function, [], set())))[1:]
    part.function, total = shrink_weights(part.function, kind)
    changed = {}
    for instance in called:
        if not instance.function.parameters and not instance.broken:
            function, count = shrink_weights(instance.function, kind)
            total += count
            if count:
                changed[function.name] = function
    if not total:
        raise PbconvError(f"the graph has no float32 weights that would be smaller as {kind}")
    part.changes[f"{kind}_weights"] = total
    return changed


def _rename(part: Part, rename: Mapping[str, str]) -> dict[str, str]:
    """Gives new names by old ones, also of the nodes in a scope that the outputs do not need."""
    nodes = part.function.body.nodes
    unneeded = dict.fromkeys(part.survey.opened.graph.nodes.keys() - nodes.keys(), "")
    names: dict[str, str] = {}
    labels: dict[Ref, str] = {}
    # The longest name wins, so that a node can leave a scope that is renamed.
    for old, new in sorted(rename.items(), key=lambda pair: len(pair[0])):
        ref, scope = Ref.parse(old), f"{old.removesuffix('/')}/"
        prefix = f"{new.removesuffix('/')}/" if new else ""
        found = {n: prefix + n.removeprefix(scope) for n in nodes if n.startswith(scope)}
        unneeded |= {n: prefix + n.removeprefix(scope) for n in unneeded if n.startswith(scope)}
        if not found and ref.node not in nodes:
            ref = _tensor(part, old)
        if ref.node in nodes and (ref.port or _is_one_of_several_outputs(part, ref)):
            labels[ref] = new
        elif ref.node in nodes:
            found[ref.node] = new
        names |= found
    _check_names([*(names.get(name, name) for name in nodes), *labels.values()], nodes)
    part.rename(names)
    for ref, label in labels.items():
        _label(part, Ref(names.get(ref.node, ref.node), ref.port), label)
    part.changes["rename"] = len(names) + len(labels)
    return {old: new for old, new in unneeded.items() if new} | names


def _tensor(part: Part, name: str) -> Ref:
    ref = part.survey.ref(name)
    if ref.node not in part.function.body.nodes:
        raise PbconvError(printable(f"cannot rename {name}: the outputs do not need it"))
    return ref


def _is_one_of_several_outputs(part: Part, ref: Ref) -> bool:
    others = [end.new for end in part.outputs if end.new.node == ref.node]
    return ref in others and len(set(others)) > 1


def _check_names(names: Sequence[str], old: Mapping[str, Node]) -> None:
    seen = set()
    for name in names:
        if name not in old and name != node_name(name):
            message = f"{name!r} cannot name a node: use letters, digits and . _ / > -"
            raise PbconvError(printable(f"{message}, and start with a letter, a digit or a dot"))
        if name in seen:
            raise PbconvError(printable(f"two nodes would be named {name}; rename the other too"))
        seen.add(name)


def _label(part: Part, ref: Ref, name: str) -> None:
    """One of a node's several outputs gets a name only through a node of its own."""
    body = part.function.body
    types = body.nodes[ref.node].dtypes
    if not types or all(end.new != ref for end in part.outputs):
        raise PbconvError(
            printable(f"cannot rename {ref}: it is not an output of the graph; add -o")
        )
    label = as_identity(Node(name, "", dtypes=(types[ref.port],)), [ref])
    part.outputs = [
        dataclasses.replace(end, new=Ref(name)) if end.new == ref else end for end in part.outputs
    ]
    results = [end.new for end in part.outputs]
    part.function = Function.of(body.with_nodes(body.nodes | {name: label}), results)
