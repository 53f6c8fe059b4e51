"""What the small recorded cases do not reach: sizes, limits, damage, and TensorFlow's own bugs."""

import io
import random
import struct
import sys

import fuzz_wav
import numpy as np
import pytest
from PIL import Image, PngImagePlugin

import pbconv
from pbconv.base import dtypes
from pbconv.formats.graphdef import encode_graph
from pbconv.graph import Graph, Node, Ref

RNG = np.random.default_rng(0)


def run(op, *inputs, **attrs):
    feeds = {f"in{index}": np.asarray(value) for index, value in enumerate(inputs)}
    nodes = {
        name: Node(name, "Placeholder", (), {"dtype": dtypes.from_numpy(value.dtype)})
        for name, value in feeds.items()
    }
    nodes["out"] = Node("out", op, tuple(map(Ref, feeds)), attrs)
    model = pbconv.load(encode_graph(Graph(nodes, producer=2000)))
    return model.run(feeds, ["out"])["out"]


def text(contents):
    return np.array(contents, object)


def image_file(kind):
    file = io.BytesIO()
    Image.fromarray(np.arange(9 * 7 * 3, dtype=np.uint8).reshape(9, 7, 3)).save(file, kind)
    return file.getvalue()


def test_damaged_wav_files_are_decoded_or_refused():
    assert 0 < fuzz_wav.fuzz(2000) < 2000


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF", "BMP", "WEBP"])
def test_damaged_images_are_decoded_or_refused(kind):
    chance = random.Random(kind)
    for _ in range(60):
        contents = bytearray(image_file(kind))
        contents[chance.randrange(len(contents))] = chance.randrange(256)
        try:
            assert run("DecodeImage", text(bytes(contents))).dtype == np.uint8
        except pbconv.PbconvError as error:
            while error.__cause__:
                error = error.__cause__
            assert isinstance(error, pbconv.PbconvError)


def test_an_images_size_is_checked_before_it_is_decoded():
    contents = bytearray(image_file("GIF"))
    contents[6:10] = struct.pack("<HH", 9000, 9000)
    with (
        pbconv.base.limits.applied(pbconv.Limits(tensor_bytes=2**20)),
        pytest.raises(pbconv.PbconvError, match="past the limit"),
    ):
        run("DecodeGif", text(bytes(contents)))


def test_pillows_other_formats_are_refused():
    with pytest.raises(pbconv.PbconvError, match="JPEG, PNG, GIF, BMP or WebP"):
        run("DecodeImage", text(image_file("PPM")))


def test_missing_pillow_is_named(monkeypatch):
    contents = image_file("PNG")
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    with pytest.raises(pbconv.UnsupportedError, match="pip install"):
        run("DecodePng", text(contents))


def test_a_huge_resize_is_refused():
    image = np.ones((1, 2, 2, 1), np.float32)
    with pytest.raises(pbconv.PbconvError, match="past the limit"):
        run("ResizeBilinear", image, np.int32([10**6, 10**6]), T=dtypes.FLOAT32)


def test_many_whole_image_crops_equal_a_resize():
    images, size = RNG.random((2, 9, 17, 8), np.float32), np.int32([33, 33])
    indices = RNG.integers(0, 2, 30, np.int32)
    boxes = np.tile(np.float32([0, 0, 1, 1]), (30, 1))
    crops = run("CropAndResize", images, boxes, indices, size, T=dtypes.FLOAT32)
    resized = run("ResizeBilinear", images, size, T=dtypes.FLOAT32, align_corners=True)
    np.testing.assert_array_equal(crops, resized[indices])


def test_a_fused_convolution_takes_every_image_of_a_batch():
    images = RNG.random((3, 4, 4, 1), np.float32)
    attrs = {"T": dtypes.FLOAT32, "mode": "REFLECT", "strides": (1,) * 4, "padding": "VALID"}
    paddings, filters = np.zeros((4, 2), np.int32), np.ones((1, 1, 1, 1), np.float32)
    np.testing.assert_array_equal(run("FusedPadConv2D", images, paddings, filters, **attrs), images)


def test_quantizing_to_32_bits_saturates():
    levels = run("QuantizeV2", np.float32([-2, 2]), *np.float32([-1, 1]), T=dtypes.QINT32)
    assert levels.tolist() == [-(2**31), 2**31 - 1]


def test_mfcc_refuses_frequencies_that_the_spectrogram_lacks():
    with pytest.raises(pbconv.PbconvError, match=r"ends at 2000\.0 Hz"):
        run("Mfcc", np.ones((1, 1, 33), np.float32), np.int32(4000))


def test_a_png_with_a_long_text_is_decoded():
    notes, file = PngImagePlugin.PngInfo(), io.BytesIO()
    notes.add_text("workflow", "x" * 3_000_000, zip=True)
    Image.new("L", (2, 1), 7).save(file, "PNG", pnginfo=notes)
    assert run("DecodePng", text(file.getvalue())).tolist() == [[[7], [7]]]
