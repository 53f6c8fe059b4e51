import numpy as np
from oracle import INDICES, raw

PIECES = ("a", "B", "ab", " ", "  ", ",", ".", "\t", "é", "Σ", "ß", "😀", "1", "\0", "<>")
PATTERNS = ("a", "a*", "", r"\b", "(a)|(B)", r"(\w+) ", "^.", ".$", r"\pL+", "[^a]*", "(?i)b", "(")


def texts(draw, shape, least=0, most=6):
    words = [
        "".join(draw.one(*PIECES) for _ in range(draw.int(least, most))).encode()
        for _ in range(int(np.prod(shape)))
    ]
    return np.array(words, object).reshape(shape)


def _whole_strings(draw):
    x = texts(draw, draw.shape(0, 3, 3))
    unit = draw.one("BYTE", "UTF8_CHAR")
    yield raw("StringLength", x, unit=unit)
    yield raw("StringStrip", x)
    for op in ("StringLower", "StringUpper"):
        for encoding in ("", "utf-8"):
            yield raw(op, x, encoding=encoding)
    yield raw("StringLower", x, encoding="latin-1")
    separator = draw.one("", "--")
    yield raw("StringJoin", [x, "s", texts(draw, x.shape)][: draw.int(1, 3)], separator=separator)
    yield raw("StringJoin", [texts(draw, [1]), texts(draw, [2])])
    axes = draw.rng.permutation(x.ndim)[: draw.int(0, x.ndim)].astype("int32")
    axes -= x.ndim * draw.bool()
    yield raw("ReduceJoin", x, axes, keep_dims=draw.bool(), separator=separator)
    yield raw("ReduceJoin", texts(draw, [2, 2]), draw.one(-1, 2, [0, 0], [1, -1]))


def _substrings(draw):
    for unit in ("BYTE", "UTF8_CHAR") * 3:
        shape = draw.shape(0, 2, 3, empty=0)
        dtype = draw.one(*INDICES)
        bounds = draw.one([], shape, shape[-1:])
        pos, length = draw.array(bounds, dtype, -3, 3), draw.array(bounds, dtype, -2, 5)
        yield raw("Substr", texts(draw, shape, draw.int(2, 4)), pos, length, unit=unit)
        yield raw("Substr", draw.one("", "é", "ab"), draw.int(-2, 2), draw.int(-1, 2), unit=unit)
    yield raw("Substr", texts(draw, [2], 3), [[0], [1]], [[1], [2]])
    yield raw("Substr", texts(draw, [2], 3), [0, 1], 1)


def _tokens(draw):
    x = texts(draw, [draw.int(0, 5)], most=8)
    for delimiters in ("", " ", ",. "):
        yield raw("StringSplit", x, delimiters, skip_empty=draw.bool()).data_dependent()
    for separator in ("", "", " ", "<>"):
        yield raw("StringSplitV2", x, separator, maxsplit=draw.int(-1, 2)).data_dependent()
    yield raw("StringSplitV2", ["a", "a ", " a b ", ""], "", maxsplit=1).data_dependent()
    yield raw("StringSplit", x, [" "])
    yield raw("StringSplitV2", "a b", " ")
    for _ in range(5):
        splits = np.cumsum([0, *draw.shape(0, 4, empty=0.2)]).astype(draw.one(*INDICES))
        yield raw(
            "StringNGrams",
            texts(draw, [splits[-1] + draw.bool(0.1)], most=2),
            splits,
            separator=draw.one("", "|"),
            ngram_widths=draw.shape(0, 2, 5, empty=0.03),
            left_pad="L",
            right_pad="R",
            pad_width=draw.int(-1, 2),
            preserve_short_sequences=draw.bool(),
        ).data_dependent()


def _hashes_and_patterns(draw):
    x = texts(draw, [6], most=draw.one(4, 12, 60))
    buckets = draw.one(10, 2**62 + 1)
    yield raw("StringToHashBucket", x, num_buckets=buckets)
    yield raw("StringToHashBucketFast", x, num_buckets=buckets)
    yield raw("StringToHashBucketStrong", x, num_buckets=buckets, key=[draw.int(-9, 9), 2**40])
    yield raw("StringToHashBucketStrong", x, num_buckets=buckets, key=[1])
    for _ in range(3):
        x = texts(draw, [6], most=4)
        yield raw("RegexFullMatch", x, draw.one(*PATTERNS))
        yield raw("StaticRegexFullMatch", x, pattern=draw.one(*PATTERNS))
        rewrite = draw.one("", "X", r"[\0]", r"\1\\", r"\2", r"x\ny", "x\\")
        everywhere = {"replace_global": draw.bool(0.7)}
        yield raw("RegexReplace", x, draw.one(*PATTERNS), rewrite, **everywhere)
        pattern = draw.one(*PATTERNS)
        yield raw("StaticRegexReplace", x, pattern=pattern, rewrite=rewrite, **everywhere)
    yield raw("RegexFullMatch", x, ["a"])
    every_length = [draw.rng.bytes(length) for length in range(draw.int(0, 2), 200, 3)]
    yield raw("StringToHashBucketFast", np.array(every_length, object), num_buckets=buckets)


def cases(draw):
    for family in (_whole_strings, _substrings, _tokens, _hashes_and_patterns):
        yield from family(draw)
