"""TFLite_Detection_PostProcess, with LiteRT's kernel as the oracle, and suppression by class."""

import numpy as np
import pytest
from exported import needs_runtime, run_file
from sketches import FLOAT, Sketch

import pbconv
from pbconv.graph import FuncRef
from pbconv.verify.loaders import LOADERS

OP = "TFLite_Detection_PostProcess"
COUNT = 40
ATTRS = {
    **{"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0, "num_classes": 3},
    **{"max_detections": 6, "max_classes_per_detection": 1},
    **{"nms_score_threshold": 0.5, "nms_iou_threshold": 0.3},
}
KINDS = {
    "fast": {},
    "fast, two classes a box": {"max_classes_per_detection": 2, "max_detections": 30},
    "fast, more classes than there are": {"max_classes_per_detection": 4},
    "fast, no background or threshold": {"num_classes": 4, "nms_score_threshold": 0.0},
    "regular": {"use_regular_nms": True, "max_detections": 30},
    "regular, capped": {
        **{"use_regular_nms": True, "detections_per_class": 1},
        "max_classes_per_detection": 2,
    },
}
ANCHORS = np.random.default_rng(0).uniform(0.2, 0.6, (COUNT, 4)).astype(np.float32)


def detector(batch=1, **attrs):
    sketch = Sketch()
    ends = (
        sketch.feed("boxes", FLOAT, (batch, COUNT, 6)),
        sketch.feed("p", FLOAT, (batch, COUNT, 4)),
    )
    sketch.add(OP, *ends, ANCHORS, name="found", **ATTRS | attrs)
    return sketch, [f"found:{port}" for port in range(4)]


def samples():
    """Many detections, then few with scores at the threshold, then none: stale rows would show."""
    random = np.random.default_rng(1)
    for top in (1.0, 0.5, 0.0):
        scores = random.random((1, COUNT, 4), np.float32) * top
        scores[0, [3, 9], [1, 2]] = top
        encodings = random.normal(0, 3, (1, COUNT, 6)).astype(np.float32)
        yield {"boxes": encodings, "p": scores if top else scores - 1}


def check(target, sketch, outputs, every_feeds, path):
    needs_runtime(target)
    every_feeds = list(every_feeds)
    ends = {"inputs": list(every_feeds[0]), "outputs": outputs}
    pbconv.export(sketch.wire(), path, to=target, verify=False, **ends)
    file, model = LOADERS[target](path), sketch.load()
    for feeds in every_feeds:
        expected = model.run(feeds, outputs).values()
        for found, wanted in zip(file.run(list(feeds.values())), expected, strict=True):
            np.testing.assert_allclose(found, wanted, atol=1e-5, strict=True)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("target", ["tflite", "onnx"])
def test_the_kernel_agrees_with_litert_and_with_its_decomposition(target, kind, tmp_path):
    check(target, *detector(**KINDS[kind]), samples(), tmp_path / "model")
    assert (OP.encode() in (tmp_path / "model").read_bytes()) or target != "tflite"


@pytest.mark.parametrize("kind", ["fast, two classes a box", "regular"])
def test_stablehlo_suppresses_in_a_loop(kind, tmp_path):
    check("stablehlo", *detector(**KINDS[kind]), samples(), tmp_path / "model")


def test_the_samples_have_detections():
    sketch, outputs = detector()
    counts = [sketch.load().run(feeds, outputs)["found:3"].item() for feeds in samples()]
    assert counts[0] > 2 and counts[1:] == [2, 0]


@pytest.mark.parametrize(
    ("attrs", "message"),
    [({"batch": 2}, "batch size"), ({"num_classes": 2}, "2 columns")],
)
def test_inputs_that_do_not_fit_are_refused(attrs, message):
    sketch, outputs = detector(**attrs)
    feeds = {name: x.repeat(attrs.get("batch", 1), 0) for name, x in next(samples()).items()}
    with pytest.raises(pbconv.PbconvError, match=message):
        sketch.load().run(feeds, outputs)


def test_a_function_that_implements_the_op_is_the_op(tmp_path):
    needs_runtime("tflite")
    stub, caller, (direct, outputs) = Sketch(), Sketch(), detector()
    for _ in range(3):
        stub.arg(FLOAT)
    function = stub.function("stub", [stub.const(0.0) for _ in range(4)], [FLOAT] * 4)
    ends = caller.feed("boxes", FLOAT, (1, COUNT, 6)), caller.feed("p", FLOAT, (1, COUNT, 4))
    types = {"Tin": (FLOAT,) * 3, "Tout": (FLOAT,) * 4}
    caller.add("PartitionedCall", *ends, ANCHORS, name="found", f=FuncRef("stub"), **types)
    proto = caller.proto(function)
    marker = proto.library.function[0].attr["_implements"].func
    marker.name = OP
    for name, value in direct.proto().node[-1].attr.items():
        marker.attr[name].CopyFrom(value)
    feeds, wire = next(samples()), proto.SerializeToString()
    pbconv.export(wire, tmp_path / "a.tflite", inputs=list(feeds), outputs=outputs, feeds=feeds)
    in_file = run_file("tflite", tmp_path / "a.tflite", *feeds.values())
    for found in (pbconv.load(wire).run(feeds, outputs).values(), in_file):
        for x, wanted in zip(found, direct.load().run(feeds, outputs).values(), strict=True):
            np.testing.assert_allclose(x, wanted, atol=1e-5)


@pytest.mark.parametrize(
    ("box_classes", "per_class", "total", "attrs"),
    [(1, 2, 20, {}), (3, 4, 20, {"pad_per_class": True, "clip_boxes": False}), (1, 9, 3, {})],
)
def test_combined_suppression_in_built_in_ops(box_classes, per_class, total, attrs, tmp_path):
    sketch, random = Sketch(), np.random.default_rng(2)
    boxes = sketch.feed("boxes", FLOAT, (None, None, box_classes, 4))
    scores = sketch.feed("p", FLOAT, (None, None, 3))
    limits = per_class, total, 0.2, 0.25
    sketch.add("CombinedNonMaxSuppression", boxes, scores, *limits, name="found", **attrs)
    # Coarse values give ties, flipped boxes and boxes of no area.
    every_feeds = [
        {
            "boxes": random.integers(-1, 7, (*sizes, box_classes, 4)).astype(np.float32) / 5,
            "p": random.integers(0, 8, (*sizes, 3)).astype(np.float32) / 8,
        }
        for sizes in ((1, 1), (3, 17), (2, 5))
    ]
    check("tflite", sketch, [f"found:{port}" for port in range(4)], every_feeds, tmp_path / "a")
