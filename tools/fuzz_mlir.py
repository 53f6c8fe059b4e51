"""Mutate MLIR, and read and check it. Each input must give a result or a PbconvError."""

import random
import re
from contextlib import suppress
from pathlib import Path

import pbconv

SEEDS = Path(__file__).resolve().parent.parent / "testdata/mlir"
_TOKEN = re.compile(rb'"[^"\n]*"|[%@#!^]?[\w.$]+|->|\s+|.', re.DOTALL)
_ODD = (
    *(b"-1", b"0", b"0x", b"1e999", b"9" * 30, b"4294967296", b"?", b"*", b"unit", b"\xff", b"\\"),
    *(b'""', b'"\\FF"', b"[]", b"{}", b"[[1]]", b"[1, true]", b"@main", b"%0#99", b"%0:0", b"//"),
    *(b"\n// -----\n", b"!tf_executor.control", b"() -> ()", b"dense<>", b"tensor<*xi4>", b"{-#"),
)
_LIMITS = pbconv.Limits(tensor_bytes=2**20)


def mutated(tokens, others, chance):
    tokens = list(tokens)
    for _ in range(chance.choice((1, 1, 1, 2, 4))):
        at = chance.randrange(len(tokens))
        kind = chance.random()
        if kind < 0.55:  # Another token of its kind leaves most texts readable.
            tokens[at] = chance.choice(others[tokens[at][:1].isalpha() or tokens[at][:1]])
        elif kind < 0.7:
            tokens[at] = chance.choice(_ODD)
        elif kind < 0.8:
            tokens[at] = b""
        elif kind < 0.9:
            start = chance.randrange(len(tokens))
            tokens[at:at] = tokens[start : start + chance.randrange(40)]
        else:
            lines = b"".join(tokens).splitlines(keepends=True)
            lines[chance.randrange(len(lines))] = chance.choice([b" ", *lines])
            tokens = _TOKEN.findall(b"".join(lines))
    return b"".join(tokens)


def fuzz(count, seed, texts=()):
    """Gives how many of the inputs could be read."""
    chance = random.Random(seed)
    texts = texts or [path.read_bytes() for path in sorted(SEEDS.glob("*.mlir"))]
    seeds = [_TOKEN.findall(text) for text in texts]
    others = {}
    for token in (token for tokens in seeds for token in tokens):
        others.setdefault(token[:1].isalpha() or token[:1], []).append(token)
    others = _Pools(others)
    read = 0
    for _ in range(count):
        text = mutated(chance.choice(seeds), others, chance)
        try:
            with suppress(pbconv.PbconvError):
                graph = pbconv.read_graph(text, limits=_LIMITS)
                type(graph).FromString(graph.SerializeToString())
                read += 1
                pbconv.check(text, limits=_LIMITS)
        except Exception as error:
            raise AssertionError(f"on {text!r}") from error
    return read


class _Pools(dict):
    def __missing__(self, _):
        return _ODD
