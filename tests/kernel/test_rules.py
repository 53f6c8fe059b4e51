import numpy as np
import pytest
from sketches import INT, Sketch

import pbconv


@pytest.mark.parametrize("optimize", [True, False])
def test_what_a_rule_does_not_support_is_refused_though_all_shapes_are_known(optimize):
    sketch = Sketch()
    sketch.add("RealDiv", *[sketch.feed("x", INT, (1,))] * 2, name="y")
    model = pbconv.load(sketch.wire(), optimize=optimize)
    with pytest.raises(pbconv.UnsupportedError, match="RealDiv is not defined on int32"):
        model.run({"x": np.ones(1, np.int32)})
