"""The walk over a graph, through its calls, branches and loops."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace

from pbconv.base import dtypes, limits, shapes
from pbconv.base.errors import PbconvError, TimeUpError
from pbconv.graph import FuncRef, Function, Node, Ref
from pbconv.graph.frames import Frame, find_frames
from pbconv.graph.order import (
    EXITS,
    MERGES,
    NEXT_ITERATIONS,
    SWITCHES,
    TF1_CONTROL_FLOW,
    depth_first,
    forward_sources,
    reachable,
)
from pbconv.graph.subgraph import PLACEHOLDERS
from pbconv.infer.calls import CASES, IFS, WHILES, branches, check_call
from pbconv.infer.forward import Inference, Inferred
from pbconv.infer.symbolic import steps
from pbconv.infer.symbolic.site import Scope, Site
from pbconv.infer.symbolic.tensors import NOT_KNOWN, Obstacle, Traced
from pbconv.kernel import registry
from pbconv.kernel.binding import is_pure
from pbconv.kernel.facts import Fact
from pbconv.schema import opdefs
from pbconv.schema.functions import Functions
from pbconv.schema.op_sets import CUDNN_OPS, TABLE_READERS, TABLES, TENSOR_ARRAY_OPS

Outputs = Sequence[Traced | None]
"""None is a tensor that is dead in every run."""
Guards = frozenset[tuple[Ref, int]]
"""The sides of TF1 Switches that a node is on, where the batch decides their predicates."""

_DEEPEST = 40
_MOST_TURNS = 30
_MOST_STEPS = 60_000
_MOST_UNKNOWN_OUTPUTS = 16
_DECIDES = "lets the batch as a whole decide what runs"
# Stateful to TensorFlow, but they change nothing that a result could show.
_HARMLESS = (TABLES | TABLE_READERS).union(
    """Assert Print PrintV2 RefIdentity VarHandleOp Variable VariableV2 IsVariableInitialized
    TensorArrayCloseV2 TensorArrayCloseV3 BoostedTreesEnsembleResourceHandleOp BoostedTreesPredict
    BoostedTreesQuantileStreamResourceHandleOp
    BoostedTreesQuantileStreamResourceGetBucketBoundaries""".split()  # noqa: SIM905
)


class GaveUp(Exception):
    """The graph is broken, or too large or too deeply nested to follow."""


@dataclass
class Activation:
    """One function, for one call of it."""

    function: Function
    scope: Scope
    outputs: dict[str, Outputs] = field(default_factory=dict)
    inferred: Inferred = field(default_factory=Inferred)
    guards: dict[str, Guards] = field(default_factory=dict)

    def __getitem__(self, ref: Ref) -> Traced | None:
        try:
            return self.outputs[ref.node][ref.port]
        except LookupError:
            raise GaveUp from None

    def set(self, name: str, outputs: Outputs) -> None:
        self.outputs[name] = outputs
        self.inferred.facts[name] = tuple([x.fact if x else Fact() for x in outputs])


class _Layout:
    """A function's nodes in an order in which each TF1 loop is one step."""

    def __init__(self, function: Function) -> None:
        self.nodes = nodes = function.body.nodes
        frames = find_frames(nodes)
        self.frame_of = frames.running_in
        self.conditional = frames.conditional
        self.blocks: dict[Frame | None, Sequence[str | Frame]] = {None: list(nodes)}
        if self.frame_of:
            self._order_frames()
        roots = [*(ref.node for ref in function.results), *function.control_results]
        self.unbranched = reachable(roots, self._always_before)
        """The nodes that the results need, whichever way a TF1 conditional goes."""

    def is_loop_merge(self, node: Node) -> bool:
        sources = (self.nodes.get(ref.node) for ref in node.inputs)
        return node.op in MERGES and any(x and x.op in NEXT_ITERATIONS for x in sources)

    def _always_before(self, name: str) -> list[str]:
        node = self.nodes.get(name)
        if node and node.op == "ControlTrigger":
            return []
        return (
            node.sources() if node and (node.op not in MERGES or self.is_loop_merge(node)) else []
        )

    def _order_frames(self) -> None:
        sources: dict[Frame | None, dict[str | Frame, list[str | Frame]]] = defaultdict(dict)
        for name, node in self.nodes.items():
            earlier = [self._steps(source) for source in forward_sources(node, self.nodes)]
            for frame, step in self._steps(name).items():
                before = [other[frame] for other in earlier if other.get(frame, step) != step]
                sources[frame].setdefault(step, []).extend(before)
        for frame, graph in sources.items():
            self.blocks[frame], cycles = depth_first(graph)
            if cycles:
                raise GaveUp

    def _steps(self, name: str) -> dict[Frame | None, str | Frame]:
        """For the function and each loop around the node, the step that the node is part of."""
        frame = self.frame_of.get(name)
        found: dict[Frame | None, str | Frame] = {frame: name}
        while frame:
            if frame.depth > _DEEPEST:
                raise GaveUp
            found[frame.parent] = frame
            frame = frame.parent
        return found


