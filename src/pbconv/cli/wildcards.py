"""The shells of Windows leave wildcards to the program."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable


def expanded(patterns: Iterable[str]) -> list[str]:
    return [
        path
        for pattern in patterns
        for path in ([] if os.path.lexists(pattern) else sorted(glob.glob(pattern))) or [pattern]
    ]
