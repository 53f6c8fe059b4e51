import numpy as np
import tensorflow_text as text
from oracle import built, raw, tf

PIECES = (
    *("a", "B", "ab", "un", " ", "  ", "\t", ",", "!", "é", "e\u0301", "Σ", "ß", "İ", "ﬁ", "①"),
    *("中", "😀", "\u00a0", "\u3000", "\u00ad", "\u200d", "ǅ", "ᾳ", "한"),
)
VOCABULARY = ("[UNK]", "a", "ab", "un", "##a", "##b", "##ab", "##un", "e", "##é", "中", ",", "b")


def _texts(draw, count, most=7, pieces=PIECES):
    words = ["".join(draw.one(*pieces) for _ in range(draw.int(0, most))) for _ in range(count)]
    return np.array([word.encode() for word in words], object)


def _with_table(use):
    def build(x):
        ids = tf.range(len(VOCABULARY), dtype=tf.int64)
        table = tf.raw_ops.HashTableV2(key_dtype=tf.string, value_dtype=tf.int64)
        filled = tf.raw_ops.LookupTableImportV2(table_handle=table, keys=VOCABULARY, values=ids)
        with tf.control_dependencies([filled]):
            return use(x, table)

    return build


def _wordpieces(draw):
    from tensorflow_text.python.ops.wordpiece_tokenizer import gen_wordpiece_tokenizer as ops

    attrs = {
        "suffix_indicator": "##",
        "max_bytes_per_word": draw.one(5, 100),
        "max_chars_per_token": draw.one(0, 0, 1),
        "use_unknown_token": draw.bool(0.7),
        "unknown_token": "[UNK]",
        "split_unknown_characters": draw.bool(),
        "output_row_partition_type": draw.one("row_lengths", "row_splits"),
    }
    return _with_table(lambda x, table: ops.wordpiece_tokenize_with_offsets(x, table, **attrs))


def _bert(x):
    ids = tf.range(len(VOCABULARY), dtype=tf.int64)
    initializer = tf.lookup.KeyValueTensorInitializer(VOCABULARY, ids)
    table = tf.lookup.StaticVocabularyTable(initializer, 1)
    with tf.control_dependencies(tf.compat.v1.get_collection("table_initializer")):
        tokenizer = text.BertTokenizer(table, lower_case=True)
        return tokenizer.tokenize_with_offsets(tf.ensure_shape(x, [None]))


def cases(draw):
    x = np.append(_texts(draw, 6), [b"A\xffb \xc3"])
    yield raw("CaseFoldUTF8", x)
    for form in ("NFC", "nfd", "NFKC", "NFKD", "other"):
        yield raw("NormalizeUTF8", x, normalization_form=form)
    for pattern in (r"(\s+)", r"(\s|\pP|\p{Han})", "(^a|,)", r"(a)b", "a", "(("):
        kept = draw.one("", r"(\pP)", "(.*)")
        yield raw("RegexSplitWithOffsets", x[:-1], pattern, kept).data_dependent()
    spaces = text.WhitespaceTokenizer().tokenize_with_offsets
    yield built("WhitespaceTokenizer", lambda x: spaces(tf.ensure_shape(x, [None])), x)
    points = tf.strings.unicode_decode(x, "UTF-8")
    inputs = points.values.numpy(), points.row_splits.numpy().astype(draw.one("int32", "int64"))
    yield raw("WhitespaceTokenizeWithOffsets", *inputs).data_dependent()
    for _ in range(4):
        words = _texts(draw, 6, 4, ("a", "b", "un", "é", "中"))
        yield built("WordpieceTokenizeWithOffsets", _wordpieces(draw), words)
    yield built("BertTokenizer", _bert, _texts(draw, 3, 12))
