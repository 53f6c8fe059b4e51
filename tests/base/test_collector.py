import gc

import pytest
from sketches import FLOAT, Sketch

import pbconv


@pytest.fixture(params=[True, False])
def collecting(request):
    (gc.enable if request.param else gc.disable)()
    yield request.param
    gc.enable()


def test_the_collector_is_left_as_found(collecting):
    sketch = Sketch()
    sketch.feed("x", FLOAT)
    model = sketch.load()
    model.run({"x": 1.0}, ["x"])
    assert gc.isenabled() == collecting
    with pytest.raises(pbconv.PbconvError, match="x"):
        model.run({}, ["x"])
    assert gc.isenabled() == collecting
