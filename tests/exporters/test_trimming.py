from rewrites import function_of
from sketches import FLOAT, Sketch

from pbconv.exporters.preparing import Needs, prepare
from pbconv.exporters.stablehlo.backend import HLO
from pbconv.passes.pipelines import for_stablehlo


def carried(fetched):
    """The shapes that a loop carries. It counts, adds to a, adds a to b, and squares c."""
    sketch = Sketch()
    starts = [sketch.feed(name, FLOAT, (size,)) for name, size in zip("abc", (1, 2, 3))]

    def step(count, a, b, c, one, most, weight):
        total = sketch.add("AddV2", b, a)
        return (
            sketch.add("AddV2", count, one),
            sketch.add("AddV2", a, weight),
            total,
            sketch.add("Square", c),
        )

    def goes_on(count, *rest):
        return sketch.add("Less", count, rest[-2])

    fixed = [sketch.const(value) for value in (1, 5, [0.5])]
    exits = sketch.tf1_loop("loop", [sketch.const(0), *starts], fixed, goes_on, step)
    body = prepare(function_of(sketch, [exits[fetched]]), starts, Needs(HLO, for_stablehlo))
    ((cond, repeated),) = body.callees.values()
    assert [fact.shape for fact in cond.args] == [fact.shape for fact in repeated.results]
    return sorted(fact.shape for fact in repeated.args)


def test_a_loop_carries_neither_constants_nor_what_nothing_reads():
    assert carried(3) == [(), (3,)]


def test_a_loop_keeps_what_a_wanted_variable_reads():
    assert carried(2) == [(), (1,), (2,)]
