import numpy as np
import pytest
from sketches import Sketch

import pbconv
from pbconv.graph import Tensor


@pytest.mark.parametrize(("labels", "collapses"), [([2, 2, 0, 0], True), ([1, 2, 0, 3], False)])
def test_repeats_and_padding_count_towards_the_steps_that_labels_need(labels, collapses):
    g, places = Sketch(), Tensor(np.array([[0, index] for index in range(4)], np.int64))
    indices = g.add("Const", value=places, dtype=places.dtype)
    y = g.add(
        "CTCLoss", np.zeros((5, 1, 4)), indices, labels, [3], preprocess_collapse_repeated=collapses
    )
    with pytest.raises(pbconv.PbconvError, match="4 labels, but only 3 steps"):
        g.load().run({}, [y])
