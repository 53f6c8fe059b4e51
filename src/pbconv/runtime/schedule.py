"""From an inferred function to a plan."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

from pbconv.base import limits
from pbconv.base.errors import PbconvError, TimeUpError, at_node, located, printable, raise_errors
from pbconv.graph import Function, Node, Ref
from pbconv.graph.frames import Frame, find_frames
from pbconv.graph.order import ENTERS, EXITS, MERGES, NEXT_ITERATIONS, SWITCHES, depth_first
from pbconv.infer.forward import Inferred, dereferenced
from pbconv.kernel.binding import is_anonymous
from pbconv.kernel.facts import Fact
from pbconv.kernel.handles import dereference
from pbconv.kernel.registry import Kernel
from pbconv.runtime import actions, routing
from pbconv.runtime.plan import DEAD, Action, Block, Plan, Slots, Step, failure

KernelMaker = Callable[[Node, Sequence[Fact]], tuple[Kernel, bool]]
"""Gives a node's kernel, and whether that returns a bare value rather than a sequence."""


def schedule(function: Function, inferred: Inferred, kernel_for: KernelMaker) -> Plan:
    return _Scheduler(function, inferred, kernel_for).plan()


class _Scheduler:
    def __init__(self, function: Function, inferred: Inferred, kernel_for: KernelMaker) -> None:
        self.function = function
        self.nodes = function.body.nodes
        self.inferred = inferred
        self.kernel_for = kernel_for
        self.frames = find_frames(self.nodes)
        self.outputs: dict[str, range] = {}
        self.loops: dict[Frame, routing.LoopSlots] = defaultdict(routing.LoopSlots)
        self.kernels: dict[Hashable, tuple[Kernel, bool]] = {}
        """Shared by the nodes that are alike."""
        used = 0
        for name in dict.fromkeys((*function.args, *self.nodes)):
            node = self.nodes[name]
            # The last slot tells control edges whether the node was dead.
            count = len(node.dtypes or ())
            if node.op in SWITCHES or not count:
                count += 1
            self.outputs[name] = range(used, used + count)
            used += count
        self.initial: Slots = [None] * used

    def plan(self) -> Plan:
        certain = self.inferred.problems.keys() - self.frames.conditional
        if certain:
            raise_errors(self.inferred.problems[name] for name in self.nodes if name in certain)
        steps: dict[Frame | None, list[Step]] = defaultdict(list)
        for node in self.nodes.values():
            limits.check_time()
            frame = self.frames.running_in.get(node.name)
            # An Enter runs once, just before its loop.
            steps[frame.parent if frame and node.op in ENTERS else frame] += self._steps(node)
        results = [self._result(ref, steps[None]) for ref in self.function.results]
        # A frame is met after the one around it, so this goes from the inside out.
        for frame in reversed(dict.fromkeys(self.frames.running_in.values())):
            steps[frame.parent].append(self._loop_step(frame, self._ordered(steps[frame])))
        return Plan(self.initial, Block(self._ordered(steps[None]), set(results)), results)

    def _allocate(self, count: int = 1) -> range:
        self.initial += [None] * count
        return range(len(self.initial) - count, len(self.initial))

    def _slot(self, ref: Ref) -> int:
        return self.outputs[ref.node][ref.port]

    def _steps(self, node: Node) -> list[Step]:
        writes = self.outputs[node.name]
        conditional = node.name in self.frames.conditional
        if node.op == "_Arg":
            if node.name not in self.function.args:
                raise at_node(node.name, node.op, PbconvError("this is no function's argument"))
            return []
        if node.op == "Const" and not conditional:
            try:
                self.initial[writes[0]] = node.attrs["value"].array()
            except (PbconvError, MemoryError) as error:
                raise at_node(node.name, node.op, error) from error
            if not node.controls:
                return []
        outputs = self.outputs
        reads = [outputs[name][port] for name, port in node.inputs]
        controls = [outputs[name][-1] for name in node.controls] if node.controls else []
        if node.op in _ROUTING:
            return self._routing_steps(node, reads, controls)
        action = self._action(node, reads, writes)
        if conditional:
            sources = zip(node.sources(), reads + controls)
            watched = [slot for name, slot in sources if name in self.frames.conditional]
            action = actions.unless_dead(action, watched, writes)
        return [Step(node, action, reads + controls, writes)]

    def _action(self, node: Node, reads: Sequence[int], writes: Sequence[int]) -> Action:
        inputs, outputs = self.inferred.inputs_of(node), self.inferred.facts[node.name]
        key = (node.op, id(node.attrs), outputs, *inputs)
        found = self.kernels.get(key)
        if found is None or node.name in self.inferred.problems:
            found = self._kernel(node, inputs, outputs)
            if is_anonymous(node.op) and node.name not in self.frames.conditional:
                self.kernels[key] = found
        kernel, bare = found
        if bare:
            return actions.single_output(kernel, reads, writes[0], outputs[0])
        return actions.many_outputs(kernel, reads, writes, outputs)

    def _kernel(
        self, node: Node, inputs: Sequence[Fact], outputs: Sequence[Fact]
    ) -> tuple[Kernel, bool]:
        read = dereferenced(node, inputs) if any(fact.is_ref for fact in inputs) else []
        if any(read):
            # Assign may change a variable's shape, so the rule sees the value when it is read.
            inputs = [Fact(fact.dtype) if flag else fact for fact, flag in zip(inputs, read)]
        try:
            size = actions.check_sizes(outputs)
            kernel, bare = self.kernel_for(node, inputs)
            kernel = actions.announcing(kernel, size)
        except PbconvError as error:
            if node.name not in self.frames.conditional or isinstance(error, TimeUpError):
                raise failure(node, error) from error
            kernel, bare = actions.failing(error), False
        if any(read):
            kernel = actions.dereferencing(kernel, read)
        return kernel, bare

    def _routing_steps(self, node: Node, reads: list[int], controls: list[int]) -> list[Step]:
        steps: list[Step] = []
        inputs = [self.inferred[ref] for ref in node.inputs]
        for index, read in enumerate(dereferenced(node, inputs)):
            if read:
                reads[index] = self._read_variable(node, reads[index], controls, steps)
        writes: Sequence[int] = self.outputs[node.name]
        watched = reads + controls
        if node.op == "ControlTrigger":
            action = actions.many_outputs(lambda: None, (), writes, ())
        elif node.op in MERGES:
            action = routing.merge(reads, *writes)
        elif node.op in SWITCHES:
            action = actions.unless_dead(
                routing.switch(reads[0], reads[1], writes), watched, writes
            )
        elif node.op in EXITS:
            self.loops[self.frames.running_in[node.name]].exits.append(writes[0])
            action = routing.leave(reads[0], writes[0], controls)
        else:
            edges = self.loops[self.frames.running_in[node.name]]
            if node.op in NEXT_ITERATIONS:
                writes = self._allocate()
                edges.carried.append((writes[0], self.outputs[node.name][0]))
            else:
                edges.entered.append(writes[0])
                if not node.attrs["is_constant"]:
                    edges.first_only.append(writes[0])
            action = routing.copy(reads[0], writes[0])
            if controls:
                action = actions.unless_dead(action, watched, writes)
        is_visible = node.op in MERGES or node.op in EXITS
        return [*steps, Step(node, action, watched, writes, is_visible)]

    def _read_variable(
        self, node: Node, source: int, after: Sequence[int], steps: list[Step]
    ) -> int:
        (target,) = self._allocate()
        read = actions.single_output(dereference, [source], target, Fact())
        action = actions.unless_dead(read, [source], [target])
        steps.append(Step(node, action, [source, *after], [target], is_visible=False))
        return target

    def _result(self, ref: Ref, steps: list[Step]) -> int:
        node, slot = self.nodes[ref.node], self._slot(ref)
        if frame := self.frames.visible_in.get(ref.node):
            message = f"cannot fetch {ref}: it is inside loop {frame.name!r}; fetch its Exit"
            raise located(PbconvError(printable(message)))
        if self.inferred[ref].is_ref:
            slot = self._read_variable(node, slot, (), steps)
        if ref.node in self.frames.conditional:

            def check_alive(slots: Slots) -> None:
                if slots[slot] is DEAD:
                    raise PbconvError(f"{ref} has no value: it is on a branch that was not taken")

            steps.append(Step(node, check_alive, [slot], (), is_visible=False))
        return slot

    def _loop_step(self, frame: Frame, steps: Sequence[Step]) -> Step:
        if frame.depth > limits.current().call_depth:
            what = printable(f"loop {frame.name!r} is nested {frame.depth} deep")
            raise limits.current().exceeded("call_depth", what)
        edges = self.loops[frame]
        block = Block(steps, kept={*edges.exits, *(source for source, _ in edges.carried)})
        node = Node(frame.name, "while loop")
        return Step(node, routing.loop(block, edges), edges.entered, edges.exits, is_visible=False)

    def _ordered(self, steps: list[Step]) -> list[Step]:
        """Move each loop, as one step, to where its inputs are ready and its results are due."""
        if not self.loops:
            return steps
        writer = {slot: str(index) for index, step in enumerate(steps) for slot in step.writes}
        order, cycles = depth_first(
            {
                str(index): [writer[slot] for slot in step.reads if slot in writer]
                for index, step in enumerate(steps)
            }
        )
        if cycles:
            node = steps[int(cycles[0][0])].node
            raise at_node(
                node.name, node.op, PbconvError("a loop's input depends on its own result")
            )
        return [steps[int(index)] for index in order]


_ROUTING = MERGES | SWITCHES | ENTERS | EXITS | NEXT_ITERATIONS | {"ControlTrigger"}
