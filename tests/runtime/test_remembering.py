import numpy as np
import pytest
from sketches import FLOAT, Sketch

import pbconv
from pbconv.base.dtypes import INT32


def test_results_follow_the_values_and_are_the_callers_own():
    g = Sketch()
    sizes, other = g.feed("sizes", INT32, (2,)), g.feed("other", INT32, (2,))
    fetches = [g.add("Fill", sizes, 1.5), g.add("Sub", sizes, other)]
    model = g.load()
    for index in [*range(100), *range(100)]:
        feeds = {sizes: [index % 11, 9], other: [1, index]}
        filled, difference = model.run(feeds, fetches).values()
        np.testing.assert_array_equal(filled, np.full((index % 11, 9), 1.5, "f"), strict=True)
        assert difference.tolist() == [index % 11 - 1, 9 - index]
        filled[...] = difference[...] = -1


def test_a_random_op_is_not_remembered():
    g = Sketch()
    y = g.add("RandomUniform", g.feed("sizes", INT32, (1,)), dtype=FLOAT)
    model = g.load()
    first, second = (model.run({"sizes": [8]}, [y])[y] for _ in range(2))
    assert (first != second).any()


def test_a_failure_comes_every_time():
    g = Sketch()
    y = g.add("Fill", g.feed("sizes", INT32, (1,)), 1.5)
    model = g.load()
    for _ in range(2):
        with pytest.raises(pbconv.PbconvError, match="Fill"):
            model.run({"sizes": [-1]}, [y])
