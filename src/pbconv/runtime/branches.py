"""Branches of a network that threads take whole, such as those of an Inception block.

That is one hand-over for the block, where bands would take one for each layer. It assumes that a
branch has only layers and ops that move values, with static shapes and no control edges, that
nothing outside it uses them, and that the branches can be dealt out evenly.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from pbconv.base import crew, shapes
from pbconv.graph.order import TF1_CONTROL_FLOW
from pbconv.infer.forward import Inferred
from pbconv.kernel.registry import USER_OPS
from pbconv.runtime.plan import Block, Plan, Slots, Step
from pbconv.runtime.run import current_run
from pbconv.tuned.passes.nodes import layer_of
from pbconv.tuned.product import PASS_COST

_MOVING = frozenset({"ConcatV2", "MaxPool", "AvgPool", "Pad", "Reshape"})
_MOST_BRANCH_STEPS = 32
_LEAST_STEP_WORK = 2**22
_MOST_UNEVENNESS = 1.25


def with_shared_branches(plan: Plan, inferred: Inferred, hands: int) -> Plan:
    steps = plan.block.steps
    if hands < 2 or any(step.node.op in TF1_CONTROL_FLOW or not step.is_visible for step in steps):
        return plan
    work = {at: found for at, step in enumerate(steps) if (found := _work(step, inferred))}
    writers = {slot: at for at in work for slot in steps[at].writes}
    uses = Counter([*plan.results, *(slot for step in steps for slot in step.reads)])

    def branch(last: int) -> list[int]:
        """The steps that serve only to make that slot, for its one use. None, if they are many."""
        found, pending, met = list[int](), [last], Counter[int]()
        for slot in pending:
            met[slot] += 1
            if slot in writers and met[slot] == uses[slot]:
                found.append(writers[slot])
                pending += steps[writers[slot]].reads
            if len(found) > _MOST_BRANCH_STEPS:
                return []
        return found

    moved: set[int] = set()

    def backwards() -> Iterator[Step]:
        for at, step in reversed(list(enumerate(steps))):
            if at in moved:
                continue
            yield step
            if len(writers.keys() & step.reads) > 1 and (
                jobs := _dealt(list(map(branch, step.reads)), work, hands)
            ):
                moved.update(*jobs)
                yield _shared(step, [[steps[at] for at in sorted(job)] for job in jobs])

    block = Block(list(backwards())[::-1], set(plan.results))
    return Plan(plan.initial, block, plan.results) if moved else plan


def _work(step: Step, inferred: Inferred) -> int:
    """In multiply-adds, or 0 if the step can be in no branch."""
    node, layer = step.node, layer_of(step.node)
    if not (layer or node.op in _MOVING) or node.controls or node.op in USER_OPS:
        return 0
    facts = [inferred[node.inputs[0]], *inferred.facts[node.name]]
    sizes = [fact.shape for fact in facts if shapes.is_static(fact.shape)]
    if len(sizes) != 2 or any(fact.is_ref for fact in inferred.inputs_of(node)):
        return 0
    moving = sum(map(math.prod, sizes)) * PASS_COST
    return moving + (layer.flops(sizes[:1], sizes[1:]) // 2 if layer else 0)


def _dealt(branches: Sequence[list[int]], work: dict[int, int], hands: int) -> list[list[int]]:
    """The steps for each thread, or nothing if bands would do better."""

    def total(steps: list[int]) -> int:
        return sum(work[at] for at in steps)

    jobs: list[list[int]] = [[] for _ in range(hands)]
    for found in sorted(branches, key=total, reverse=True):
        min(jobs, key=total).extend(found)
    whole = sum(map(total, jobs))
    is_even = max(map(total, jobs)) * hands <= whole * _MOST_UNEVENNESS
    # Threads would wait for one another at each of many short steps.
    is_heavy = whole > _LEAST_STEP_WORK * sum(map(len, jobs))
    return sorted(filter(None, jobs), key=total, reverse=True) if is_even and is_heavy else []


def _shared(join: Step, jobs: Sequence[Sequence[Step]]) -> Step:
    blocks = [Block(job, kept=set(join.reads)) for job in jobs]
    written = {slot for job in jobs for step in job for slot in step.writes}
    read = {slot for job in jobs for step in job for slot in step.reads}

    def share(slots: Slots) -> None:
        crew.share([partial(block.execute, slots, current_run.get()) for block in blocks])

    return Step(join.node, share, [*read - written], [*written & {*join.reads}], is_visible=False)
