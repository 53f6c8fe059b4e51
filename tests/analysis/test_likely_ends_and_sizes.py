"""The likely inputs, outputs and sizes, and the run line that `inspect` makes of them."""

import shlex
from functools import partial

import numpy as np
import pytest
from command_line import as_json, invoke
from saved import SAVED, copy_of
from sketches import FLOAT, INT, STRING, Sketch

import pbconv
from pbconv.formats.reading import read_document
from pbconv.graph import ShapeAttr

WINDOW = {"strides": (1, 1, 1, 1), "padding": "VALID"}


def run_as_printed(path):
    line = as_json("inspect", path)["run"]
    return line, as_json(*shlex.split(line)[1:])["outputs"]


def text(g, value):
    return g.const(np.array(value, object))


def flattened_image(g):
    features = g.add("Conv2D", g.feed("x", FLOAT, None), np.ones((5, 5, 2, 1)), **WINDOW)
    g.add("MatMul", g.add("Reshape", features, [1, -1]), np.ones((24 * 24, 3)), name="y")
    return "x=1,28,28,2"


def odd_width(g):
    g.add("MatMul", g.feed("x", FLOAT, None), np.ones((37, 3)), name="y")
    return "x=1,37"


def related_sizes(g):
    small, large = (g.feed(name, FLOAT, (None, None, None, 9)) for name in ("a", "b"))
    enlarged = g.add("DepthToSpace", small, block_size=3)
    g.add("AddV2", enlarged, large, name="y")
    return "b=1,192,192,9"


def recorded_shape(g):
    shapes = {"_output_shapes": (ShapeAttr((None, 7)),)}
    g.add("Neg", g.add("Placeholder", name="x", dtype=FLOAT, **shapes), name="y")
    return "x=1,7"


def queued(g):
    types = {"component_types": (FLOAT, INT)}
    queue = g.add("FIFOQueueV2", shapes=(ShapeAttr((None, 5)), ShapeAttr(())), **types)
    g.add("Neg", g.add("QueueDequeueManyV2", queue, 8, name="batch", **types), name="y")
    return "batch=1,64,5"


@pytest.mark.parametrize(
    "build", [flattened_image, odd_width, related_sizes, recorded_shape, queued]
)
def test_sizes_are_found(tmp_path, build):
    expected = build(g := Sketch())
    line, outputs = run_as_printed(g.write(tmp_path))
    assert expected in line and "y" in outputs


def wav(g, x):
    return g.add("DecodeWav", x, desired_samples=100)


def base64_image(g, x):
    pytest.importorskip("PIL")
    return g.add("DecodeJpeg", g.add("DecodeBase64", x), channels=3)


def numeral(g, x):
    return g.add("StringToNumber", g.add("Identity", x), out_type=INT)


def raw(g, x):
    return g.add("Reshape", g.add("DecodeRaw", x, out_type=FLOAT), [2, 3])


def example(g, x):
    keys = text(g, b"tags"), text(g, b"count"), text(g, b"weights")
    parsed = g.add(
        "ParseExample",
        g.add("ExpandDims", x, 0),
        text(g, []),
        *keys,
        text(g, []),
        np.zeros(3),
        Nsparse=1,
        Ndense=2,
        sparse_types=(STRING,),
        Tdense=(STRING, FLOAT),
        dense_shapes=(ShapeAttr(()), ShapeAttr((3,))),
    )
    return numeral(g, f"{parsed}:3")


@pytest.mark.parametrize("build", [wav, base64_image, numeral, raw, example])
def test_strings_are_what_their_consumer_needs(tmp_path, build):
    g = Sketch()
    g.add("Identity", build(g, g.feed("x", STRING)), name="y")
    assert "y" in run_as_printed(g.write(tmp_path))[1]
    assert pbconv.optimize(g.wire()).unverified is None


def test_features_are_listed(tmp_path):
    g = Sketch()
    example(g, g.feed("x", STRING))
    (found,) = as_json("inspect", g.write(tmp_path))["inputs"]
    assert [tuple(feature.values()) for feature in found["features"]] == [
        ("count", "string", [], True),
        ("tags", "string", [None], False),
        ("weights", "float32", [3], False),
    ]
    assert "Features of x" in invoke("inspect", g.write(tmp_path)).stdout


def test_indices_span_their_table(tmp_path):
    g = Sketch()
    g.add("GatherV2", np.arange(9), g.add("Cast", g.feed("x", FLOAT, (90,)), DstT=INT), 0, name="y")
    assert set(run_as_printed(g.write(tmp_path))[1]["y"]["values"]) == set(range(9))