class Walk:
    def __init__(self, functions: Functions) -> None:
        self.effect: Obstacle | None = None
        """A node that may change state, so that one batch could leave a mark on the next."""
        self.problems: set[str] = set()
        """The nodes that plain inference finds must fail."""
        self._functions = functions
        self._inference = Inference(functions)
        self._layouts: dict[Function, _Layout] = {}
        self._active: list[Function] = []
        self._steps = 0

    def run(self, function: Function, args: Sequence[Traced], scope: Scope) -> Activation:
        if function in self._active or len(self._active) > _DEEPEST:
            raise GaveUp
        if function not in self._layouts:
            self._layouts[function] = _Layout(function)
        here = Activation(function, scope)
        for name, arg in zip(function.args, args, strict=True):
            here.set(name, [arg])
        self._active.append(function)
        self._block(here, None)
        self._active.pop()
        return here

    def _block(self, here: Activation, frame: Frame | None) -> None:
        layout, scope = self._layouts[here.function], here.scope
        if frame:
            scope = replace(scope, is_certain=False, in_loop=True)
        optional, args = replace(scope, is_certain=False, is_usual=False), set(here.function.args)
        for step in layout.blocks[frame]:
            if isinstance(step, Frame):
                self._tf1_loop(here, step)
            elif step not in args:
                self._steps += 1
                if self._steps > _MOST_STEPS:
                    raise GaveUp
                own = scope if step in layout.unbranched else optional
                here.set(step, self._node(here, layout.nodes[step], own))

    def _tf1_loop(self, here: Activation, frame: Frame) -> None:
        layout = self._layouts[here.function]
        names = [step for step in layout.blocks[frame] if isinstance(step, str)]
        for name in names:
            here.outputs.pop(name, None)
        turning = [name for name in names if layout.nodes[name].op in MERGES | NEXT_ITERATIONS]
        before = None
        for _ in range(_MOST_TURNS):
            self._block(here, frame)
            state = _state([here[Ref(name)] for name in turning], here.scope)
            if state == before:
                return
            before = state
        raise GaveUp

    def _node(self, here: Activation, node: Node, scope: Scope) -> Outputs:
        if node.dtypes is None:  # It is broken, or of an unknown op.
            self.effect = self.effect or Obstacle.at(node, "cannot be followed")
            return [Traced(Fact(), None, self.effect)] * _MOST_UNKNOWN_OUTPUTS
        if here.guards and (guards := self._guards(here, node)):
            here.guards[node.name] = guards
            scope = replace(scope, guard=scope.guard or Obstacle.at(node, _DECIDES, True))
        if node.op in MERGES:
            return self._merge(here, node, scope)
        given = [here[ref] for ref in node.inputs]
        inputs = [_resolved(x, scope) for x in given if x]
        waits_in_vain = any(_is_dead(here.outputs.get(name, ())) for name in node.controls)
        if len(inputs) < len(given) or (waits_in_vain and node.op != "ControlTrigger"):
            return [None] * max(len(node.dtypes), 1)
        if node.op in TF1_CONTROL_FLOW:
            return self._route(here, node, inputs)
        if self._functions.callee(node) or node.op in IFS | CASES | WHILES:
            try:
                return self._control(Site(scope, node, inputs, ()), inputs)
            except TimeUpError:
                raise
            except PbconvError:
                raise GaveUp from None
        self._inference.update(node, here.inferred)
        site = Site(scope, node, inputs, here.inferred.facts[node.name])
        op = registry.find(node.op)
        if node.name in here.inferred.problems:
            self.problems.add(node.name)
            return steps.unexplained(site, None, Obstacle.at(node, "cannot take these shapes"))
        if node.op in registry.USER_OPS:  # It may do anything.
            return self._plain(site, None)
        return self._plain(site, op)

    def _plain(self, site: Site, op: registry.Op | None) -> Outputs:
        node, inputs = site.node, [operand.traced for operand in site.operands]
        outputs = None if _is_settled(site) else steps.explained(site, op)
        op_def = opdefs.find(node.op)
        is_array = node.op in TENSOR_ARRAY_OPS  # The older ones are not marked as stateful.
        takes_ref = bool(op_def and any(arg.is_ref for arg in op_def.inputs))
        is_stateless = op and (op.reads_variable or (is_pure(op, ()) and not takes_ref))
        if (is_stateless and not is_array) or node.op in _HARMLESS:
            if node.op in PLACEHOLDERS:
                return steps.unexplained(site, None, Obstacle.at(node, "cannot be followed"))
            return outputs or steps.unexplained(site, op)
        if is_array and outputs:
            return outputs
        if is_array:
            for key, held in site.scope.arrays.items():
                site.scope.arrays[key] = replace(held, listed=None)
        has_handle = takes_ref or any(x.fact.dtype is dtypes.RESOURCE for x in inputs)
        has_seed = op_def and "seed" in op_def.attrs and node.op not in CUDNN_OPS
        if has_seed and not has_handle:
            obstacle = Obstacle.at(node, "is random")
        else:
            reason = "may change the model's state" if op and has_handle else NOT_KNOWN
            obstacle = Obstacle.at(node, reason)
            self.effect = self.effect or obstacle
        if outputs:
            return [site.made(port, x.shape, obstacle) for port, x in enumerate(outputs)]
        return steps.unexplained(site, None, obstacle)

    def _control(self, site: Site, inputs: list[Traced]) -> Outputs:
        node, scope = site.node, site.scope
        if callee := self._functions.callee(node):
            return self._call(node, callee, inputs, scope)
        if node.op in WHILES:
            return self._while(site, inputs)
        options, selector = list(branches(node)), inputs[0]
        if selector.shape == () and selector.values and isinstance(i := selector.values[0], int):
            i = int(bool(i)) if node.op in IFS else i if 0 <= i < len(options) else -1
            return self._call(node, options[i], inputs[1:], scope)
        chooser = _chooser(node, selector)
        inner = replace(scope, is_certain=False, is_usual=False, guard=scope.guard or chooser)
        results, *others = (self._call(node, option, inputs[1:], inner) for option in options)
        for other in others:
            results = [
                steps.either(site, i, *x, chooser) for i, x in enumerate(zip(results, other))
            ]
        return results

    def _while(self, site: Site, variables: list[Traced]) -> Outputs:
        node, chooser = site.node, None
        inner = replace(site.scope, is_certain=False, in_loop=True)
        head = Site(inner, node, variables, ())
        for _ in range(_MOST_TURNS):
            before = _state(variables, inner), chooser
            (goes_on,) = self._call(node, node.attrs["cond"], variables, inner, [None])
            if chooser := chooser or _chooser(node, goes_on):
                inner = replace(inner, guard=inner.guard or chooser)
            after = self._call(node, node.attrs["body"], variables, inner)
            pairs = enumerate(zip(variables, after))
            variables = [steps.either(head, i, *pair, chooser) for i, pair in pairs]
            if (_state(variables, inner), chooser) == before:
                return variables
        raise GaveUp

    def _call(
        self,
        node: Node,
        callee: FuncRef,
        args: Sequence[Traced],
        scope: Scope,
        types: Sequence[dtypes.DType | None] | None = None,
    ) -> list[Traced]:
        limits.check_time()
        instance = self._functions.instance(callee)
        check_call(instance, [x.fact.dtype for x in args], types or node.dtypes or ())
        if instance.broken:
            raise GaveUp
        scope = replace(scope, path=(scope.path, node.name, callee.name))
        here = self.run(instance.function, args, scope)
        results = [x for ref in instance.function.results if (x := here[ref])]
        if len(results) < len(instance.function.results):
            raise GaveUp
        return results

    def _route(self, here: Activation, node: Node, inputs: list[Traced]) -> Outputs:
        outputs: list[Traced | None] = [*inputs[:1] * len(node.dtypes or ())]
        if node.op in SWITCHES:
            if inputs[1].batch:
                here.guards.setdefault(node.name, frozenset())
            elif inputs[1].values and inputs[1].values[0] in range(len(outputs)):
                outputs = [x if i == inputs[1].values[0] else None for i, x in enumerate(outputs)]
        return outputs

    def _merge(self, here: Activation, node: Node, scope: Scope) -> Outputs:
        is_loop = self._layouts[here.function].is_loop_merge(node)
        refs = [ref for ref in node.inputs if not is_loop or ref.node in here.outputs]
        earlier = here.outputs.get(node.name, ())[:1] if is_loop else ()
        alive = [x for x in (*earlier, *(here[ref] for ref in refs)) if x]
        if not alive:
            return None, None
        guards = (
            sorted(g for ref in refs for g in self._guards_of(here, ref)) if here.guards else []
        )
        chooser = (
            _chooser(node, predicate) if guards and (predicate := here[guards[0][0]]) else None
        )
        site = Site(scope, node, alive, [alive[0].fact, Fact(dtypes.INT32, ())])
        merged = alive[0]
        for other in alive[1:]:
            merged = steps.either(site, 0, merged, other, chooser)
        return merged, site.made(1, (), chooser)

    def _guards(self, here: Activation, node: Node) -> Guards:
        if node.op in EXITS:  # A loop ends, whenever that is.
            return here.guards.get(node.inputs[0].node, frozenset())
        nodes = here.function.body.nodes
        refs = [ref for ref in node.inputs if nodes[ref.node].op not in NEXT_ITERATIONS]
        found = [self._guards_of(here, ref) for ref in refs]
        if node.op in MERGES and len(found) == 2:
            sides = found[0] ^ found[1]
            if len({predicate for predicate, _ in sides}) == 1 and {s for _, s in sides} == {0, 1}:
                return found[0] & found[1]
        return frozenset().union(*found, *(here.guards.get(name, ()) for name in node.controls))

    def _guards_of(self, here: Activation, ref: Ref) -> Guards:
        nodes = here.function.body.nodes
        guards, node = here.guards.get(ref.node, frozenset()), nodes[ref.node]
        if node.op in SWITCHES and (chosen := here[predicate := node.inputs[1]]) and chosen.batch:
            while nodes[predicate.node].op == "Identity" and nodes[predicate.node].inputs:
                predicate = nodes[predicate.node].inputs[0]
            return guards | {(predicate, ref.port * (1 if len(node.dtypes or ()) == 2 else 2))}
        return guards


def _chooser(node: Node, predicate: Traced) -> Obstacle | None:
    if isinstance(predicate.batch, Obstacle) and predicate.batch.node:
        return predicate.batch
    return Obstacle.at(node, _DECIDES, True) if predicate.batch else None


def _is_settled(site: Site) -> bool:
    """Plain inference knows all that a rule could say, as for arithmetic on weights."""
    facts = [*(operand.traced.fact for operand in site.operands), *site.facts]
    return not site.operands or (
        all(x.dtype is dtypes.FLOAT32 and shapes.is_static(x.shape) for x in facts)
        and not any(x.traced.batch or x.traced.values for x in site.operands)
    )


def _is_dead(outputs: Outputs) -> bool:
    return bool(outputs) and not any(outputs)


def _resolved(x: Traced, scope: Scope) -> Traced:
    resolve = scope.equations.resolve
    shape = x.shape and tuple(map(resolve, x.shape))
    values = x.values and tuple(map(resolve, x.values))
    return x if shape == x.shape and values == x.values else replace(x, shape=shape, values=values)


def _state(variables: Outputs, scope: Scope) -> Hashable:
    held = [*variables, *scope.arrays.values()]
    return tuple(x and _resolved(x, scope).key() for x in held)
