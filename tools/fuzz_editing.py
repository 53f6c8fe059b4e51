"""Fuzz the lossless tree, through `fmt` and splicing.

Random messages are written in random layouts, and some texts are mutated. If the reader takes a
text, formatting must keep its meaning and its comments and must settle, and splicing must make it
say any changed message and count the comments that it removes.
"""

import random
import re
import time
from collections import Counter
from unittest import mock

from fuzz_text import MOST_CPU_SECONDS, fill, mutate, outcome, random_layout, random_message

from pbconv.formats.text import layout, tree
from pbconv.formats.text.differences import differing_lines
from pbconv.formats.text.layout import formatted
from pbconv.formats.text.original import spliced
from pbconv.formats.text.printing import Printout

STRING_OR_COMMENT = re.compile(rb"""(?s)"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|(#[^\r\n]*)""")


def comments(text):
    return [found.rstrip() for found in STRING_OR_COMMENT.findall(text) if found]


def serialized(message):
    return message.SerializeToString(deterministic=True)


def random_text(rng):
    message = random_message(rng)
    if hasattr(message, "node") and rng.random() < 0.3:  # Nodes that repeat take a shortcut.
        message.node.extend(list(message.node) * 3)
    if rng.random() < 0.6:
        text = random_layout(rng, message).encode()
    else:
        text = formatted(b"".join(Printout(message)), compact=rng.random() < 0.5)
    if rng.random() < 0.5:
        notes = [b"\n"] * 8 + [b"  # after\n", b"\n# above\n", b"\n\n", b"\n\n# apart\n\n"]
        text = re.sub(rb"\n", lambda _: rng.choice(notes), text)
    return text.replace(b"\n", rng.choice([b"\n", b"\n", b"\r\n", b"\r"]))


def change(rng, message):
    """Clear, fill, or add to or take from a field, somewhere within `message`."""
    while (fields := message.ListFields()) and rng.random() < 0.9:
        field, held = rng.choice(fields)
        is_map = field.message_type and field.message_type.GetOptions().map_entry
        if rng.random() < 0.1:
            return message.ClearField(field.name)
        if hasattr(held, "ListFields"):
            message = held
            continue
        if isinstance(held, str | bytes | int | float):
            break
        key = rng.choice(sorted(held)) if is_map else rng.randrange(len(held))
        if rng.random() < 0.2:
            return held.__delitem__(key)
        if not is_map and rng.random() < 0.3:
            return held.reverse() if rng.random() < 0.3 else held.insert(key, rng.choice(held))
        if not hasattr(held[key], "ListFields"):
            break
        message = held[key]
    return fill(rng, message, 2)


def patched(old, hunks):
    lines, result, at = old.splitlines(), [], 0
    for line in hunks:
        if line.startswith(b"@@"):
            start = int(re.match(rb"@@ -(\d+)", line)[1]) - 1
            result, at = result + lines[at:start], start
        elif not line.startswith(b"\\"):
            result += [line[1:]] * (line[:1] != b"-")
            at += line[:1] != b"+"
    return result + lines[at:]


def check_formatting(text, document):
    for compact in (False, True):
        result = formatted(text, compact)
        assert serialized(outcome(result).message) == serialized(document.message), text
        assert comments(result) == comments(text), text
        assert formatted(result, compact) == result == formatted(result), text
        assert patched(text, differing_lines(text, result)) == result.splitlines(), text
        if b"\r" not in text:  # One within a string counts as a line's end, but not in a frame.
            with mock.patch.object(tree, "SMALL", 0), mock.patch.object(layout, "SMALL", 0):
                assert formatted(text, compact) == result, text


def check_splicing(rng, text, document):
    (message := type(document.message)()).CopyFrom(document.message)
    assert spliced(document, text, message) == (text, []), text
    for _ in range(rng.choice([1, 2, 6])):
        change(rng, message)
    result, losses = spliced(document, text, message)  # It reads its result back.
    lost = Counter(comments(text)) - Counter(comments(result))
    assert not Counter(comments(result)) - Counter(comments(text)), (text, result)
    told = [int(loss.split()[0]) for loss in losses if "comment" in loss]
    assert sum(told) == sum(lost.values()), (text, result)


def fuzz(count, seed=0):
    """Check `count` texts, and count how they fared."""
    rng, tally = random.Random(seed), Counter()
    for _ in range(count):
        text = random_text(rng)
        if rng.random() < 0.3:
            text = mutate(rng, text)
        document = outcome(text)
        if isinstance(document, str) or not document.is_text_format or document.text != text:
            tally["refused"] += 1
            continue
        start = time.process_time()
        check_formatting(text, document)
        check_splicing(rng, text, document)
        assert time.process_time() - start < 5 * MOST_CPU_SECONDS, text
        tally["edited"] += 1
    return tally
