"""The smallest edits that make a text say another message."""

from __future__ import annotations

import io
import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import groupby
from typing import Any

from google.protobuf import message_factory, text_format

from pbconv.formats.text.edits import Edit, Editor
from pbconv.formats.text.fields import Field, fields_of
from pbconv.formats.text.layout import on_one_line
from pbconv.formats.text.matching import matched_names, matched_nodes
from pbconv.formats.text.printing import Printout
from pbconv.formats.text.reader import parse_text
from pbconv.formats.text.tree import Entry, Tree
from pbconv.proto.graph_pb2 import FunctionDef, NodeDef

_MOST_ALIGNED = 64
"""difflib takes cubic time at worst. Longer lists are matched by position."""

Matches = dict[int, int]
"""For each new value that has one, the index of the old value whose text it keeps."""


@dataclass
class _Block:
    entry: Entry
    message: Any
    """Its descriptor."""
    fields: list[Entry]
    indent: bytes


def map_entry(tree: Tree, field: Field, entry: Entry, key_only: bool = False) -> Any:
    """One `key` and `value` of a map, as the text has it."""
    if key_only:
        text = b"\n".join(tree.text[key.start : key.end] for key in tree.within(entry, b"key"))
    else:
        text = tree.text[entry.value + 1 : entry.end - 1]
    return parse_text(text, message_factory.GetMessageClass(field.message), "")


def fingerprint(value: Any) -> Hashable:
    """Equal for values that text spells alike. `==` is wrong for NaN and for -0."""
    if isinstance(value, float):
        return repr(value), math.copysign(1, value)
    if isinstance(value, str | bytes | int):
        return value
    serialized: bytes = value.SerializeToString(deterministic=True)
    return serialized


class Splicer:
    """Nodes and functions stay in the text's order, since their order means nothing."""

    def __init__(self, tree: Tree, renamed: Mapping[str, str] | None = None) -> None:
        self.tree, self.editor, self._renamed = tree, Editor(tree), renamed

    def edits(self, entry: Entry, old: Any, new: Any, outer: bytes | None = None) -> Iterator[Edit]:
        """`entry` is the block that says `old`, and `outer` its indent."""
        fields = list(self.tree.fields(entry))
        if any(field.name.startswith(b"[") for field in fields):  # An Any, written out.
            yield Edit(entry.value, entry.end, b"{ %b }" % on_one_line(b"any", _printed(new)))
            return
        block = _Block(entry, new.DESCRIPTOR, fields, self.editor.indent_of(fields, outer))
        before, after = ({f.name: value for f, value in m.ListFields()} for m in (old, new))
        for name, field in fields_of(block.message).items():
            if field.name not in before and field.name not in after:
                continue
            slots = self.tree.values(fields, name)
            was, now = getattr(old, field.name), getattr(new, field.name)
            if field.message and field.message.GetOptions().map_entry:
                yield from self._map(block, field, slots, was, now)
            elif field.repeated:
                yield from self._repeated(block, field, slots, list(was), list(now))
            elif field.name in after or (field.unset_record and not field.is_string):
                # The text may give a field its default first, and then its value.
                matches = {0: len(slots) - 1} if slots else {}
                yield from self._changed(block, field, slots, [was] * len(slots), [now], matches)
                if not slots:
                    yield self._placed(block, field, [now])
            else:
                yield from map(self.editor.remove, slots)

    def _map(
        self, block: _Block, field: Field, slots: list[Entry], old: Any, new: Any
    ) -> Iterator[Edit]:
        gone = [key for key in old if key not in new]
        added = sorted(key for key in new if key not in old)
        changed = {k: k for k in new if k in old and fingerprint(old[k]) != fingerprint(new[k])}
        if not (gone or added or changed):
            return
        keys = [map_entry(self.tree, field, slot, key_only=True).key for slot in slots]
        pair: Any = message_factory.GetMessageClass(field.message)
        is_renamed = len(gone) == len(added) == 1 and keys.count(gone[0]) == 1
        if is_renamed and fingerprint(old[gone[0]]) == fingerprint(new[added[0]]):
            changed[gone.pop()] = added.pop()
        last = {key: at for at, key in enumerate(keys)}  # Of equal keys, the last counts.
        for was, now in changed.items():
            values = pair(key=was, value=old[was]), pair(key=now, value=new[now])
            yield from self.edits(slots[last[was]], *values, block.indent)
        kept = [at for at, key in enumerate(keys) if key in new or key in changed]
        # A new key goes in front of the first one that sorts after it.
        places, following = [], iter(kept)
        place = next(following, None)
        for key in added:
            while place is not None and keys[place] < key:
                place = next(following, None)
            places.append((place, pair(key=key, value=new[key])))
        yield from self._rearranged(block, field, slots, kept, places)

    def _repeated(
        self, block: _Block, field: Field, slots: list[Entry], old: list[Any], new: list[Any]
    ) -> Iterator[Edit]:
        names = _names(field, new)
        if names and len(set(names)) == len(names):  # Between equal names, the order matters.
            if field.message is NodeDef.DESCRIPTOR:
                # The renames are those of one graph, and a SavedModel may have more.
                is_renamed = self._renamed is not None and field.name == "node" and old != new
                matches = matched_nodes(old, new, self._renamed if is_renamed else None)
            else:
                matches = matched_names(_names(field, old), names)
        elif (
            field.name == "input"
            and not self._renamed
            and sorted(old) == sorted(new)
            and old != new
        ):
            for at, old_at in matched_names(old, new).items():
                yield from self.editor.move(slots[old_at], slots[at]) if at != old_at else ()
            return
        else:
            matches = _aligned(list(map(fingerprint, old)), list(map(fingerprint, new)))
        yield from self._changed(block, field, slots, old, new, matches)
        # A new value goes in front of all the old ones that follow it, and so of all its readers.
        places: list[tuple[int | None, Any]] = []
        place = None
        for at in reversed(range(len(new))):
            if at not in matches:
                places.append((place, new[at]))
            elif place is None or matches[at] < place:
                place = matches[at]
        yield from self._rearranged(block, field, slots, sorted(matches.values()), places[::-1])

    def _changed(
        self,
        block: _Block,
        field: Field,
        slots: list[Entry],
        old: list[Any],
        new: list[Any],
        matches: Matches,
    ) -> Iterator[Edit]:
        for at, old_at in matches.items():
            slot = slots[old_at]
            if fingerprint(old[old_at]) == fingerprint(new[at]):
                continue
            if field.message:
                yield from self.edits(slot, old[old_at], new[at], block.indent)
                continue
            value = _spelt(field, new[at])
            if self.tree.text.startswith(b"'", slot.value):  # The printer escapes both quotes.
                value = b"'%b'" % value[1:-1]
            yield Edit(slot.value, slot.end, value)

    def _rearranged(
        self,
        block: _Block,
        field: Field,
        slots: list[Entry],
        kept: list[int],
        places: list[tuple[int | None, Any]],
    ) -> Iterator[Edit]:
        """Remove the slots that are not kept, and add each value before its slot, or last."""
        if len(kept) < len(slots):
            yield from self.removals(block.fields, field, {slots[at] for at in kept})
        for place, group in groupby(places, lambda found: found[0]):
            values = [value for _, value in group]
            if not kept:
                yield self._placed(block, field, values)
                continue
            anchor = slots[kept[-1] if place is None else place]
            if anchor.is_item:
                items = [_item(field, value) for value in values]
                yield from self.editor.insert_items(anchor, items, is_after=place is None)
            elif place is None:
                fields = _fields(field, values)
                yield self.editor.insert_after(anchor, block.entry, fields, block.indent)
            else:
                yield self.editor.insert_before(anchor, block.entry, _fields(field, values))

    def removals(self, fields: Sequence[Entry], field: Field, kept: set[Entry]) -> Iterator[Edit]:
        """Of all of one field's values that are not `kept`."""
        for entry in fields:
            items = self.tree.values([entry], field.name.encode())
            left = [item for item in items if item in kept]
            if items and not left:
                yield self.editor.remove(entry)
            elif items:
                yield from (self.editor.remove(item) for item in items if item not in kept)
                if left[-1] != items[-1]:  # A list cannot end in a comma.
                    yield Edit(left[-1].after - 1, left[-1].after)

    def _placed(self, block: _Block, field: Field, values: list[Any]) -> Edit:
        """A field that is new goes where the printer would put it."""
        known = fields_of(block.message)
        earlier = [
            entry
            for entry in block.fields
            if known[entry.name].descriptor.number <= field.descriptor.number
        ]
        anchor = earlier[-1] if earlier else None
        return self.editor.insert_after(anchor, block.entry, _fields(field, values), block.indent)


