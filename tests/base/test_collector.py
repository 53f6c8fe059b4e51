import gc

import pytest
from graph_text import graph, placeholder

import pbconv


@pytest.fixture(params=[True, False])
def collecting(request):
    (gc.enable if request.param else gc.disable)()
    yield request.param
    gc.enable()


def test_the_collector_is_left_as_found(collecting):
    model = pbconv.load(graph(placeholder("x")))
    model.run({"x": 1.0}, ["x"])
    assert gc.isenabled() == collecting
    with pytest.raises(pbconv.PbconvError, match="x"):
        model.run({}, ["x"])
    assert gc.isenabled() == collecting
