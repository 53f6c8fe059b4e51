import numpy as np
import pytest
from command_line import as_json, invoke
from saved import SAVED, recorded
from sketches import FLOAT, Sketch, float_function

import pbconv
from pbconv import PbconvError

KERAS = SAVED / "keras_model"


def twice_called():
    g = Sketch()
    first = g.call("f", g.feed("x", FLOAT), name="first")
    g.call("f", first, name="second")
    body = float_function("f", lambda b, x: b.add("Neg", b.add("Square", x, name="scope/square")))
    return g.load(body)


def test_a_tensor_within_a_call_is_fetched_and_fed():
    model = twice_called()
    names = ["first/scope/square", "second/scope/square"]
    assert list(model.run({"x": 2}, names).values()) == [4, 16]
    assert model.run({"first/scope/square": 3})["second"] == -9
    assert model.spec(names[1]).shape == ()


def test_an_ambiguous_ending_lists_the_choices():
    with pytest.raises(PbconvError, match="first/scope/square, second/scope/square"):
        twice_called().run({"x": 2}, ["scope/square"])
    with pytest.raises(PbconvError, match="no tensor"):
        twice_called().run({"x": 2}, ["st/scope/square"])


def test_every_name_that_is_shown_works(tmp_path):
    feeds, model = recorded("keras_model", "in"), pbconv.load(KERAS)
    np.savez(tmp_path / "in.npz", **feeds)
    invoke("run", KERAS, "-i", tmp_path / "in.npz", "--save-all", tmp_path / "all.npz")
    with np.load(tmp_path / "all.npz") as saved:
        plain = [name for name in saved if "/while/" not in name or name.count("while") == 1]
        looped = next(name for name in saved if name.count("while") > 1)
        for name, value in model.run(feeds, plain).items():
            np.testing.assert_allclose(value, saved[name], atol=1e-6, err_msg=name)
    with pytest.raises(PbconvError, match=r"is inside .*while \(While\)"):
        model.run(feeds, [looped])
    for node in as_json("inspect", KERAS, "--nodes")["nodes"]:
        if "while" not in (node["function"] or ""):
            for tensor in node["outputs"]:
                found = model.spec(tensor["name"])
                is_variable = tensor["dtype"] == "resource"  # It stands for its value.
                assert is_variable or found.dtype in (tensor["dtype"], object)


def test_a_saved_model_is_cut_within_its_functions(tmp_path):
    feeds, model = recorded("keras_model", "in"), pbconv.load(KERAS)
    front = pbconv.freeze(KERAS, outputs=["dense/MatMul"])
    back = pbconv.freeze(KERAS, inputs=["dense/MatMul"])
    assert (front.unverified, back.unverified, back.inputs) == (None, None, front.outputs)
    middle = pbconv.load(front.graph_def).run(feeds, front.outputs)
    result = pbconv.load(back.graph_def).run(middle)
    np.testing.assert_allclose(result["output_0"], model.run(feeds)["output_0"], atol=1e-6)
    assert "penwidth" in invoke("draw", KERAS, "-", "--around", "dense/MatMul").stdout


def test_writes_keep_their_order_when_an_inner_tensor_is_named():
    feeds = recorded("counter", "in")
    plain, named = pbconv.load(SAVED / "counter"), pbconv.load(SAVED / "counter")
    nodes = as_json("inspect", SAVED / "counter", "--nodes", "ReadVariableOp")["nodes"]
    for _ in range(2):
        ((key, expected),) = plain.run(feeds).items()
        np.testing.assert_equal(named.run(feeds, [key, nodes[-1]["name"]])[key], expected)
