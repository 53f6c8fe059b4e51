import numpy as np
import pytest
from sketches import FLOAT, INT, VARIANT, Sketch

import pbconv
from pbconv import Limits
from pbconv.graph import AttrParameter, FuncRef, Tensor
from pbconv.infer.forward import Inference
from pbconv.runtime import planner

both_ways = pytest.mark.parametrize("optimize", [True, False])


def call(g, name, *args, types=(INT,), **attrs):
    return g.add("PartitionedCall", *args, f=FuncRef(name, attrs), Tout=types)


def choose(g, cond, yes, no, *args):
    return g.add("If", cond, *args, then_branch=FuncRef(yes), else_branch=FuncRef(no), Tout=(INT,))


def unary(name, body, **parameters):
    g = Sketch()
    return g.function(name, [body(g, g.arg(INT))], [INT], **parameters)


def calling(name, **attrs):
    g = Sketch()
    g.add("Identity", call(g, name, g.feed("x", INT), **attrs), name="out")
    return g


@pytest.fixture
def inferences(monkeypatch):
    """An entry for each time that a graph or a function's body is inferred."""
    done, graph = [], Inference.graph
    monkeypatch.setattr(Inference, "graph", lambda *a, **k: done.append(1) or graph(*a, **k))
    return done


@both_ways
def test_recursion_that_ends_runs(optimize):
    model = calling("factorial").load(
        unary("factorial", lambda g, n: choose(g, n, "more", "one", n)),
        unary("more", lambda g, n: g.add("Mul", n, call(g, "factorial", g.add("Sub", n, 1)))),
        unary("one", lambda g, n: g.const(1)),
        optimize=optimize,
    )
    assert model.run({"x": 10}, ["out"])["out"] == 3628800
    with pytest.raises(pbconv.PbconvError, match="--max-call-depth"):
        model.run({"x": -1}, ["out"])


@both_ways
def test_endless_recursion_is_refused(optimize):
    functions = [
        unary("f", lambda g, x: call(g, "g", call(g, "g", x))),
        unary("g", lambda g, x: call(g, "f", x)),
    ]
    model = calling("f").load(*functions, optimize=optimize)
    assert model.spec("out").dtype == np.int32
    with pytest.raises(pbconv.PbconvError, match="too deeply"):
        model.run({"x": 1}, ["out"])


DEPTH = 22


def twice_by_call(g, x, inner):
    return call(g, inner, call(g, inner, x))


def twice_by_if(g, x, inner):
    return choose(g, x, inner, inner, choose(g, x, inner, inner, x))


def twice_with_new_values(g, x, inner):
    even = g.add("Mul", x, 2)
    return g.add("AddV2", *(choose(g, x, inner, inner, y) for y in (even, g.add("AddV2", even, 1))))


def twice_by_while(g, x, inner):
    loop = {"cond": FuncRef(inner), "body": FuncRef(inner)}
    return g.add("While", g.add("While", x, **loop), **loop)


def doubling(step):
    """Each function runs the next at least twice."""
    levels = [unary(f"f{i}", lambda g, x, i=i: step(g, x, f"f{i + 1}")) for i in range(DEPTH)]
    g = Sketch()
    g.add("Identity", call(g, "f0", 1), name="out")
    return g, [*levels, unary(f"f{DEPTH}", lambda g, x: g.add("AddV2", x, 1))]


STEPS = [twice_by_call, twice_by_if, twice_with_new_values, twice_by_while]


@pytest.mark.parametrize("step", STEPS)
def test_nesting_that_multiplies_is_inferred_in_linear_time(step, inferences, tmp_path):
    g, functions = doubling(step)
    assert g.load(*functions).spec("out").shape == ()
    path = tmp_path / "model.pb"
    path.write_bytes(g.wire(*functions))
    assert not [found for found in pbconv.check(path) if found.severity == "error"]
    assert len(inferences) < 60 * DEPTH


@both_ways
@pytest.mark.parametrize("step", STEPS)
def test_nesting_that_multiplies_is_refused(step, optimize, monkeypatch):
    plans, schedule = [], planner.schedule
    monkeypatch.setattr(planner, "schedule", lambda *a: plans.append(1) or schedule(*a))
    g, functions = doubling(step)
    model = g.load(*functions, optimize=optimize, limits=Limits(loop_steps=3000))
    with pytest.raises(pbconv.PbconvError, match=r"--max-(inlined-nodes|loop-steps)"):
        model.run({}, ["out"])
    assert len(plans) < 20 * DEPTH


def test_attrs_that_nest_without_end_are_refused():
    deeper = FuncRef("f", {"a": AttrParameter("a"), "b": AttrParameter("a")})
    endless = unary("f", lambda g, x: call(g, "f", x, a=deeper), a=FuncRef("Neg"))
    model = calling("f").load(endless, limits=Limits(inlined_nodes=100_000))
    with pytest.raises(pbconv.PbconvError, match="ever more values of its attrs"):
        model.run({"x": 1}, ["out"])


@both_ways
def test_each_value_of_an_attr_has_its_own_instance(optimize):
    def body(g, x):
        return g.add("AddV2", x, g.add("Const", dtype=INT, value=AttrParameter("amount")))

    g = Sketch()
    one, ten = (Tensor(np.array(amount, np.int32)) for amount in (1, 10))
    out = call(g, "add", call(g, "add", g.feed("x", INT), amount=one), amount=ten)
    model = g.load(unary("add", body, amount=one), optimize=optimize)
    assert model.run({"x": 0}, [out])[out] == 11


def test_a_plan_is_not_reused_for_a_list_of_another_length():
    f, g = Sketch(), Sketch()
    length = f.function("length", [f.add("TensorListLength", f.arg(VARIANT))], [INT])
    made = g.add("TensorListReserve", -1, g.feed("count", INT), element_dtype=FLOAT)
    out = choose(g, "count", "length", "length", made)
    model = g.load(length)
    assert [model.run({"count": count}, [out])[out] for count in range(9)] == list(range(9))


@both_ways
def test_a_call_that_does_not_fit_its_function_is_refused(optimize):
    g = Sketch()
    out = call(g, "f", g.feed("x", FLOAT))
    model = g.load(unary("f", lambda g, x: x), optimize=optimize)
    with pytest.raises(pbconv.PbconvError, match=r"function f takes \[int32\].*needs \[float32\]"):
        model.run({"x": 1.0}, [out])
