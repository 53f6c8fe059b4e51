import numpy as np
import pytest
from command_line import DIGITS, MODEL, as_json, calling_graph, echo_graph, invoke, refusal
from sketches import FLOAT, STRING, Sketch

DIGIT = ("run", MODEL, "-i", DIGITS / "digit.npy")
RECORDED = dict(np.load(DIGITS / "digit.npz"))


def test_the_demo():
    labels = DIGITS / "labels.txt"
    result = invoke("run", MODEL, "-i", DIGITS / "digit.png", "--top", 3, "--labels", labels)
    title, best, *others = result.stdout.splitlines()
    assert (title, len(others)) == ("probabilities: float32[1,10]", 2)
    assert best.split()[::2] == ["7", "seven"]
    assert "8x8 grey" in result.stderr


@pytest.mark.parametrize("flags", [(), ("--no-optimize",), ("--threads", 1)])
def test_saves_what_tensorflow_computed(tmp_path, flags):
    invoke(*DIGIT, "-o", "conv1/Relu", "-o", "probabilities", "--save", tmp_path / "o.npz", *flags)
    saved = np.load(tmp_path / "o.npz")
    assert list(saved) == ["conv1/Relu", "probabilities"]
    for name, value in saved.items():
        np.testing.assert_allclose(value, RECORDED[name], atol=1e-5)


def test_one_output_may_go_to_npy(tmp_path):
    invoke(*DIGIT, "--save", path := tmp_path / "o.npy")
    assert np.load(path).argmax() == 7
    assert "one array" in refusal(*DIGIT, "-o", "image", "-o", "scaled", "--save", path)
    assert ".npz" in refusal(*DIGIT, "--save", tmp_path / "model.pb", code=2)


def test_top_of_a_batch():
    found = as_json("run", MODEL, "-i", f"{DIGITS}/batch.npz[image]", "--top", 1)
    best = [row[0]["index"] for row in found["outputs"]["probabilities"]["top"]]
    assert best == np.load(DIGITS / "batch.npz")["probabilities"].argmax(1).tolist()


@pytest.mark.parametrize(
    ("dtype", "value", "order"),
    [("float32", "[1,NaN,3,3]", [2, 3, 0, 1]), ("uint8", "[0,255,7]", [1, 2, 0])],
)
def test_top_order(tmp_path, dtype, value, order):
    found = as_json("run", echo_graph(tmp_path, None, dtype), "-i", value, "--top", 9)
    assert [best["index"] for best in found["outputs"]["y"]["top"][0]] == order


@pytest.mark.parametrize(
    "data",
    [
        "ant\nbée\n".encode(),
        "ant \r\nbée\r\n\r\n".encode("utf-8-sig"),
        "ant\r\nbée".encode("utf-16"),
        "\nant\r\rbée".encode(),
    ],
)
def test_label_files(tmp_path, data):
    (path := tmp_path / "noms é.txt").write_bytes(data)
    found = as_json("run", echo_graph(tmp_path), "-i", "[1,2]", "--labels", path)
    assert [best["label"] for best in found["outputs"]["y"]["top"][0]] == ["bée", "ant"]


def test_labels_that_do_not_fit(tmp_path):
    (path := tmp_path / "labels.txt").write_text("x\n" * 9)
    assert "9 names" in (message := refusal(*DIGIT, "--labels", path))
    assert "10 classes" in message
    path.write_bytes("bée\n".encode("latin-1") * 10)
    assert "UTF-8" in refusal(*DIGIT, "--labels", path)


def test_missing_inputs_are_listed_at_once_or_made_up(tmp_path):
    sketch = Sketch()
    sketch.add(
        "AddV2", sketch.feed("a", FLOAT, (None, 2)), sketch.feed("b", FLOAT, (None, None)), name="y"
    )
    sketch.feed("unused", FLOAT, None)
    run = ("run", sketch.write(tmp_path), "-o", "y")
    assert "a (float32[?,2]), b (float32[?,?]);" in refusal(*run)
    assert "--input-shape" in refusal(*run, "--random")
    run += ("--random", "--input-shape", "b=?,1")
    assert as_json(*run) == as_json(*run, "--seed", 0) != as_json(*run, "--seed", 1)
    assert as_json(*run, "-i", "b=[[1],[2],[3]]", "-o", "a")["outputs"]["a"]["shape"] == [3, 2]


def test_mistakes_get_one_clear_message():
    assert "'probabilities'" in refusal(*DIGIT, "-o", "probabilites")
    assert "[?,8,8,1], but has [2]" in refusal("run", MODEL, "-i", "[1,2]")
    assert "--top needs" in refusal(*DIGIT, "-o", "scaled/y", "--top", 1)
    assert "--max-file-bytes" in refusal(*DIGIT, "--max-file-bytes", "1k")
    assert "--timeout" in refusal(*DIGIT, "--timeout", "1e-9")


