"""What a model takes from each item of a data set, and how many items at once."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cached_property

from pbconv.analysis.channels import with_channels
from pbconv.analysis.consumers import Content, Use
from pbconv.analysis.dimensions import Dimensions
from pbconv.analysis.features import features
from pbconv.analysis.needs import Needs, hinted_shape
from pbconv.analysis.survey import Survey
from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, printable
from pbconv.base.phrases import abridged
from pbconv.base.shapes import Shape
from pbconv.batch.chunks import Field
from pbconv.batch.media import has_batch_dimension
from pbconv.batch.sources import MEDIA, File, check_one_kind
from pbconv.kernel.facts import Fact

_ROW_VALUES = 64
"""An item with more values than this is taken for a sequence or a picture, not a table's row."""
_BATCH_OF_ROWS = 1024
_BATCH_OF_OTHERS = 64
_BATCH_VALUES = 2**21
_OPEN_SIZE = 256
_FILE_VALUES = 2**17


class Intake:
    def __init__(
        self, survey: Survey, given: Sequence[str], fetches: Sequence[str], files: Sequence[File]
    ) -> None:
        """`given` are the inputs that are the same for all items."""
        self._survey = survey
        check_one_kind(files)
        self._first_file = files[0]
        self._kind = kind = files[0].kind
        self._fetched = {name: survey.ref(name, is_output=True) for name in fetches}
        refs = list(self._fetched.values())
        names = survey.needed_inputs([survey.ref(name) for name in given], refs)
        if not names:
            raise PbconvError("the outputs need no input, so there is none for --each to feed")
        if kind in MEDIA and len(names) > 1:
            message = f"{kind} files feed one input, but the outputs need {abridged(names, 10)}"
            raise PbconvError(printable(f"{message}; give the others with -i NAME=VALUE"))
        self._needs = Needs(survey, [*given, *names], refs)
        self._facts = {name: self._fact(name) for name in names}
        self.unbatched = {name for name in names if not self._is_batched(name)}
        self.inputs = [self._field(name) for name in names]

    def _fact(self, name: str) -> Fact:
        ref = self._survey.ref(name)
        fact = Fact(self._survey.fact(ref).dtype, hinted_shape(self._survey, ref))
        if fact.dtype is dtypes.STRING and fact.shape is None:
            # A decoder takes one file, unless a loop hands it the files of a batch.
            is_scalar = self._is_file(name) and self._needs.sizes({})[name] == ()
            return Fact(fact.dtype, () if is_scalar else None)
        if self._kind == "image" and fact.dtype is not dtypes.STRING:
            return with_channels(self._survey.names, ref, fact, list(self._fetched.values()))
        return fact

    def _is_batched(self, name: str) -> bool:
        fact = self._facts[name]
        if self._kind in MEDIA and fact.dtype is not dtypes.STRING:
            return has_batch_dimension(self._first_file, name, fact)
        return fact.shape != ()

    def _field(self, name: str) -> Field:
        dtype, shape = self._facts[name].dtype, self._facts[name].shape
        if dtype is None:
            raise PbconvError(printable(f"the type of input {name} is not known"))
        return Field(name, dtype, shape if name in self.unbatched or not shape else shape[1:])

    @cached_property
    def features(self) -> dict[str, list[Field]]:
        """Of each input that is an Example."""
        found = {}
        for field in self.inputs:
            content = self._content(field.name) if field.dtype is dtypes.STRING else None
            if content and content[0] is Content.EXAMPLE:
                found[field.name] = [
                    Field(part.name, part.dtype, part.shape, field.name, part.is_required)
                    for part in features(self._needs.consumers, content[1])
                ]
        return found

    def _content(self, name: str) -> tuple[Content, Use] | None:
        return self._needs.consumers.content(self._needs.place(name))

    def takes_base64(self, field: Field) -> bool:
        content = self._content(field.name) if field.dtype is dtypes.STRING else None
        return content is not None and content[0] is Content.BASE64

    def _is_file(self, name: str) -> bool:
        content = self._content(name)
        return content is not None and content[0] in (Content.IMAGE, Content.WAV)

    @cached_property
    def fixed_batch(self) -> int | None:
        sizes = {
            name: 1 if name in self.unbatched else (fact.shape or (None,))[0]
            for name, fact in self._facts.items()
        }
        if len(fixed := set(sizes.values()) - {None}) > 1:
            listed = ", ".join(f"{name} takes {size}" for name, size in sizes.items() if size)
            hint = "give an input that is the same for all items with -i NAME=VALUE"
            raise PbconvError(printable(f"the inputs' batch sizes differ: {listed}; {hint}"))
        return fixed.pop() if fixed else None

    def batch(self, asked: int | None) -> int:
        if (fixed := self.fixed_batch) and asked not in (None, fixed):
            raise PbconvError(
                f"the model takes batches of {fixed}, so --batch cannot be {asked}; "
                "`pbconv edit --batch` changes that"
            )
        return fixed or asked or self._usual_batch()

    def _usual_batch(self) -> int:
        fields = [part for field in self.inputs for part in self.features.get(field.name, [field])]
        values = sum(map(self._likely_values, fields))
        if values <= _ROW_VALUES * len(fields):
            return _BATCH_OF_ROWS
        return min(_BATCH_OF_OTHERS, 1 << max(_BATCH_VALUES // values, 1).bit_length() - 1)

    def _likely_values(self, field: Field) -> int:
        if field.example:
            return shapes.size(field.shape) or 1
        is_file = field.dtype is dtypes.STRING and self._is_file(field.name)
        if is_file or (self._kind in MEDIA and not shapes.is_static(field.shape)):
            return _FILE_VALUES
        return math.prod(size or _OPEN_SIZE for size in field.shape or ())

    def dimensions(self, constants: Mapping[str, Array]) -> Dimensions:
        given = {name: Fact.of(value) for name, value in constants.items()} | self._facts
        return Dimensions(self._survey, list(given), list(self._fetched.values()), given)

    @cached_property
    def output_shapes(self) -> Mapping[str, Shape]:
        return {name: hinted_shape(self._survey, ref) for name, ref in self._fetched.items()}

    def likely_batch_axis(self, output: str) -> int | None:
        """The first, unless its size rules that out. Runs show whether it is right."""
        if not (shape := self.output_shapes[output]):
            return 0 if shape is None else None
        return (
            0 if shape[0] in ((1,) if self.unbatched else (None, self.fixed_batch or 1)) else None
        )

    def singles(self, axes: Mapping[str, int | None]) -> set[str]:
        """The outputs that have one value for each item."""
        return {
            name
            for name, shape in self.output_shapes.items()
            if shape and all(size == 1 for axis, size in enumerate(shape) if axis != axes[name])
        }
