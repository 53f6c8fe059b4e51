"""Generated inputs of the kind that a graph needs: records, files, words and valid indices."""

from __future__ import annotations

import base64
import io
import math
import wave
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from pbconv.analysis.consumers import LOOKUPS, STRING_SPLITS, Consumers, Content, Place, Use
from pbconv.analysis.features import features
from pbconv.analysis.input_pipelines import listed_shape
from pbconv.base import dtypes, extras, limits, shapes
from pbconv.base.dtypes import Array, DType
from pbconv.data.random_values import USUAL, Spread, padded_unevenly, random_input
from pbconv.graph.attrs import to_bytes
from pbconv.graph.order import MEASURES, reachable
from pbconv.kernel.state import State, resource_key
from pbconv.ops.state.tables import Table
from pbconv.schema.op_sets import DIVISIONS, RESIZES

_SAMPLE_RATE = 16_000
_IMAGE_SIDE = 224
_WORDS_IN_A_TEXT = 4
_DEEPEST = 8
# A divisor below 1 could enlarge the image without bound.
_SIZE_DIVISORS = (4, 6)
_IMAGE_FORMATS = {"DecodePng": "PNG", "DecodeGif": "GIF", "DecodeBmp": "BMP", "DecodeWebP": "WEBP"}
_EXAMPLE_LISTS = {"string": "bytes_list", "float32": "float_list", "int64": "int64_list"}