def test_words_come_from_the_vocabulary(tmp_path):
    g = Sketch()
    table = g.add("HashTableV2", key_dtype=STRING, value_dtype=INT)
    fill = g.add("LookupTableImportV2", table, text(g, [b"cat", b"dog"]), [1, 2])
    g.add("LookupTableFindV2", table, g.feed("x", STRING, (20,)), 0, name="y", after=[fill])
    assert set(run_as_printed(g.write(tmp_path))[1]["y"]["values"]) == {1, 2}


def training_graph(loss):
    g = Sketch()
    weights = g.add("VariableV2", name="w", dtype=FLOAT, shape=ShapeAttr((4, 4)))
    x, labels = (g.feed(name, FLOAT, (None, 4)) for name in ("x", "labels"))
    logits = g.add("MatMul", x, weights, name="logits")
    g.add("Mean", loss(g, logits, labels), [0, 1], name="loss")
    g.add("Sqrt", g.add("Mean", logits, [0, 1]), name="deviation")
    g.add("ApplyGradientDescent", weights, 0.1, g.add("Neg", weights, name="gradients/w"))
    return g


def squared(g, logits, labels):
    return g.add("Square", g.add("Sub", logits, labels))


def clipped_entropy(g, logits, labels):
    clipped = g.add("Maximum", g.add("Softmax", logits, name="scores"), 1e-7)
    return g.add("Mul", labels, g.add("Log", clipped))


def unused_softmax(g, logits, labels):
    g.add("Softmax", logits, name="scores")
    return g.add("SoftmaxCrossEntropyWithLogits", g.add("Reshape", logits, [-1, 4]), labels)


def adversarial(g, logits, labels):
    critic = g.add("VariableV2", name="critic", dtype=FLOAT, shape=ShapeAttr((4, 1)))
    fake = g.add("Tanh", logits, name="fake")
    return g.add("Sub", g.add("MatMul", fake, critic), g.add("MatMul", labels, critic))


def denoiser(g, noise, labels):
    return squared(g, g.add("Sub", "x", noise, name="clean"), labels)


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        (squared, "logits"),
        (clipped_entropy, "scores"),
        (unused_softmax, "scores"),
        (denoiser, "clean"),
        (adversarial, "fake"),
    ],
)
def test_a_training_graph_gives_its_prediction(loss, expected):
    assert [spec.name for spec in training_graph(loss).load().outputs] == [expected]


def test_a_frozen_graph_keeps_its_loss_last():
    g = Sketch()
    logits = g.add("MatMul", g.feed("x", FLOAT, (None, 2)), np.ones((2, 2)))
    g.add("Mean", logits, [0, 1], name="loss")
    g.add("Softmax", logits, name="scores")
    assert [spec.name for spec in g.load().outputs] == ["scores", "loss"]


def test_a_default_from_an_iterator_must_be_fed():
    g = Sketch()
    items = {"output_types": (FLOAT,), "output_shapes": (ShapeAttr((None, 2)),)}
    iterator = g.add("IteratorFromStringHandleV2", g.feed("handle", STRING), **items)
    default = g.add("IteratorGetNext", iterator, **items)
    g.add("Neg", g.add("PlaceholderWithDefault", default, name="x", shape=ShapeAttr((None, 2))))
    frozen = pbconv.freeze(g.wire())
    assert (frozen.inputs, frozen.unverified, frozen.nodes_after) == (["x"], None, 2)


def test_what_is_left_inside_a_loop_is_no_output():
    g = Sketch()

    def body(i, one):
        g.add("Neg", i, name="idle")
        return [g.add("AddV2", i, one)]

    (y,) = g.tf1_loop("loop", [g.feed("x", INT)], [g.const(1)], partial(g.add, "Less"), body)
    assert [spec.name for spec in g.load().outputs] == [y]


def test_the_arguments_of_a_dumped_function_are_inputs(tmp_path):
    g = Sketch()
    g.add("Neg", g.arg(FLOAT), name="y")
    assert "y" in run_as_printed(g.write(tmp_path))[1]


def test_a_signature_that_does_not_train_is_preferred(tmp_path):
    folder = copy_of("counter", tmp_path)
    saved = read_document(folder).message
    signatures = saved.meta_graphs[0].signature_def
    (key,) = [key for key in signatures if not key.startswith("__")][:1]
    signatures["a_step"].CopyFrom(signatures[key])
    signatures["echo"].CopyFrom(signatures[key])
    for info in signatures["echo"].outputs.values():
        info.name = next(iter(signatures[key].inputs.values())).name
    for other in [name for name in signatures if name not in ("a_step", "echo")]:
        del signatures[other]
    pbconv.write_graph(saved, folder / "saved_model.pb")
    assert "--signature echo" in run_as_printed(folder)[0]


def test_only_what_the_signature_uses_is_counted():
    found = as_json("inspect", SAVED / "keras_model")
    assert found["ops"]["While"] == 1 and found["unused_unsupported_ops"] == []
