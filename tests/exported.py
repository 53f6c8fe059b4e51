"""Exporting graphs, and running the files in their targets' own runtimes."""

import numpy as np
import pytest
import recordings
from recorded_graphs import cases_with, declared
from sketches import Sketch

import pbconv
from pbconv.base import dtypes
from pbconv.graph.subgraph import VARIABLES
from pbconv.verify.loaders import LOADERS

RUNTIMES = {"onnx": "onnxruntime", "tflite": "ai_edge_litert", "stablehlo": "jax"}
# Which inputs are fed, and whether their first dimension is dynamic.
FEEDINGS = {
    "tflite": (("floats", False), ("floats", True), ("all", False)),
    "stablehlo": (("floats", False), ("all", False)),
}
OVERFLOWING = {"Range", "Div", "TruncateDiv", "FloorDiv", "Mod", "TruncateMod"}
OF_FINITE_VALUES = {
    "MaxPool",
    "MaxPool3D",
    "MaxPoolV2",
    "ArgMax",
    "ArgMin",
    "TopKV2",
    "TopK",
    "Cast",
}


def needs_runtime(target):
    """Not every platform has every runtime."""
    return pytest.importorskip(RUNTIMES[target])


def run_file(target, path, *args):
    return LOADERS[target](path).run([np.asarray(x) for x in args])


def check_program(target, folder, build, *args, dynamic=(), exact=False, **options):
    """Hold the file to pbconv's run of `build(sketch, *inputs)`, and give its path.

    dynamic: the axes that each input leaves dynamic.
    """
    sketch, feeds = Sketch(), {}
    for index, x in enumerate(args):
        shape = [None if axis in dynamic else size for axis, size in enumerate(x.shape)]
        feeds[sketch.feed(f"x{index}", dtypes.from_numpy(x.dtype), tuple(shape))] = x
    y, path = build(sketch, *feeds), folder / "model"
    ends = {"inputs": list(feeds), "outputs": [y]}
    pbconv.export(sketch.wire(), path, to=target, verify=False, **ends, **options)
    (found,), expected = run_file(target, path, *args), sketch.load().run(feeds, [y])[y]
    recordings.assert_close(found, expected, 0 if exact else None)
    return path


def is_comparable(target, recording):
    """False where docs/export.md says that the target's runtime goes its own way."""
    feeds, ops = recording.feeds.values(), recording.ops()
    is_finite = all(np.isfinite(x.astype(float)).all() for x in feeds if "float" in x.dtype.name)
    if not ops.isdisjoint(VARIABLES):  # These graphs set their variables as they run.
        return False
    if target == "stablehlo" and "QuantizedConcat" in ops and recording.results[0].itemsize == 4:
        return False
    if target != "tflite":
        return is_finite or ops.isdisjoint(OF_FINITE_VALUES)
    # LiteRT's Python binding has no bfloat16.
    if any(x.dtype.name == "bfloat16" for x in (*feeds, *recording.results)):
        return False
    has_least = any(x.dtype.kind == "i" and np.iinfo(x.dtype).min in x for x in feeds)
    return is_finite and not (has_least and ops & OVERFLOWING)


def check_recording(target, recording, folder, feedings=None):
    """Raise unless the file gives TensorFlow's results. Gives how many forms were exported."""
    count = 0
    for fed, is_open in feedings or FEEDINGS[target]:
        graph, feeds = declared(recording, fed, is_open)
        if is_open and not all(x.size for x in (*feeds.values(), *recording.results)):
            continue
        path, ends = folder / "model", {"inputs": list(feeds), "outputs": recording.fetches}
        # In the graphs of retired ops, a placeholder cannot declare itself a scalar.
        ends["input_shapes"] = {name: () for name, value in feeds.items() if not value.ndim}
        try:
            pbconv.export(graph, path, to=target, verify=False, **ends)
        except pbconv.UnsupportedError:
            continue
        label = f"{recording.name} with {fed} fed"
        results = run_file(target, path, *feeds.values())
        for found, expected in zip(results, recording.results, strict=True):
            recordings.assert_close(found, expected, recording.tolerance, label)
        count += 1
    return count


def check_op(target, op, folder, wanted=2):
    """On the first few recorded cases of `op` that the target takes."""
    count = 0
    for recording in cases_with(op):
        if count < wanted and is_comparable(target, recording):
            count += check_recording(target, recording, folder, FEEDINGS[target][:1])
    return count
