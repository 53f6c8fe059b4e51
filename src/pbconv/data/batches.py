"""One batch of feeds, read from a data set or generated."""

from typing import NamedTuple

from pbconv.base.dtypes import Array


class Batch(NamedTuple):
    feeds: dict[str, Array]
    """By the names of the part's inputs, in their order."""
    rows: int
    is_filled_up: bool
    """Whether copies of the last row pad it to a fixed batch size."""
