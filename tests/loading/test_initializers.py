import pytest
from saved import SAVED, assert_recorded
from sketches import FLOAT, INT, Sketch

import pbconv
from pbconv import PbconvError
from pbconv.base.dtypes import RESOURCE
from pbconv.graph import FuncRef, ShapeAttr

GRAPH = SAVED / "frozen_table/graph.pb"


def test_a_frozen_graphs_table_is_filled_on_loading():
    assert_recorded(pbconv.load(GRAPH), "frozen_table")


@pytest.mark.parametrize("rewrite", [pbconv.optimize, pbconv.freeze])
def test_it_survives_rewriting_twice(rewrite):
    done = rewrite(rewrite(GRAPH).graph_def)
    assert done.unverified is None
    assert_recorded(pbconv.load(done.graph_def), "frozen_table")


def test_a_table_that_fills_itself_gets_no_second_initializer():
    ops = [node.op for node in pbconv.freeze(GRAPH).graph_def.node]
    assert (ops.count("HashTableV2"), ops.count("LookupTableImportV2")) == (1, 1)


def test_optimize_keeps_the_init_op_only_while_a_table_is_left():
    assert "init_all_tables" in [node.name for node in pbconv.optimize(GRAPH).graph_def.node]
    (lookup,) = [n.name for n in pbconv.read_graph(GRAPH).node if n.op == "LookupTableFindV2"]
    cut = pbconv.optimize(GRAPH, inputs=[lookup], outputs=["y"]).graph_def
    assert not [node for node in cut.node if "Table" in node.op or node.op == "NoOp"]


def with_table():
    sketch = Sketch()
    sketch.add("HashTableV2", name="table", key_dtype=INT, value_dtype=FLOAT)
    sketch.add("LookupTableFindV2", "table", sketch.feed("x", INT), 0.0, name="y")
    return sketch


def test_an_initializer_may_be_in_a_function():
    body, sketch = Sketch(), with_table()
    body.add("LookupTableImportV2", body.arg(RESOURCE), [1], [2.5], name="fill")
    function = body.function("init", [body.add("Identity", 1, after=["fill"])], [INT])
    sketch.add("StatefulPartitionedCall", "table", f=FuncRef("init"), Tin=(RESOURCE,), Tout=(INT,))
    for graph in (
        sketch.wire(function),
        pbconv.optimize(sketch.wire(function), outputs="y").graph_def,
    ):
        assert pbconv.load(graph).run({"x": 1}, ["y"]) == {"y": 2.5}


def test_one_that_is_fed_or_is_one_of_two_waits_to_be_run():
    fed, twice = with_table(), with_table()
    values = fed.add("PlaceholderWithDefault", [1.0], name="values", shape=ShapeAttr((1,)))
    fed.add("InitializeTableV2", "table", [1], values, name="fill")
    twice.add("InitializeTableV2", "table", [1], [1.0])
    twice.add("InitializeTableV2", "table", [1], [2.0], name="fill")
    for sketch, feeds in ((fed, {"values": [2.0]}), (twice, {})):
        model = sketch.load()
        with pytest.raises(PbconvError, match="not initialized"):
            model.run({"x": 1}, ["y"])
        model.run(feeds, ["fill"])
        assert model.run({"x": 1}, ["y"]) == {"y": 2}


def test_one_that_fails_spoils_only_its_table():
    sketch = with_table()
    sketch.add("InitializeTableV2", "table", [1, 1], [1.0, 2.0])
    sketch.add("Neg", "x", name="other")
    model = sketch.load()
    assert model.run({"x": 1}, ["other"]) == {"other": -1}
    with pytest.raises(PbconvError, match="two values"):
        model.run({"x": 1}, ["y"])
