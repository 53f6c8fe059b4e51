"""ONNX Runtime's Sigmoid is 0 below about 1e-7. Where that would show, it is spelt out."""

from __future__ import annotations

from pbconv.exporters.onnx.graph import Body, Step

_MAGNIFYING = frozenset(["Log", "Div", "Reciprocal", "Pow", "Sqrt"])
# A small number may still be a small number after these.
_KEEPING = frozenset(
    """
    Add Cast Clip Compress Concat Expand Gather GatherElements GatherND Identity Max MaxPool Min
    Mul Pad ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum Reshape Slice Split Squeeze Tile
    TopK Transpose Unsqueeze Where
    """.split()  # noqa: SIM905
)


def keep_small_sigmoids(main: Body) -> None:
    magnified = _magnified([step for body in main.nested() for step in body.steps])
    for body in main.nested():
        steps = []
        for step in body.steps:
            if step.op == "Sigmoid" and step in magnified:
                x = step.input(0)
                for op, others in (("Neg", []), ("Exp", []), ("Add", [x.tape.array(1, x.dtype)])):
                    steps.append(Step.like(op, [x, *others], f"{step.name}/{op}"))
                    x = steps[-1].outputs[0]
                step.op, step.inputs = "Reciprocal", [x]
            steps.append(step)
        body.steps = steps


def _magnified(steps: list[Step]) -> set[Step]:
    """The steps whose small results something makes large."""
    todo = list(filter(_magnifies, steps))
    found: set[Step] = set()
    while todo:
        for source in {x.step for x in todo.pop().inputs if x and x.step} - found:
            found.add(source)
            if source.op in _KEEPING and not _is_swish(source):
                todo.append(source)
    return found


def _magnifies(step: Step) -> bool:
    return step.op in _MAGNIFYING and not (step.op == "Div" and step.input(1).array is not None)


def _is_swish(step: Step) -> bool:
    """Its small values are lost among large ones, and runtimes have a fast way for it."""
    gate = step.op == "Mul" and step.input(1).made_by("Sigmoid")
    return bool(gate and gate.input(0) is step.input(0))
