import math
import random
import struct
from unittest import mock

import fuzz_text
import pytest
from google.protobuf import text_format

from pbconv import Limits, PbconvError, read_graph
from pbconv.base import limits
from pbconv.base.errors import LimitError
from pbconv.formats.reading import read_document
from pbconv.formats.text import parser
from pbconv.proto.graph_pb2 import GraphDef, VersionDef


def attr(value):
    text = b"node { attr { key: 'a' value { %b } } }" % value
    return read_graph(text).node[0].attr["a"]


def error(text):
    with pytest.raises(PbconvError) as caught:
        read_graph(text.encode() if isinstance(text, str) else text)
    return str(caught.value)


@pytest.mark.parametrize("seed", range(4))
def test_random_messages_read_back_from_random_layouts(seed):
    rng = random.Random(seed)
    for _ in range(40):
        fuzz_text.check_layouts(rng)


def test_any_bytes_give_a_message_or_an_error():
    tally = fuzz_text.fuzz(2000, seed=1)
    assert tally["refused"] > 1000 and tally["read by both"] > 100


@pytest.mark.parametrize(
    ("literal", "expected"),
    [
        (rb'"\?\X41\x4g\x414"', b"?A\x04gA4"),
        (rb'"\777\0\18\1234"', b"\xff\0\x018S4"),
        (rb'"\a\b\f\v\n\r\t\\\'\""', b"\a\b\f\v\n\r\t\\'\""),
        (rb'"\u00e9\U0001F600\ud83d\ude00\u005cn"', "é😀😀\\n".encode()),
        (b'"\xff#" # comment\n \'"\' ""', b'\xff#"'),
    ],
)
@pytest.mark.parametrize("padding", [0, 400, 30_000])
def test_strings_follow_the_cpp_parser_at_any_length(literal, expected, padding):
    padded = b'"' + rb"\001\\q\"" * padding + literal[1:]
    assert attr(b"s: " + padded).s == b'\1\\q"' * padding + expected


@pytest.mark.parametrize("run", [1, 2, 15, 16, 17, 100])
def test_backslashes_before_the_end_of_a_long_string(run):
    assert attr(b's: "%b%b"' % (b"x" * 5000, b"\\\\" * run)).s == b"x" * 5000 + b"\\" * run


def test_weights_longer_than_a_scan_window():
    graph = GraphDef()
    graph.node.add(name="w").attr["value"].tensor.tensor_content = random.Random(0).randbytes(10**6)
    assert read_graph(text_format.MessageToString(graph).encode()) == graph


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (b"i: - 3", -3),
        (b"i: +3", 3),
        (b"i: 010", 8),
        (b"i: -0x8000000000000000", -(2**63)),
        (b"f: 1.5f", 1.5),
        (b"f: .5", 0.5),
        (b"f: 1e39", math.inf),
        (b"f: -Infinity", -math.inf),
        (b"f: 3.4028235e38", struct.unpack("<f", b"\xff\xff\x7f\x7f")[0]),
        (b"b: t", True),
        (b"type: 999", 999),
    ],
)
def test_numbers(text, expected):
    value = attr(text)
    assert getattr(value, value.WhichOneof("value")) == expected


def test_long_lists_keep_their_order_across_spellings():
    words = [b"%d.5" % n for n in range(3000)]
    words[7], words[1500], words[2000] = b"inf", b"1500.5f", b"1e39"
    expected = [math.inf if n in (7, 2000) else n + 0.5 for n in range(3000)]
    assert attr(b"list { f: [%b] }" % b", ".join(words)).list.f == expected
    assert attr(b"list { f: %b }" % b"\n f: ".join(words)).list.f == expected
    assert ":901:5: expected an integer" in error(
        "node { attr { value { list {" + " i: 1\n" * 900 + " i: x\n i: 2\n}}}}"
    )


@pytest.mark.parametrize(
    "text",
    b"i: 1.0|i: 1_000|i: 0b11|i: 08|i: 9223372036854775808|i 1|i: [1]|i: 1 i: 1|i: 1 f: 1|i: 1,,"
    b"|f: 010|f: 0x1|f: inff|b: TRUE|b: 2|list { i: [1,2,] }|list { i: [1 2] }|3: 1|, i: 1"
    rb'|s: "\q"|s: "\x"|s: "\U00110000"|s: a|placeholder: "\377"|list { >|list: 1'.split(b"|"),
)
def test_refused(text):
    with pytest.raises(PbconvError, match=r"<bytes>:1:\d+: "):
        attr(text)


def test_the_last_of_a_map_key_wins_and_a_default_is_no_value():
    text = b"node { name: '' name: 'n' attr [{key: 'a' value {i: 1}}, {key: 'a' value {s: ''}}] }"
    assert read_graph(text) == text_format.Parse(text, GraphDef())