def _names(field: Field, values: list[Any]) -> list[str]:
    if field.message is FunctionDef.DESCRIPTOR:
        return [function.signature.name for function in values]
    return [node.name for node in values] if field.message is NodeDef.DESCRIPTOR else []


def _aligned(old: list[Hashable], new: list[Hashable]) -> Matches:
    if len(old) == len(new) or max(len(old), len(new)) > _MOST_ALIGNED:
        return {at: at for at in range(min(len(old), len(new)))}
    # Values put around the old ones, as around the strides for height and width.
    extra = len(new) - len(old)
    if starts := [at for at in range(extra + 1) if new[at : at + len(old)] == old]:
        start = min(starts, key=lambda at: abs(2 * at - extra))
        return {start + at: at for at in range(len(old))}
    return {
        at: old_at
        for _, i, i_end, j, j_end in SequenceMatcher(None, old, new).get_opcodes()
        for old_at, at in zip(range(i, i_end), range(j, j_end))
    }


def _printed(message: Any) -> bytes:
    return b"".join(Printout(message))


def _spelt(field: Field, value: Any) -> bytes:
    if isinstance(value, float) and math.isnan(value) and math.copysign(1, value) < 0:
        return b"-nan"
    text_format.PrintFieldValue(field.descriptor, value, out := io.StringIO(), as_utf8=True)
    return out.getvalue().encode()


def _item(field: Field, value: Any) -> bytes:
    if not field.message:
        return _spelt(field, value)
    return b"{ %b }" % on_one_line(field.name.encode(), _printed(value))


def _fields(field: Field, values: list[Any]) -> bytes:
    name = field.name.encode()
    if field.message:
        return b"".join(b"%b {\n%b}\n" % (name, _printed(value)) for value in values)
    return b"".join(b"%b: %b\n" % (name, _spelt(field, value)) for value in values)