class InputGenerator:
    """Where the graph says nothing of an input, its values are those of `random_input`."""

    def __init__(
        self,
        consumers: Consumers,
        state: Callable[[], State],
        rng: np.random.Generator,
        spread: Spread = USUAL,
    ) -> None:
        """`state` gives the loaded tables. It is called only if one is looked into."""
        self._consumers = consumers
        self._state = state
        self._rng = rng
        self._spread = spread
        self._depth = 0

    def inputs(
        self,
        places: Mapping[str, Place],
        types: Mapping[str, DType],
        sizes: dict[str, tuple[int, ...]],
    ) -> dict[str, Array]:
        """A value for each name in `types`. `sizes` also has those of the inputs that are given."""
        steps = min((shape[1] for shape in sizes.values() if len(shape) > 1), default=1)
        made = {}
        seed = self._rng.integers(2**32) if self._spread.is_uneven else 0
        for name, dtype in types.items():
            shape = sizes[name]
            if dtype.name in ("int32", "int64") and self._is_length(places[name], name):
                limits.check_tensor(shape, dtype.itemsize)
                made[name] = np.full(shape, steps, dtype.numpy)
                if self._spread.is_uneven and steps > 1:
                    made[name].ravel()[1:] = self._rng.integers(1, steps, made[name].size)[1:]
                continue
            made[name] = self.value(places[name], dtype, shape)
            # The usual floats avoid 0, which many ops have no answer for.
            may_be_zero = dtype.kind != "float" or self._spread.floats != USUAL.floats
            if self._spread.is_uneven and may_be_zero and _may_be_sequences(dtype, shape):
                # With one seed, tokens and their mask end at the same step.
                made[name] = padded_unevenly(made[name], np.random.default_rng(seed))
        return made

    def _is_length(self, place: Place, name: str) -> bool:
        """Whether an input says how much of each sequence in another is in use."""
        uses = self._consumers.uses(place)
        if any(use.node.op == "ReverseSequence" and use.position == 1 for use in uses):
            return True
        return name.lower().rstrip("s").endswith(("len", "length"))

    def value(self, place: Place, dtype: DType, shape: tuple[int, ...]) -> Array:
        plain = random_input(dtype, shape, self._rng, self._spread)
        if self._depth >= _DEEPEST:
            return plain
        self._depth += 1
        try:
            if dtype is dtypes.STRING:
                made = self._strings(place, plain.size)
            else:
                made = self._numbers(place, dtype, plain.size)
        finally:
            self._depth -= 1
        return plain if made is None else np.array(made, dtype.numpy).reshape(shape)

    def _numbers(self, place: Place, dtype: DType, count: int) -> Any:
        if dtype.numpy.kind not in "iuf":
            return None
        is_setting = dtype.kind == "float" and count == 1
        if is_setting and (setting := idle_dropout(self._consumers, place)) is not None:
            return setting
        uses = self._consumers.uses(place)
        if is_setting and any(map(_divides_an_image_size, uses)):
            return self._rng.uniform(*_SIZE_DIVISORS)
        if bounds := [bound for use in uses if (bound := self._index_bound(use))]:
            largest = 2 ** min(8 * dtype.itemsize - 1, 62)
            return self._rng.integers(0, min(*bounds, largest), count)
        if dtype.kind != "float":
            for use in uses:
                if use.node.op in LOOKUPS and (keys := self._keys(use)):
                    return self._chosen(keys, count)
        return None

    def _index_bound(self, use: Use) -> int | None:
        op = use.node.op
        if op == "OneHot" and use.position == 0:
            depth = self._consumers.fact(use.input(1)).value
            return int(depth) if depth is not None and not depth.ndim and depth > 0 else None
        if op not in ("Gather", "GatherV2", "ResourceGather") or use.position != 1:
            return None
        table = self._consumers.fact(use.input(0))
        shape = (table.content or table).shape
        axis = self._consumers.fact(use.input(2)).value if op == "GatherV2" else np.array(0)
        is_plain = axis is not None and not axis.any() and not use.node.attrs.get("batch_dims")
        return shape[0] if shape and is_plain else None

    def _strings(self, place: Place, count: int) -> Sequence[bytes] | None:
        if not (found := self._consumers.content(place)):
            return None
        content, use = found
        if content is Content.KEY:
            return self._texts(place, count)
        makers: dict[Content, Callable[[Use], bytes]] = {
            Content.EXAMPLE: self._example,
            Content.WAV: self._wav,
            Content.IMAGE: self._image,
            Content.BASE64: self._base64,
            Content.RAW: self._raw,
            Content.NUMBER: self._numeral,
        }
        return [makers[content](use) for _ in range(count)]

    def _texts(self, place: Place, count: int) -> list[bytes] | None:
        uses = self._consumers.uses(place)
        tables = [self._keys(use) for use in uses if use.node.op in LOOKUPS]
        if not (words := [word for keys in tables for word in keys if isinstance(word, bytes)]):
            return None
        if not any(use.node.op in STRING_SPLITS for use in uses):
            return self._chosen(words, count)
        lengths = (_WORDS_IN_A_TEXT + self._spread.is_uneven * (i % 3) for i in range(count))
        return [b" ".join(self._chosen(words, length)) for length in lengths]

    def _keys(self, lookup: Use) -> list[Any]:
        """Of a table that was loaded with the model, or that the graph fills from constants."""
        handle = self._consumers.source(lookup.input(0))
        node = handle.instance.function.body.nodes[handle.ref.node]
        table = self._state().resources.get((Table, resource_key(node)))
        if isinstance(table, Table) and table.entries and not table.key_shape:
            return list(table.entries)
        for use in self._consumers.direct_uses(handle):
            is_filling = use.node.op in ("LookupTableImport", "LookupTableImportV2")
            if is_filling and (keys := self._consumers.fact(use.input(1)).constant):
                return list(keys.array().ravel())
        return []

    def _chosen(self, choices: Sequence[Any], count: int) -> list[Any]:
        return [choices[index] for index in self._rng.integers(0, len(choices), count)]

    def _example(self, parser: Use) -> bytes:
        from pbconv.proto.example_pb2 import Example

        example = Example()
        for feature in features(self._consumers, parser):
            count = math.prod(1 if size is None else size for size in feature.shape)
            values = self.value(feature.values, feature.dtype, (count,))
            stored = example.features.feature[to_bytes(feature.name).decode(errors="replace")]
            getattr(stored, _EXAMPLE_LISTS[feature.dtype.name]).value.extend(values.tolist())
        return example.SerializeToString(deterministic=True)

    def _wav(self, decoder: Use) -> bytes:
        channels = min(max(decoder.node.attrs["desired_channels"], 1), 64)
        wanted = decoder.node.attrs["desired_samples"]
        shape = (wanted if wanted > 0 else _SAMPLE_RATE, channels)
        limits.check_tensor(shape, 2)
        with wave.open(stream := io.BytesIO(), "wb") as file:
            file.setparams((channels, 2, _SAMPLE_RATE, 0, "NONE", ""))
            file.writeframes(self._rng.integers(-(2**13), 2**13, shape, np.int16).tobytes())
        return stream.getvalue()

    def _image(self, decoder: Use) -> bytes:
        """Of the size that the graph recorded for the result, if it did."""
        pillow = extras.require("PIL.Image", package="pillow", extra="image")
        recorded = listed_shape(decoder.node, "_output_shapes", 0) or ()
        sides = recorded[:2] if len(recorded) == 3 else (None, None)
        shape = (*(side or _IMAGE_SIDE for side in sides), 3)
        image = pillow.fromarray(random_input(dtypes.UINT8, shape, self._rng))
        image.save(stream := io.BytesIO(), _IMAGE_FORMATS.get(decoder.node.op, "JPEG"))
        return stream.getvalue()

    def _base64(self, decoder: Use) -> bytes:
        return base64.urlsafe_b64encode(self.value(decoder.output(), dtypes.STRING, ()).item())

    def _raw(self, decoder: Use) -> bytes:
        """As many values as the first Reshape takes."""
        count = 1
        for use in self._consumers.uses(decoder.output()):
            if use.node.op == "Reshape" and use.position == 0:
                shape = self._consumers.fact(use.output()).shape or ()
                count = shapes.size(size for size in shape if size) or 1
                break
        return self.value(decoder.output(), decoder.node.attrs["out_type"], (count,)).tobytes()

    def _numeral(self, parser: Use) -> bytes:
        return str(self.value(parser.output(), parser.node.attrs["out_type"], ())).encode()