def test_save_all_and_expect(tmp_path):
    invoke(*DIGIT, "--save-all", path := tmp_path / "all.npz")
    assert np.load(path).keys() >= RECORDED.keys()
    comparison = as_json(*DIGIT, "--expect", DIGITS / "digit.npz")["comparison"]
    assert comparison == {"compared": len(RECORDED), "differences": [], "not_computed": []}

    changed = {name: RECORDED[name] * 1.01 for name in ("probabilities", "conv2/Relu")}
    np.savez(path, **changed, **{"conv1/Relu:0": RECORDED["conv1/Relu"], "other": 1})
    assert "conv2/Relu (Relu) is the first" in refusal(*DIGIT, "--expect", path)
    comparison = as_json(*DIGIT, "--expect", path, "--tolerance", 0.02)["comparison"]
    assert (comparison["compared"], comparison["not_computed"]) == (3, ["other"])

    np.savez(path, other=1)
    assert "['other']" in refusal(*DIGIT, "--expect", path)


@pytest.mark.parametrize(
    ("dtype", "value", "expected", "code"),
    [
        ("float32", "[1,NaN,Infinity]", [1, np.nan, np.inf], 0),
        ("float32", "[1,NaN]", [1, 2], 1),
        ("float32", "[1,2]", [1, np.inf], 1),
        ("float32", "[1,1]", [1], 1),
        ("float32", "[]", [], 0),
        ("float32", "1", "1", 1),
        ("int64", "[100000]", [100001], 1),
        ("string", '["é"]', ["é"], 0),
        ("string", '"a"', b"b", 1),
    ],
)
def test_what_counts_as_different(tmp_path, dtype, value, expected, code):
    np.savez(path := tmp_path / "ref.npz", y=expected)
    invoke("run", echo_graph(tmp_path, None, dtype), "-i", value, "--expect", path, code=code)


def test_tensors_in_functions_are_named_after_their_callers(tmp_path):
    invoke("run", calling_graph(tmp_path), "-i", "[[1,1,1]]", "--save-all", tmp_path / "all.npz")
    saved = {name: value[0, 0] for name, value in np.load(tmp_path / "all.npz").items()}
    assert saved == {"x": 1, "first/sum": 2, "first": 2, "second/sum": 4, "second": 4}


def test_check_finite(tmp_path):
    sketch = Sketch()
    sketch.add("Exp", sketch.add("Log", sketch.feed("x", FLOAT, None), name="log"), name="y")
    run = ("run", sketch.write(tmp_path), "--check-finite", "-i")
    invoke(*run, "[1,2]")
    assert "log (Log) is the first" in (message := refusal(*run, "[1,0]"))
    assert "1 infinite of 2 values, the first at [1]" in message
    assert "input x has 1 NaN" in refusal(*run, "NaN")


def test_profile_and_repeat(tmp_path):
    found = as_json(*DIGIT, "--profile", "--repeat", 2)
    assert found["latency"]["runs"] == 2
    ops = found["profile"]["ops"]
    assert sum(row["share"] for row in ops) == pytest.approx(1)
    assert all(row["gflops_per_second"] for row in ops if "Conv2D" in row["op"])
    assert sum(row["calls"] for row in ops if "Conv2D" in row["op"]) == 2
    assert "GFLOP/s" in invoke(*DIGIT, "--profile").stdout
    found = as_json("run", calling_graph(tmp_path), "--random", "--profile", "--no-optimize")
    assert {row["op"]: row["calls"] for row in found["profile"]["ops"]} == {"twice": 2, "AddV2": 2}


def test_a_value_without_a_name_goes_to_the_one_input_that_the_outputs_need(tmp_path):
    sketch = Sketch()
    sketch.add("Neg", sketch.feed("x", FLOAT, None), name="y")
    sketch.add("Sub", "y", sketch.feed("label", FLOAT, None), name="loss")
    args = ("run", sketch.write(tmp_path), "-i", "[2]")
    assert as_json(*args, "-o", "y")["outputs"]["y"]["values"] == [-2]
    assert "write NAME=" in refusal(*args)


def test_a_classifier_names_its_own_top_classes(tmp_path):
    sketch = Sketch()
    sketch.add("Identity", sketch.feed("x", FLOAT, None), name="scores")
    sketch.add("Identity", sketch.feed("names", STRING, None), name="classes")
    feeds = ("-i", "x=[[1,2],[4,3]]", "-i", 'names=[["a","b"],["c","d"]]')
    top = as_json("run", sketch.write(tmp_path), *feeds, "--top", 1)["outputs"]["scores"]["top"]
    assert [best["label"] for (best,) in top] == ["b", "c"]


def test_a_file_for_a_string_input_needs_its_at_sign(tmp_path):
    path = echo_graph(tmp_path, dtype="string")
    assert f"write @{path}" in refusal("run", path, "-i", path)


@pytest.mark.parametrize(
    ("flag", "said"), [("--scale", "values pixel * 2,"), ("--mean", "values (pixel - 2),")]
)
def test_the_note_on_an_image_has_only_the_steps_taken(flag, said):
    assert said in invoke("run", MODEL, "-i", DIGITS / "digit.png", flag, 2).stderr
