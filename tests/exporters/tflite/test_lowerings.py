"""Each op of the table, on TensorFlow's recorded cases. `make check-exports` takes them all."""

import numpy as np
import pytest
from exported import check_op, needs_runtime, run_file
from recorded_graphs import cases_with
from sketches import FLOAT, Sketch

import pbconv
from pbconv.exporters.tflite.backend import LITE
from pbconv.schema.op_sets import TABLE_FILLERS, TABLES

needs_runtime("tflite")
# Their values are random, or they are pbconv's own ops. test_files.py has them.
UNRECORDED = {"RandomUniform", "RandomStandardNormal", "_Gelu", "_PRelu"}
# TensorFlow cannot run the first, and its cases change their tables. Other files have them.
UNRECORDED |= {"TFLite_Detection_PostProcess", *TABLES, *TABLE_FILLERS}


@pytest.mark.parametrize("op", sorted(LITE.lowerings.keys() - UNRECORDED))
def test_gives_tensorflows_results(op, tmp_path):
    assert cases_with(op)
    assert check_op("tflite", op, tmp_path), "it takes none of its cases"


@pytest.mark.parametrize("most", [0, 2, 3, 9])
def test_a_box_of_no_area_is_chosen_once(most, tmp_path):
    s = Sketch()
    ends = s.feed("boxes", FLOAT, (5, 4)), s.feed("scores", FLOAT, (5,))
    y = s.add("NonMaxSuppressionV3", *ends, most, 0.5, 0.15)
    pbconv.export(s.wire(), tmp_path / "m.tflite", outputs=[y], verify=False)
    boxes = np.array([[0, 0, 1, 1], [0, 1, 1, 1], [0, 0, 1, 1], [2, 2, 3, 3], [1, 1, 1, 1]], "f")
    scores = np.array([0.9, 0.8, 0.7, 0.6, 0.1], "f")
    (chosen,) = run_file("tflite", tmp_path / "m.tflite", boxes, scores)
    assert chosen.tolist() == [0, 1, 3][:most]
