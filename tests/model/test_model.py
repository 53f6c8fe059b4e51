import numpy as np
import pytest
from command_line import MODEL
from sketches import Sketch

import pbconv
from pbconv import PbconvError


def test_a_bare_array_for_the_feeds_is_told_the_inputs():
    with pytest.raises(PbconvError, match=r"feeds must be a dict .* the inputs are 'image'"):
        pbconv.load(MODEL).run(np.zeros((1, 8, 8, 1), np.float32))


def test_the_output_of_an_unknown_op_takes_the_type_of_its_feed():
    sketch = Sketch()
    sketch.add("Identity", sketch.add("Unheard", name="a"), name="y")
    model = sketch.load()
    assert model.run({"a": np.ones(2, np.int8)}, ["y"])["y"].dtype == np.int8
    with pytest.raises(PbconvError, match="input a is not an array"):
        model.run({"a": [[1], [1, 2]]}, ["y"])
