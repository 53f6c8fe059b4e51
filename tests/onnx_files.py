"""Exporting to ONNX in tests, and running what was written as a user would."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime
import recordings
from recorded_graphs import as_function

import pbconv
from pbconv.base.errors import UnsupportedError
from pbconv.exporters.onnx import backend
from pbconv.exporters.preparing import prepare
from pbconv.exporters.program import Options, Program

# How a recorded case is fed: which inputs, and whether their first dimension is dynamic.
FEEDINGS = {"floats": ("floats", False), "open": ("floats", True), "all": ("all", False)}


def run(path, *args):
    """With all of ONNX Runtime's optimizations, which verifying leaves off."""
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level, settings.intra_op_num_threads = 4, 1
    session = onnxruntime.InferenceSession(path, settings)
    decoded, encoded = np.vectorize(bytes.decode, [object]), np.vectorize(str.encode, [object])
    args = [decoded(x) if x.dtype == object else x for x in map(np.asarray, args)]
    feeds = {end.name: x for end, x in zip(session.get_inputs(), args, strict=True)}
    return [encoded(y) if y.dtype == object else y for y in session.run(None, feeds)]


def ops_in(path):
    """How often each op occurs, within bodies too."""

    def of(graph):
        for node in graph.node:
            yield node.op_type
            for attr in node.attribute:
                yield from of(attr.g)

    return Counter(of(onnx.load(path, load_external_data=False).graph))


def _passes_through_python(x):
    if x.dtype != object:
        return x.dtype.kind in "biuf" and x.dtype.type.__module__ == "numpy"
    try:
        return all(isinstance(item, bytes) and item.decode() is not None for item in x.ravel())
    except UnicodeDecodeError:
        return False


def check_recording(recording, feeding, path, opset=None):
    """Gives why the case was not exported, or None if it was and has TensorFlow's results."""
    function, feeds = as_function(recording, *FEEDINGS[feeding])
    if not all(map(_passes_through_python, (*feeds.values(), *recording.results))):
        return "ONNX Runtime takes no such arrays from Python"
    options = Options(opset)
    try:
        main = prepare(function, list(feeds), backend.needs(options))
        outputs = [f"output{at}" for at in range(len(recording.results))]
        backend.write(Program(main, list(feeds), outputs), path, options)
    except UnsupportedError as error:
        return str(error)
    for found, expected in zip(run(path, *feeds.values()), recording.results, strict=True):
        recordings.assert_close(found, expected, recording.tolerance, recording.name)
    return None


def exported(sketch, outputs, folder, *functions, **options):
    """The path of the file, which has passed ONNX's checker."""
    path = folder / "model.onnx"
    inputs = [name for name, node in sketch.nodes.items() if node.op == "Placeholder"]
    source = sketch.wire(*functions)
    pbconv.export(source, path, inputs=inputs, outputs=outputs, **{"verify": False, **options})
    onnx.checker.check_model(path, full_check=True)
    return path


def assert_agrees(sketch, outputs, folder, *feed_sets, functions=(), tolerance=None, **options):
    """Export once, and compare with pbconv's runtime on each list of inputs. Gives the ops."""
    path, model = exported(sketch, outputs, folder, *functions, **options), sketch.load(*functions)
    inputs = [name for name, node in sketch.nodes.items() if node.op == "Placeholder"]
    for args in feed_sets:
        args = [
            np.asarray(x, sketch.nodes[name].attrs["dtype"].numpy) for name, x in zip(inputs, args)
        ]
        expected = model.run(dict(zip(inputs, args)), outputs)
        for name, found in zip(outputs, run(path, *args), strict=True):
            recordings.assert_close(found, expected[name], tolerance, name)
    return ops_in(path)


def normal(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(np.float32)
