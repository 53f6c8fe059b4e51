import pickle

import numpy as np
import pytest
from sketches import BOOL, FLOAT, INT, VARIANT, Sketch

import pbconv
from pbconv import Limits
from pbconv.graph import FuncRef
from pbconv.ops.state.list_values import TensorList
from pbconv.runtime import planner


def list_loop(**options):
    """Running sums of x's rows. Each step reads the list that it has just replaced."""
    types = [INT, VARIANT, VARIANT, INT]
    cond, body, main = Sketch(), Sketch(), Sketch()
    i, _, _, count = map(cond.arg, types)
    test = cond.function("cond", [cond.add("Less", i, count)], [BOOL])
    i, rows, sums, count = map(body.arg, types)
    row = body.add("TensorListGetItem", rows, i, -1, element_dtype=FLOAT)
    following = body.add("AddV2", i, 1)
    total = body.add("AddV2", row, body.add("TensorListGetItem", sums, i, -1, element_dtype=FLOAT))
    longer = body.add("TensorListSetItem", sums, following, total)
    again = body.add("TensorListGetItem", sums, i, -1, element_dtype=FLOAT, after=[longer])
    counted = body.add("Identity", following, after=[again])
    step = body.function("body", [counted, rows, longer, count], types)

    x, count = main.feed("x", FLOAT, (None, 2)), main.feed("count", INT)
    rows = main.add("TensorListFromTensor", x, -1)
    sums = main.add("TensorListReserve", -1, main.add("AddV2", count, 1), element_dtype=FLOAT)
    sums = main.add("TensorListSetItem", sums, 0, [0.0, 0.0])
    loop = main.add("While", 0, rows, sums, count, cond=FuncRef("cond"), body=FuncRef("body"))
    main.add("TensorListStack", f"{loop}:2", -1, name="sums", element_dtype=FLOAT)
    return main.load(test, step, **options)


def array_loop(length=None, **options):
    """Twice each of x's rows, by TF1's loop and TensorArrays."""
    g = Sketch()
    x, count = g.feed("x", FLOAT, (length, 2)), g.feed("count", INT)
    rows, twice = (
        g.add("TensorArrayV3", count, dtype=FLOAT, identical_element_shapes=True) for _ in range(2)
    )
    indices = g.add("Range", 0, count, 1)
    filled = g.add("TensorArrayScatterV3", rows, indices, x, f"{rows}:1")

    def body(i, flow, count, one, rows, filled, twice):
        row = g.add("TensorArrayReadV3", rows, i, filled, name="row", dtype=FLOAT)
        written = g.add("TensorArrayWriteV3", twice, i, g.add("AddV2", row, row), flow)
        return g.add("AddV2", i, one), written

    fixed = [count, 1, rows, filled, twice]
    _, flow = g.tf1_loop(
        "f", [0, f"{twice}:1"], fixed, lambda i, _, n, *r: g.add("Less", i, n), body
    )
    g.add("TensorArrayGatherV3", twice, indices, flow, name="out", dtype=FLOAT)
    return g.load(**options)


def feeds(count):
    return {"x": np.ones((count, 2), np.float32), "count": count}


@pytest.mark.parametrize("optimize", [True, False])
def test_a_loop_copies_each_element_of_a_list_a_bounded_number_of_times(monkeypatch, optimize):
    copied = []
    for name in ("items", "_restore"):

        def counting(self, method=getattr(TensorList, name)):  # noqa: B008
            copied.append(self.length)
            return method(self)

        monkeypatch.setattr(TensorList, name, counting)
    sums = list_loop(optimize=optimize).run(feeds(2000), ["sums"])["sums"]
    np.testing.assert_array_equal(sums[:, 0], np.arange(2001))
    assert sum(copied) <= 4 * 2001


@pytest.mark.parametrize(("make", "fetch"), [(list_loop, "sums"), (array_loop, "out")])
def test_planning_grows_with_neither_steps_nor_lengths(monkeypatch, make, fetch):
    plans = []
    schedule = planner.schedule
    monkeypatch.setattr(planner, "schedule", lambda *a: plans.append(a) or schedule(*a))
    model = make()
    for count in range(1, 20):
        model.run(feeds(count), [fetch])
    before = len(plans)
    for count in range(20, 60):
        assert len(model.run(feeds(count), [fetch])[fetch]) >= count
    assert 0 < before == len(plans) <= 40


def test_element_shapes_are_inferred_through_loops():
    assert list_loop().spec("sums").shape == (None, 2)
    assert array_loop(3).spec("row").shape == (2,)


def test_arrays_start_afresh_in_every_run():
    model = pickle.loads(pickle.dumps(array_loop()))
    for _ in range(2):
        np.testing.assert_array_equal(model.run(feeds(3), ["out"])["out"], np.full((3, 2), 2))


def test_a_tensor_inside_a_tf1_loop_cannot_be_fetched():
    with pytest.raises(pbconv.PbconvError, match="inside loop 'f'; fetch its Exit"):
        array_loop().run(feeds(3), ["row"])


def endless_tf1(limits):
    g = Sketch()
    (out,) = g.tf1_loop("f", [0], [], lambda i: g.add("Equal", i, i), lambda i: [i])
    g.add("Identity", out, name="out")
    return g.load(limits=limits)


def endless_while(limits):
    cond, body, g = Sketch(), Sketch(), Sketch()
    cond.arg(INT)
    test = cond.function("cond", [cond.const(True)], [BOOL])
    step = body.function("body", [body.add("AddV2", body.arg(INT), 1)], [INT])
    g.add("While", 0, name="out", cond=FuncRef("cond"), body=FuncRef("body"))
    return g.load(test, step, limits=limits)


def long_for(limits):
    body, g = Sketch(), Sketch()
    step = body.function("body", [body.add("AddV2", body.arg(INT), body.arg(INT))], [INT])
    g.add("For", 0, 2**31 - 1, 1, 0, name="out", body=FuncRef("body"))
    return g.load(step, limits=limits)


@pytest.mark.parametrize("make", [endless_tf1, endless_while, long_for])
@pytest.mark.parametrize(
    ("limits", "flag"),
    [
        (Limits(loop_steps=500), "--max-loop-steps"),
        (Limits(loop_steps=10**15, timeout=0.05), "--timeout"),
    ],
)
def test_an_endless_loop_is_stopped(make, limits, flag):
    model = make(limits)
    assert model.spec("out").shape == ()
    with pytest.raises(pbconv.PbconvError, match=flag):
        model.run({}, ["out"])


def test_steps_are_counted_for_each_run():
    model = array_loop(limits=Limits(loop_steps=10))
    for _ in range(3):
        model.run(feeds(8), ["out"])


def nested_tf1(depth, **options):
    """Loops of one step each, within one another; the innermost negates x."""
    g = Sketch()

    def level(x, going, left):
        if not left:
            return g.add("Neg", x)
        return g.tf1_loop(
            f"f{left}",
            [x, going],
            [],
            lambda x, going: going,
            lambda x, going: (level(x, going, left - 1), g.add("LogicalNot", going)),
        )[0]

    g.add("Identity", level(g.feed("x", FLOAT), g.feed("going", BOOL), depth), name="out")
    return g.load(**options)


def test_tf1_loops_nest_as_deeply_as_the_limit_allows():
    given = {"x": 2.0, "going": True}
    assert nested_tf1(60).run(given, ["out"])["out"] == -2
    with pytest.raises(pbconv.PbconvError, match="--max-call-depth"):
        nested_tf1(70).run(given, ["out"])
    assert nested_tf1(70, limits=Limits(call_depth=70)).run(given, ["out"])["out"] == -2