def _may_be_sequences(dtype: DType, shape: tuple[int, ...]) -> bool:
    """Tokens or a mask as [batch, steps], or floats as [batch, steps, features]."""
    ranks = {"int": 2, "bool": 2, "float": 3}
    return len(shape) == ranks.get(dtype.kind) and min(shape[:2]) > 1


def _divides_an_image_size(use: Use) -> bool:
    """Whether the size that an image is resized to is worked out by dividing by this input."""
    if use.node.op not in DIVISIONS or use.position != 1:
        return False
    nodes = use.instance.function.body.nodes

    def operands(name: str) -> list[str]:
        return [] if nodes[name].op in MEASURES else [ref.node for ref in nodes[name].inputs]

    sizes = [node.inputs[-1].node for node in nodes.values() if node.op in RESIZES]
    return use.node.name in reachable(sizes, operands)


def idle_dropout(consumers: Consumers, place: Place) -> float | None:
    """If a float says how much to drop out, the value at which nothing is."""
    for use in consumers.uses(place):
        if use.node.op in ("Add", "AddV2") and _meets_noise(use):
            return 1.0
        if use.node.op == "GreaterEqual" and _meets_noise(use):
            return 0.0
        if use.node.op == "Sub" and use.position == 1:  # The rate is 1 - keep_prob, or the reverse.
            for later in consumers.uses(use.output()):
                if later.node.op in ("Add", "AddV2", "GreaterEqual") and _meets_noise(later):
                    return float(later.node.op == "GreaterEqual")
    return None


def _meets_noise(use: Use) -> bool:
    """Whether the other operand is uniform noise, which TF1 scales and shifts first."""
    nodes = use.instance.function.body.nodes
    node = nodes[use.node.inputs[1 - use.position].node]
    for _ in range(2):
        if node.op in ("Add", "AddV2", "Mul") and node.inputs:
            node = nodes[node.inputs[0].node]
    return node.op == "RandomUniform"
