"""Memory and time: what a model gives back, and the limits on a run."""

import gc
import time
import weakref

import numpy as np
import pytest
from sketches import BOOL, FLOAT, INT, Sketch

import pbconv
from pbconv import Limits, PbconvError
from pbconv.base import dtypes, limits, memory
from pbconv.base.errors import LimitError, did_you_mean
from pbconv.graph import FuncRef, ShapeAttr
from pbconv.kernel import registry
from pbconv.kernel.state import State, Variable
from pbconv.runtime import planner

MEGABYTE = np.ones(2**18, np.float32)


def looping():
    """A graph with a variable, a While and a TF1 conditional, and its functions."""
    cond, body, g = Sketch(), Sketch(), Sketch()
    going = cond.add("Less", cond.arg(INT), 3)
    following = body.add("AddV2", body.arg(INT), 1)
    variable = g.add("VarHandleOp", dtype=INT, shape=ShapeAttr(()), shared_name="v")
    count = g.add("While", g.feed("x", INT), cond=FuncRef("cond", {}), body=FuncRef("body", {}))
    assigned = g.add("AssignVariableOp", variable, count)
    read = g.add("ReadVariableOp", variable, dtype=INT, after=[assigned])
    switch = g.add("Switch", read, g.add("Less", "x", 1))
    g.add("Merge", switch, g.add("Neg", f"{switch}:1"), name="y")
    return g, [cond.function("cond", [going], [BOOL]), body.function("body", [following], [INT])]


@pytest.fixture
def no_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("optimize", [True, False])
def test_a_dropped_model_leaves_nothing_to_the_cycle_collector(optimize, no_collector):
    g, functions = looping()
    model = g.load(*functions, optimize=optimize)
    assert model.run({"x": 0}, ["y"])["y"] == -3
    assert model.spec("y").dtype == np.int32
    session = model._session
    parts = [model, session, session.state, session.functions, *session.state.resources.values()]
    parts.append(session.graph.functions)
    watched = list(map(weakref.ref, parts))
    del model, session, parts
    assert [part() for part in watched if part()] == []


def test_a_variable_does_not_keep_its_state(no_collector):
    state = State()
    variable = weakref.ref(state.resource("v", Variable, lambda: Variable("v", INT, (), state)))
    state = None
    assert variable() is None


@pytest.mark.parametrize("optimize", [True, False])
def test_the_sum_of_live_tensors_is_bounded(optimize):
    g = Sketch()
    last = x = g.feed("x", FLOAT, None)
    for _ in range(20):
        last = g.add("Reshape", g.add("Cumsum", last, 0), [-1])
    held = [g.add("Cumsum", g.add("AddV2", x, float(i)), 0) for i in range(6)]
    model = g.load(optimize=optimize, limits=Limits(live_bytes=5 * 2**19))
    assert model.run({"x": MEGABYTE}, [last])[last].shape == MEGABYTE.shape
    with pytest.raises(LimitError, match=r"node .* the run holds take 3,1.*--max-live-bytes"):
        model.run({"x": MEGABYTE}, held)


def test_the_items_of_a_list_are_live():
    g = Sketch()
    x = g.feed("x", FLOAT, None)
    items = g.add("EmptyTensorList", -1, -1, element_dtype=FLOAT)
    for _ in range(6):
        x = g.add("Cumsum", x, 0)
        items = g.add("TensorListPushBack", items, x)
    length = g.add("TensorListLength", items)
    with pytest.raises(LimitError, match="live_bytes"):
        g.load(optimize=False, limits=Limits(live_bytes=2**22)).run({"x": MEGABYTE}, [length])


def test_the_timeout_covers_planning_and_is_not_remembered(monkeypatch):
    now, bind = [0.0], planner.bind

    def slow_bind(*args):
        now[0] += 10
        return bind(*args)

    g, functions = looping()
    model = g.load(*functions, limits=Limits(timeout=5))
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    with monkeypatch.context() as patch:
        patch.setattr(planner, "bind", slow_bind)
        with pytest.raises(LimitError, match="--timeout"):
            model.run({"x": 0}, ["y"])
    assert model.run({"x": 0}, ["y"])["y"] == -3


def test_the_timeout_covers_work_that_runs_nothing():
    g, functions = looping()
    with pytest.raises(LimitError, match="--timeout"):
        pbconv.check(g.wire(*functions), limits=Limits(timeout=1e-9))


@pytest.mark.parametrize(
    "source", [b'node { name: "a" op: "NoOp" }', looping()[0].wire()], ids=["text", "binary"]
)
def test_the_timeout_covers_loading(source):
    with pytest.raises(LimitError, match="--timeout"):
        pbconv.load(source, limits=Limits(timeout=1e-9))


def test_an_outer_clock_stands_still_during_a_run(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    with limits.applied(Limits(timeout=5)) as bounds:
        for _ in range(3):
            with limits.applied(bounds):
                now[0] += 4
                limits.check_time()
        limits.check_time()
        now[0] += 6
        with pytest.raises(LimitError, match="--timeout"):
            limits.check_time()


def test_a_result_that_cannot_be_copied_is_an_error():
    g = Sketch()
    g.add("BroadcastTo", g.feed("x", FLOAT), [2**30, 2**28], name="y")
    with pytest.raises(PbconvError, match="out of memory"):
        g.load(limits=Limits(tensor_bytes=2**62)).run({"x": 1})


def test_a_bug_in_planning_is_not_blamed_on_the_model(monkeypatch):
    def rule(x):
        raise TypeError("a bug")

    monkeypatch.setitem(vars(registry.find("Neg")), "rule", rule)
    g = Sketch()
    g.add("Neg", g.feed("x", FLOAT), name="y")
    with pytest.raises(TypeError, match="a bug"):
        g.load().spec("y")


@pytest.mark.parametrize("rank", [33, 64, 65, 200])
@pytest.mark.parametrize(("dtype", "value"), [(dtypes.STRING, b"a"), (FLOAT, 1.0)])
def test_any_rank_gives_a_result_or_an_error(rank, dtype, value):
    g = Sketch()
    g.add("Reshape", g.feed("x", dtype), [1] * rank, name="y")
    if rank <= limits._NUMPY_RANK:
        assert g.load().run({"x": value})["y"].item() == value
    else:
        with pytest.raises(pbconv.UnsupportedError, match=f"{rank} dimensions"):
            g.load().run({"x": value})


def test_a_near_name_is_found_among_many_long_ones():
    stem = "StatefulPartitionedCall/functional_1/" * 4
    names = [f"{stem}block_{index}/Sin" for index in range(3000)]
    assert did_you_mean(f"{stem}block_1234/Sinn", names).startswith(
        f"; did you mean {names[1234]!r}"
    )


@pytest.mark.parametrize("is_static", [True, False])
def test_by_default_a_run_stays_within_the_free_memory(is_static, monkeypatch):
    g = Sketch()
    x = g.feed("x", FLOAT, MEGABYTE.shape if is_static else None)
    held = [g.add("Cumsum", g.add("AddV2", x, float(i)), 0) for i in range(6)]
    model = g.load()
    for _ in range(4):  # A warm plan checks too.
        model.run({"x": MEGABYTE}, held)
    free = iter([2**21, 2**21, 0])
    monkeypatch.setattr(memory, "free_bytes", lambda: next(free))
    monkeypatch.setattr(memory, "_unchecked", 0)
    with pytest.raises(LimitError, match=r"node .* has 0 free.*--max-live-bytes"):
        model.run({"x": MEGABYTE}, held)
    assert g.load(limits=Limits(live_bytes=2**30)).run({"x": MEGABYTE}, held)
