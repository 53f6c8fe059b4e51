"""The best classes among an output's scores."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, printable

TOP_FOR_LABELS = 5
NO_SCORES = "--top needs an output with a vector of scores; choose one with -o"


def ranked(rows: Array, top: int, softmax: bool = False) -> tuple[Array, Array]:
    """The indices and the scores of each row's best. Ties go to the lower class; NaN comes last."""
    descending = -rows if rows.dtype.kind == "f" else ~rows
    order = np.argsort(descending, axis=1, kind="stable")[:, :top]
    return order, np.take_along_axis(_softmax(rows) if softmax else rows, order, 1)


def _softmax(rows: Array) -> Array:
    wide = rows.astype(np.float64)
    with np.errstate(all="ignore"):
        powers = np.exp(wide - wide.max(1, keepdims=True))
        shares: Array = powers / powers.sum(1, keepdims=True)
    return shares.astype(np.promote_types(rows.dtype, np.float32))


def fitted_labels(labels: Sequence[str], count: int) -> Sequence[str] | None:
    """An empty line is no class. Where it might be one, the count decides."""
    named = [label for label in labels if label]
    return next((names for names in (named, labels) if len(names) == count), None)


def check_labels(labels: Sequence[str], classes: Mapping[str, int]) -> None:
    """They must name the classes of some output."""
    if not any(fitted_labels(labels, count) for count in classes.values()):
        found = ", ".join(f"{name} has {count:,} classes" for name, count in classes.items())
        count = sum(map(bool, labels))
        hint = "; is a background class missing?" if count + 1 in classes.values() else ""
        raise PbconvError(printable(f"--labels has {count:,} names, one a line, but {found}{hint}"))


def own_labels(results: Mapping[str, Array], shape: tuple[int, ...]) -> Array | None:
    """A classification signature names each of its scores, in an output of the same shape."""
    names = results.get("classes", results.get("all_classes"))
    return names if names is not None and names.dtype == object and names.shape == shape else None
