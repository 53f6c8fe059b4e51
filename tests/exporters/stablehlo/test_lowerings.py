"""Each op of the table, on TensorFlow's recorded cases. `make check-exports` takes them all."""

import numpy as np
import pytest
from exported import check_op, check_recording, needs_runtime
from recorded_graphs import cases_with

from pbconv.exporters.stablehlo.backend import HLO

needs_runtime("stablehlo")
# Their values are random, or they are pbconv's own ops. test_files.py has them.
UNRECORDED = {"RandomUniform", "RandomStandardNormal", "_Gelu", "_PRelu"}


@pytest.mark.parametrize("op", sorted(HLO.lowerings.keys() - UNRECORDED))
def test_gives_tensorflows_results(op, tmp_path):
    assert cases_with(op)
    assert check_op("stablehlo", op, tmp_path), "it takes none of its cases"


@pytest.mark.parametrize("op", ["UnsortedSegmentMax", "UnsortedSegmentMin"])
def test_a_scatter_keeps_nan(op, tmp_path):
    cases = [case for case in cases_with(op) if np.isnan(case.results[0].astype(float)).any()]
    assert check_recording("stablehlo", cases[0], tmp_path)
