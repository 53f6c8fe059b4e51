import numpy as np
import pytest

from pbconv.ops.text.character_classes import as_character_class
from pbconv.ops.text.regexes import compiled, replace

CLASSES = [
    rb"""[!"#$%&()\*\+,-\./:;<=>?@\[\\\]^_`{|}~\']""",
    *rb"[^a-z] [[:punct:]]+ \s+ \W [a\pL] [\xe9] [\^a] - [\D]+".split(),
    "[é!]".encode(),
]
OTHERS = rb". ^ ab [a][b] [a]* []a] [^]a] \b [a]|b [a]+? [\Qa\E] (a)".split()
TEXTS = [b"", b"It's  a [b]-c^\\d!\n", "Café, ñ!".encode(), b"\xff!\xc3a", b"aab\x0b\t1"]


@pytest.mark.parametrize("pattern", CLASSES)
@pytest.mark.parametrize("rewrite", [b"", b" ", rb"<\0>"])
@pytest.mark.parametrize("everywhere", [True, False])
def test_a_batch_gives_what_re2_gives_for_each_text(pattern, rewrite, everywhere):
    def replaced(texts):
        return replace(
            np.array(texts, object), pattern, rewrite, replace_global=everywhere
        ).tolist()

    assert replaced(TEXTS) == [replaced([text])[0] for text in TEXTS]


def test_only_one_class_is_taken_for_one():
    assert as_character_class(CLASSES[0], compiled(CLASSES[0])).is_ascii
    assert not any(as_character_class(pattern, None) for pattern in OTHERS)
