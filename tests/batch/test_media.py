"""Images and sounds, in one run and with `--each`."""

import wave

import numpy as np
import pytest
import soundfile
from command_line import DIGITS, MODEL, as_json, echo_graph, invoke, refusal
from data_sets import read_csv, read_lines, scored
from PIL import Image
from sketches import FLOAT, STRING, Sketch

import pbconv

PIXELS = np.random.default_rng(0).integers(0, 256, (8, 16, 3), np.uint8)


@pytest.fixture
def photo(tmp_path):
    (tmp_path / "in").mkdir()
    Image.fromarray(PIXELS).save(path := tmp_path / "in/a.png")
    return path


def pixels_of(path):
    with Image.open(path) as image:
        return np.asarray(image)


def test_bgr_and_crop(photo, tmp_path):
    model = echo_graph(tmp_path, (1, 8, 8, 3))
    expected = PIXELS[None, :, 4:12, ::-1] - np.array([1, 2, 3])
    result = as_json("run", model, "-i", photo, "--bgr", "--crop", "--mean", "1,2,3")
    np.testing.assert_array_equal(result["outputs"]["y"]["values"], expected)
    loaded = pbconv.load_image(photo, pbconv.load(model), bgr=True, crop=True, mean=[1, 2, 3])
    np.testing.assert_array_equal(loaded, expected)
    assert "--bgr needs colours" in refusal("run", MODEL, "-i", photo, "--bgr")


@pytest.mark.parametrize("shape", [None, (None,) * 4])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_the_channels_are_those_that_the_graph_needs(shape, channels, photo, tmp_path):
    sketch = Sketch()
    x, kernel = sketch.feed("x", FLOAT, shape), np.ones((1, 1, channels, 1))
    y = sketch.add("Conv2D", x, kernel, strides=(1, 1, 1, 1), padding="SAME")
    sketch.add("AddV2", y, np.zeros(1), name="y")
    model = sketch.write(tmp_path)
    assert f"as NHWC [1,8,16,{channels}]" in invoke("run", model, "-i", photo).stderr
    assert pbconv.load_image(photo, pbconv.load(model)).shape == (1, 8, 16, channels)
    assert pbconv.run_each(model, photo, tmp_path / "out.npz").rows == 1


def test_softmax(tmp_path):
    model = echo_graph(tmp_path, (None, 3))
    best = as_json("run", model, "-i", "[[1000, 1001, 0]]", "--top", 1, "--softmax")
    score = pytest.approx(1 / (1 + np.exp(-1)))
    assert best["outputs"]["y"]["top"] == [[{"index": 1, "label": None, "score": score}]]
    (data := tmp_path / "in.csv").write_text("a,b,c\n1000,1001,0\n")
    pbconv.run_each(model, data, out := tmp_path / "out.jsonl", top=1, softmax=True)
    assert read_lines(out) == [{"label": 1, "score": score}]


@pytest.mark.parametrize("shape", [(1, None, None, 3), (None, None, 3), (1, 3, 8, 16)])
@pytest.mark.parametrize(
    "flags", [[], ["--scale", "1/255"], ["--mean", "120,110,100", "--scale", "1/58", "--bgr"]]
)
def test_an_image_output_goes_to_png(shape, flags, photo, tmp_path):
    model = echo_graph(tmp_path, shape)
    invoke("run", model, "-i", photo, *flags, "--save", tmp_path / "out.png")
    np.testing.assert_array_equal(pixels_of(tmp_path / "out.png"), PIXELS)
    invoke("run", model, "--each", photo.parent, *flags, "--save", f"{tmp_path}/all/")
    np.testing.assert_array_equal(pixels_of(tmp_path / "all/a.png"), PIXELS)
    assert read_csv(tmp_path / "all/index.csv") == [{"file": str(photo), "y": "a.png"}]


def test_values_that_are_no_pixels_need_a_range(tmp_path):
    args = (
        "run",
        echo_graph(tmp_path),
        "-i",
        "[[0, 1000], [0, 0]]",
        "--save",
        out := tmp_path / "o.png",
    )
    assert "--range LOW,HIGH" in refusal(*args)
    assert not out.exists()
    invoke(*args, "--range", "0,5000")
    assert pixels_of(out).tolist() == [[0, 51], [0, 0]]
    assert "not one image" in refusal("run", MODEL, "--random", "--save", out)


def test_images_of_one_name_and_of_different_sizes_beside_a_table(photo, tmp_path):
    Image.fromarray(PIXELS[:, :8]).save(photo.with_suffix(".bmp"))
    (photo.parent / "b.jpg").write_text("no image")
    model, out = echo_graph(tmp_path, (None, None, None, 3)), tmp_path / "out.csv"
    assert "b.jpg: the file is not an image" in refusal(
        "run", model, "--each", photo.parent, "--save", out
    )
    assert {path.name for path in tmp_path.iterdir()} == {"in", "graph.pb"}
    pbconv.run_each(model, photo.parent, out, skip_bad=True)
    assert [row["y"] for row in read_csv(out)] == ["out_images/a.png", "out_images/a-1.png", ""]
    np.testing.assert_array_equal(pixels_of(tmp_path / "out_images/a.png"), PIXELS[:, :8])
    np.testing.assert_array_equal(pixels_of(tmp_path / "out_images/a-1.png"), PIXELS)


def test_images_are_never_replaced_by_their_results(photo, tmp_path):
    model = echo_graph(tmp_path, (None, None, None, 3))
    for source in (photo, photo.parent):
        assert "would replace" in refusal("run", model, "--each", source, "--save", photo.parent)


def test_a_folder_of_mixed_kinds_is_refused(tmp_path):
    with pytest.raises(pbconv.PbconvError, match="choose one kind with a pattern"):
        pbconv.run_each(MODEL, DIGITS, tmp_path / "out.csv")