def test_an_error_shows_its_place():
    assert error('node {\n\tname: "é" inptu: "x"\n}') == (
        "<bytes>:2:12: NodeDef has no field 'inptu'; did you mean 'input'?\n"
        '   name: "é" inptu: "x"\n'
        "             ^"
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("node { attr { value { type: DT_FLAOT } } }", "did you mean 'DT_FLOAT'"),
        ("node { name: \u201cx\u201d }", "curly quotes"),
        ('node { name: "x\u201d\n}', "curly quote"),
        ("node {\u00a0}", "invisible character (U+00A0 NO-BREAK SPACE)"),
        ("node { \u200bop: 'x' }", "ZERO WIDTH SPACE"),
        ("node { } // why", "comments start with #"),
        ("node { name: 'a'\nnode { }", "closing brace may be missing"),
        ("node { name: 'a' name: 'b' }", "name is given twice"),
        ("node {\n  name: 'a'\n", "'}' to close node of line 1, but the file ends here"),
        ("node { name: 'a", "cut short"),
        ("node { na", "cut short"),
        ("meta_graph { }", "did you mean 'meta_graphs'"),
    ],
)
def test_hints(text, words):
    assert words in error(text)


def test_an_error_in_a_long_line_is_short_and_printable():
    message = error(b'node { name: "' + b"\x1b" * 10**5 + rb"\q" + b"x" * 10**5 + b'" }')
    assert len(message) < 400 and "\x1b" not in message and ":1:100015:" in message


def nested(depth):
    names = ["node", *["attr", "value", "func"] * depth][:depth]
    return "".join(f"{name} {{ " for name in names).encode() + b"}" * depth


def test_nesting_is_limited():
    assert read_graph(nested(100)).node
    for depth in (101, 100_000):
        with pytest.raises(LimitError, match="101 deep"):
            read_graph(nested(depth))
    printed = b'node {\n  name: "a"\n  op: "b"\n  attr {\n    value {\n    }\n  }\n}\n'
    with limits.applied(Limits(nesting_depth=3)):
        read_graph(printed)
    with limits.applied(Limits(nesting_depth=2)), pytest.raises(LimitError, match="--max-nesting"):
        read_graph(printed)


def test_any_expansion():
    url = "type.googleapis.com/tensorflow.VersionDef"
    text = f"graph_def {{}} meta_info_def {{ any_info {{ [{url}] {{ bad_consumers: 2 }} }} }}"
    found = read_document(text.encode()).message.meta_info_def.any_info
    assert (found.type_url, found.value) == (url, VersionDef(bad_consumers=[2]).SerializeToString())
    assert "no schema for tensorflow.Other" in error(text.replace("VersionDef", "Other"))


def test_a_repeated_attr_is_parsed_once():
    graph = GraphDef()
    for index in range(50):
        graph.node.add(name=f"n{index}", op="Neg", input=["x"]).attr["T"].type = 1
    with mock.patch.object(parser, "_parse_node_part", wraps=parser._parse_node_part) as parse:
        assert read_graph(text_format.MessageToString(graph).encode()) == graph
    assert 0 < parse.call_count <= 2


@pytest.mark.parametrize(
    "tail",
    [
        '\n  "more"',
        '\n  name: "again"',
        '\n  device: "a"\n  attr {\n  }\n  device: "b"',
        '\n  attr {\n    key: "a"\n}\n  attr {\n  }',
        '\n  attr {\n value { func {\n  attr {\n key: "inner" } } }\n  }',
        "\n  # attr {\n  ;",
        "\n  } node {",
    ],
)
def test_misleading_layout_changes_nothing(tail):
    fuzz_text.check_any_bytes(f'node {{\n  name: "n"\n  op: "Op"{tail}\n}}\n'.encode())


TYPED_NODES = [
    "node { op: 'A', input: ['x', \"y:1\"]; name: 'a' input: [] device: '/cpu:0' }",
    "# One.\nnode: { name: 'a' # Two }\n 'b' op: 'A' }",
    "node { name: 'a' # A bare return ends a comment.\r op: 'A'\n}",
    "node { attr { key: '}', value: { s: \"{'#\" } } # }\n attr < key: 'b' > }",
    "node { attr { key: 'a' # } }\r value { i: 1 }\n } }",
    *(
        f'node {{ attr {{ key: "{key}" value {{ list {{ s: "{text}" i: 126 }} }} }} }}'
        for key, text in [("k", "ab"), ("k", "cd"), ("k", "e"), ("~~", "fg"), ("k", "~"), ("k", "")]
    ),
]


def test_nodes_in_any_layout_read_as_they_do_without_shortcuts():
    text = "\n".join(TYPED_NODES * 2).encode()
    with mock.patch.object(parser.Parser, "_read_nodes", lambda self, field, at: at):
        expected = read_graph(text)
    assert len(expected.node) == 2 * len(TYPED_NODES)
    assert read_graph(text) == expected


@pytest.mark.parametrize("twice", ["name: 'a' name: 'b'", "device: 'a' op: 'A' device: 'b'"])
def test_a_typed_node_may_not_repeat_a_field(twice):
    assert "given twice" in error(f"node {{ {twice} }}")


def test_typed_nodes_that_differ_in_one_string_are_parsed_once():
    line = '# Step\nnode {{ name: "n{0}" attr {{ key: "k" value {{ s: "v{0}" }} }} }}\n'
    text = "".join(map(line.format, range(10))).encode()
    with mock.patch.object(parser, "_parse_node_part", wraps=parser._parse_node_part) as parse:
        graph = read_graph(text)
    assert [node.attr["k"].s for node in graph.node] == [b"v%d" % index for index in range(10)]
    assert parse.call_count == 1
