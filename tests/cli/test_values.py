import os
from pathlib import Path

import numpy as np
import pytest
from command_line import as_json, echo_graph, invoke, refusal
from fuzz_values import fuzz
from PIL import Image
from sketches import FLOAT, Sketch

from pbconv.base import dtypes
from pbconv.data.random_values import random_input


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fed(value, shape=None, dtype="float32", flags=()):
    found = as_json("run", echo_graph(Path(), shape, dtype), "-i", value, *flags)
    return found["outputs"]["y"]["values"]


def test_files():
    np.save("a=b é.npy", np.array([1.5, 2], ">f8"))
    np.savez("many.npz", x=[1], **{"a=b": [2]})
    np.savez("one.npz", [3])
    Path("v.json").write_bytes("[\r\n4]\r\n".encode("utf-8-sig"))
    assert fed("a=b é.npy") == fed("x=a=b é.npy") == fed("x:0=a=b é.npy") == [1.5, 2]
    assert [fed(v) for v in ("many.npz", "many.npz[a=b]", "one.npz", "v.json")] == [
        [1],
        [2],
        [3],
        [4],
    ]


def test_strings():
    Path("sound.wav").write_bytes(b"RIFF\0\0")
    assert fed("@sound.wav", (), "string") == "RIFF\0\0"
    assert fed("x=@sound.wav", (None,), "string") == ["RIFF\0\0"]
    assert fed('["a=b", "é"]', None, "string") == ["a=b", "é"]


def test_an_archive_feeds_inputs_by_its_keys():
    sketch = Sketch()
    sketch.add("Sub", sketch.feed("a", FLOAT, None), sketch.feed("b", FLOAT, None), name="y")
    np.savez("in.npz", b=1, a=3, other=0)
    path = sketch.write(Path())
    assert as_json("run", path, "-i", "in.npz")["outputs"]["y"]["values"] == 2
    assert "2 inputs (a, b), so write NAME=" in refusal("run", path, "-i", "1")
    assert "twice" in refusal("run", path, "-i", "a=1", "-i", "a:0=1")


@pytest.mark.parametrize(
    ("dtype", "value", "words"),
    [
        ("int32", "1.5", "1.5"),
        ("uint8", "[256]", "256"),
        ("float32", "1e999", "too large"),
        ("float32", "[[1],[2,3]]", "must be float32"),
        ("float32", "[1,", "Expecting value"),
        ("float32", "data.csv", "FILE.npy"),
        ("float32", "gone.npy", "gone.npy: No such file"),
        ("float32", "xx=1", "did you mean 'x'"),
        ("float32", "@graph.pb", "leave out the @"),
        ("string", "photo.jpg", "@FILE"),
    ],
)
def test_refusals(dtype, value, words):
    assert words in refusal("run", echo_graph(Path(), None, dtype), "-i", value)


@pytest.mark.parametrize(
    ("dtype", "words"), [("<U1", "not Unicode"), (">U1", "not Unicode"), ([("a", "U1")], "records")]
)
def test_arrays_with_impossible_characters(dtype, words):
    np.save("x.npy", np.frombuffer(b"\xff" * 4, dtype))
    assert words in refusal("run", echo_graph(Path(), None, "string"), "-i", "x.npy")


class _Trap:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


@pytest.mark.parametrize(
    "flags", [("-i", "t.npy"), ("-i", "t.npz"), ("-i", "1", "--expect", "t.npz")]
)
def test_nothing_is_unpickled(flags):
    np.save("t.npy", np.array([_Trap()]))
    np.savez("t.npz", y=np.array([_Trap()]))
    assert "pickled" in refusal("run", echo_graph(Path()), *flags)
    assert not os.path.exists("unpickled")


@pytest.mark.parametrize(
    ("dtype", "value"), [("string", '["a", ""]'), ("string", '"a\\u0000"'), ("bfloat16", "[1.5]")]
)
def test_saved_values_can_be_fed_again(dtype, value):
    first = fed(value, None, dtype, ("--save", "out.npz"))
    assert fed("out.npz[y]", None, dtype) == first


PIXELS = np.arange(2 * 4 * 3, dtype=np.uint8).reshape(2, 4, 3) * 10


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        (None, PIXELS[None]),
        ((None, None, 3), PIXELS),
        ((None, 3, None, None), PIXELS.transpose(2, 0, 1)[None]),
        ((2, 2, 4, 3), [PIXELS, PIXELS]),
        ((None, 2, 5), np.asarray(Image.fromarray(PIXELS).convert("L").resize((5, 2), 2))[None]),
    ],
)
def test_an_image_takes_the_layout_of_its_input(shape, expected):
    Image.fromarray(PIXELS).save("p.PNG")
    np.testing.assert_array_equal(fed("p.PNG", shape), expected)


def test_an_image_is_turned_upright_and_scaled():
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(PIXELS).save("p.png", exif=exif)
    found = fed("p.png", flags=("--mean", "1,2,3", "--scale", "1/2"))
    np.testing.assert_array_equal(found[0], (np.rot90(PIXELS, -1) - [1.0, 2, 3]) / 2)
    said = invoke("run", echo_graph(Path()), "-i", "p.png", "--input-shape", "1,6,5,1").stderr
    assert "4x2 RGB, turned upright, converted to grey, resized to 5x6" in said


def test_sixteen_bit_images_are_not_clipped():
    Image.fromarray(np.array([[0, 0x8000]], np.uint16)).save("p.png")
    assert fed("p.png", (None, None, 1)) == [[[0], [128]]]


def test_images_that_do_not_fit():
    Image.fromarray(PIXELS).save("p.png")
    Path("text.jpg").write_text("not found")
    assert "not that of an image" in refusal("run", echo_graph(Path(), (1, 784)), "-i", "p.png")
    run = ("run", echo_graph(Path()), "-i")
    assert "is not an image" in refusal(*run, "text.jpg")
    assert "3 channels" in refusal(*run, "p.png", "--mean", "1,2")
    assert "only to images" in refusal(*run, "1", "--scale", "2")


@pytest.mark.parametrize("shape", [(), (0,), (2, 3)])
def test_random_inputs_of_every_type(shape):
    for dtype in dtypes.ALL[:23]:
        if dtype.kind != "handle":
            value = random_input(dtype, shape, np.random.default_rng(0))
            assert (value.dtype, value.shape) == (dtype.numpy, shape)


def test_fuzzed_values():
    outcomes = fuzz(1000, seed=0)
    assert min(outcomes["result"], outcomes["refusal"]) > 50