@pytest.mark.parametrize(
    ("shape", "dtype", "expected"),
    [
        ((None,), "float32", [0.25, -0.5]),
        ((None, 3), "float32", [0.25, -0.5, 0]),
        ((None, 2), "float32", [[0.5, 0], [-0.5, -0.5]]),
        ((None, 1, None), "float32", [[0.25, -0.5]]),
        ((None, 2, None), "float32", [[0.5, -0.5], [0, -0.5]]),
        ((1, None, 1), "int16", [[8192], [-16384]]),
    ],
)
def test_sounds(shape, dtype, expected, tmp_path):
    with wave.open(str(path := tmp_path / "a.wav"), "wb") as file:
        file.setparams((2, 2, 8000, 0, "NONE", ""))
        file.writeframes(np.array([2**14, 0, -(2**14), -(2**14)], "<i2").tobytes())
    pbconv.run_each(echo_graph(tmp_path, shape, dtype), path, out := tmp_path / "out.jsonl")
    assert read_lines(out) == [{"file": str(path), "y": expected}]


@pytest.mark.parametrize(
    ("form", "kind"), [("WAV", "PCM_24"), ("WAV", "FLOAT"), ("WAVEX", "PCM_16"), ("FLAC", "PCM_16")]
)
def test_mono_in_any_encoding_goes_to_each_channel(form, kind, tmp_path):
    with soundfile.SoundFile(path := tmp_path / "a.wav", "w", 8000, 1, kind, format=form) as file:
        file.title = "even"  # With its NUL, the tag needs a byte of padding.
        file.write([0.25, 0.5, -0.25, -0.5])
    (row,) = scored(echo_graph(tmp_path, (None, None, 2)), path)
    assert row["y"] == [[0.25] * 2, [0.5] * 2, [-0.25] * 2, [-0.5] * 2]


@pytest.mark.parametrize(
    ("shape", "cut", "message"),
    [
        ((None, None, None), 0, "not samples and channels"),
        ((None, 124, 129), 0, "not samples and channels"),
        ((None, None, 2), 0, "has 3 channels, but must have 2"),
        ((None, None), 60, "is cut short"),
    ],
)
def test_a_sound_that_does_not_fit_is_refused(shape, cut, message, tmp_path):
    soundfile.write(path := tmp_path / "a.wav", np.zeros((100, 3)), 8000)
    path.write_bytes(path.read_bytes()[: -cut or None])
    with pytest.raises(pbconv.PbconvError, match=message):
        scored(echo_graph(tmp_path, shape), path)


@pytest.mark.parametrize(
    ("out", "mine"), [("t.csv", "t_images/a.png"), ("t/", "t/a.png"), ("t/", "t/index.csv")]
)
def test_results_replace_only_the_results_of_an_earlier_run(out, mine, photo, tmp_path):
    args = ("run", echo_graph(tmp_path), "--each", photo, "--save", f"{tmp_path}/{out}")
    (mine := tmp_path / mine).parent.mkdir()
    mine.write_bytes(photo.read_bytes())
    assert "no earlier run" in refusal(*args)
    assert mine.read_bytes() == photo.read_bytes()
    mine.unlink()
    invoke(*args)
    invoke(*args)


def test_sounds_must_have_one_rate(tmp_path):
    for rate in (8000, 16000):
        with wave.open(str(tmp_path / f"{rate}.wav"), "wb") as file:
            file.setparams((1, 2, rate, 0, "NONE", ""))
            file.writeframes(bytes(4))
    with pytest.raises(pbconv.PbconvError, match=r"16000\.wav: it is at 16,000 Hz"):
        pbconv.run_each(echo_graph(tmp_path, (None,)), tmp_path, tmp_path / "out.csv")


def test_an_image_given_for_all_items_is_prepared_like_them(photo, tmp_path):
    sketch = Sketch()
    images = [sketch.feed(name, FLOAT, (1, 8, 8, 3)) for name in ("content", "style")]
    sketch.add("Sub", *images, name="y")
    args = ("--each", photo, "-i", f"style={photo}", "--scale", "1/255", "--bgr")
    invoke("run", sketch.write(tmp_path), *args, "--save", tmp_path / "out.npz")
    with np.load(tmp_path / "out.npz") as arrays:
        np.testing.assert_array_equal(arrays["y"], np.zeros((1, 8, 8, 3)))


def test_a_decoder_of_unknown_shape_gets_one_file_at_a_time(photo, tmp_path):
    sketch = Sketch()
    sketch.add("DecodePng", sketch.feed("x", STRING, None), channels=3, name="y")
    pbconv.run_each(sketch.write(tmp_path), [photo, photo], tmp_path / "out.npz")
    with np.load(tmp_path / "out.npz") as arrays:
        np.testing.assert_array_equal(arrays["y"], [PIXELS, PIXELS])


@pytest.mark.parametrize("shape", [(), (None,), None])
def test_a_string_input_takes_the_bytes(shape, photo, tmp_path):
    sketch = Sketch()
    sketch.add("StringLength", sketch.feed("x", STRING, shape), name="y")
    pbconv.run_each(sketch.write(tmp_path), photo, out := tmp_path / "out.jsonl")
    assert read_lines(out) == [{"file": str(photo), "y": photo.stat().st_size}]


def test_a_file_is_encoded_for_a_graph_that_decodes_base64(photo, tmp_path):
    sketch = Sketch()
    sketch.add("StringLength", sketch.add("DecodeBase64", sketch.feed("x", STRING)), name="y")
    pbconv.run_each(sketch.write(tmp_path), photo, out := tmp_path / "out.jsonl")
    assert read_lines(out)[0]["y"] == photo.stat().st_size
