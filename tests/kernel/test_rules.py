import numpy as np
import pytest
from command_line import Builder

import pbconv


@pytest.mark.parametrize("optimize", [True, False])
def test_what_a_rule_does_not_support_is_refused_though_all_shapes_are_known(optimize):
    builder = Builder()
    builder.op("y", "RealDiv", *[builder.input("x", (1,), "int32")] * 2)
    model = pbconv.load(builder.graph, optimize=optimize)
    with pytest.raises(pbconv.UnsupportedError, match="RealDiv is not defined on int32"):
        model.run({"x": np.ones(1, np.int32)})
