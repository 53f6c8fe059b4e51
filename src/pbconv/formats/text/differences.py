"""A unified diff of two layouts of one text, in linear time.

difflib takes quadratic time on a graph, most of whose lines are alike. Here it is known that the
words are the same and in the same order, so lines match where as many of them have gone before.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any

# What `--compact` may add or take away, and white space.
_LAYOUT = re.compile(rb"[\s\[\],;:]+|\b(?:[ifbs]|type|\w+_val)\s*(?=:)")


def differing_lines(old: bytes, new: bytes) -> Iterator[bytes]:
    """The hunks, without line ends."""
    before, after = old.splitlines(keepends=True), new.splitlines(keepends=True)
    for hunk in _Matcher(before, after).get_grouped_opcodes():
        (_, i, _, j, _), (_, _, i_end, _, j_end) = hunk[0], hunk[-1]
        yield b"@@ -%d,%d +%d,%d @@" % (i + 1, i_end - i, j + 1, j_end - j)
        for tag, i, i_end, j, j_end in hunk:
            yield from _marked(b" " if tag == "equal" else b"-", before[i:i_end])
            if tag != "equal":
                yield from _marked(b"+", after[j:j_end])


def _marked(mark: bytes, lines: list[bytes]) -> Iterator[bytes]:
    for line in lines:
        yield mark + line.rstrip(b"\r\n")
        if not line.endswith((b"\r", b"\n")):
            yield rb"\ No newline at end of file"


class _Matcher(SequenceMatcher):  # type: ignore[type-arg]
    def __init__(self, before: list[bytes], after: list[bytes]) -> None:
        super().__init__()
        self._lines = before, after

    def get_matching_blocks(self) -> list[Any]:
        before, after = self._lines
        blocks: list[list[int]] = []
        i = j = lead = 0
        while i < len(before) and j < len(after):
            if lead == 0 and before[i] == after[j]:
                if blocks and blocks[-1][0] + blocks[-1][2] == i and sum(blocks[-1][1:]) == j:
                    blocks[-1][2] += 1
                else:
                    blocks.append([i, j, 1])
                i, j = i + 1, j + 1
            elif lead < 0 or (lead == 0 and _weight(after[j])):
                lead, i = lead + _weight(before[i]), i + 1
            else:
                lead, j = lead - _weight(after[j]), j + 1
        return [*blocks, (len(before), len(after), 0)]


def _weight(line: bytes) -> int:
    return len(_LAYOUT.sub(b"", line))
