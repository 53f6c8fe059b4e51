"""Fuzz the graph reader against protobuf's own text parser.

Random messages are printed in random layouts and must read back. Then they are mutated: whatever
the bytes, the reader must quickly give a message or a PbconvError, the same with and without its
shortcuts, and the same message as the stock parser where both give one.
"""

import math
import random
import re
import struct
import time
import warnings
from collections import Counter
from unittest import mock

from google.protobuf import text_format
from google.protobuf.descriptor import FieldDescriptor as Type

from pbconv.base.errors import PbconvError
from pbconv.formats.detect import as_utf8
from pbconv.formats.reading import read_document
from pbconv.formats.text.fields import fields_of
from pbconv.formats.text.parser import Parser
from pbconv.formats.text.printing import Printout
from pbconv.proto.graph_pb2 import GraphDef
from pbconv.proto.saved_model_pb2 import MetaGraphDef, SavedModel

MOST_CPU_SECONDS = 1
RANGES = {
    Type.TYPE_INT32: (-(2**31), 2**31 - 1),
    Type.TYPE_INT64: (-(2**63), 2**63 - 1),
    Type.TYPE_SINT64: (-(2**63), 2**63 - 1),
    Type.TYPE_UINT32: (0, 2**32 - 1),
    Type.TYPE_UINT64: (0, 2**64 - 1),
    Type.TYPE_FIXED64: (0, 2**64 - 1),
}
STRINGS = ["", "a", "T", "conv/x:1", "^b", 'q"\\', "it's", "\n}\n", "#", "é€😀", "\\\\n", "\0\x7f"]
FLOATS = [0.0, -0.0, 1.0, -2.5, 1e10, 1e-45, 3.4028234e38, math.inf, -math.inf, math.nan]
BLANKS = ["", " ", " ", "  ", "\n", "\n  ", "\r\n", "\t", ' # } "\n', "\n#node {\n"]
SPLICES = [
    *(bytes([byte]) for byte in b"{}<>[]:,;\"'\\#-+.0189xef \n\r\0\xff"),
    *rb"\x \u \U0011 \ud800 \777 \? \q \\ 1e999 0x 99999999999999999999999 nan true".split(),
    *b"\n}|\n  }|\n  attr {|\nnode {|\n  name: 'x'|\n  device: 'd'|\n  input: \"i\"".split(b"|"),
    b"[type.googleapis.com/tensorflow.NodeDef] {",
    *(char.encode() for char in "\u201c\u00a0\ufeff"),
]
# Here the two stock parsers differ, and pbconv follows the one in C++.
DISPUTED = re.compile(rb"\\[?X]|-nan|\\u(d|0+5c)|\\[^\x00-\x7f]", re.IGNORECASE)


def random_scalar(rng, field):
    if field.enum_type:
        return rng.choice([*field.enum_type.values_by_number, 999, -1])
    if field.type in RANGES:
        low, high = RANGES[field.type]
        return rng.choice([0, 1, 8, 300, low, high, rng.randint(low, high)])
    if field.type in (Type.TYPE_FLOAT, Type.TYPE_DOUBLE):
        layout = "f" if field.type == Type.TYPE_FLOAT else "d"
        (value,) = struct.unpack(layout, rng.randbytes(struct.calcsize(layout)))
        return rng.choice(FLOATS) if math.isnan(value) or rng.random() < 0.5 else value
    if field.type == Type.TYPE_BYTES:
        alphabet = rng.choice([range(256), b"\\\\\\\"'q0\n\0"])
        return bytes(rng.choices(alphabet, k=rng.choice([0, 1, 5, 5, 20, 20, 1500])))
    return rng.choice(STRINGS) if field.type == Type.TYPE_STRING else rng.random() < 0.5


def fill(rng, message, depth):
    """Set some fields of `message`, at random."""
    message.SetInParent()
    fields = list(fields_of(message.DESCRIPTOR).values())
    for field in rng.sample(fields, min(len(fields), rng.randint(1, 3))):
        held, kind = getattr(message, field.name), field.descriptor
        if field.message and field.message.GetOptions().map_entry:
            key, value = field.message.fields
            if not value.message_type:
                held[random_scalar(rng, key)] = random_scalar(rng, value)
            elif depth:
                fill(rng, held[random_scalar(rng, key)], depth - 1)
        elif field.message and depth:
            for _ in range(rng.randint(1, 2) if field.repeated else 1):
                fill(rng, held.add() if field.repeated else held, depth - 1)
        elif field.repeated and not field.message:
            count = rng.choice([1, 2] if field.is_string else [1, 2, 12])
            held.extend(random_scalar(rng, kind) for _ in range(count))
        elif not field.message:
            setattr(message, field.name, random_scalar(rng, kind))


def random_message(rng):
    message = rng.choice([GraphDef, GraphDef, MetaGraphDef, SavedModel])()
    meta = message.meta_graphs.add() if isinstance(message, SavedModel) else message
    graph = meta if isinstance(meta, GraphDef) else meta.graph_def
    for index in range(rng.randint(1, 3)):
        node = graph.node.add(name=f"n{index}", op="Op", input=rng.sample(STRINGS[:5], index))
        node.attr["T"].type = 1
        fill(rng, node.attr[rng.choice(STRINGS)], 3)
    fill(rng, rng.choice([graph, meta, graph.node[0]]), 4)
    if rng.random() < 0.3:
        graph.library.function.add().node_def.extend(graph.node)
    return message


def spell_string(rng, value):
    quote = rng.choice("\"'")
    if len(value) > 1 and rng.random() < 0.2:
        cut = rng.randrange(len(value))
        return spell_string(rng, value[:cut]) + rng.choice(BLANKS) + spell_string(rng, value[cut:])
    if isinstance(value, str):
        chars = (c if c.isprintable() and c not in "\"'" else f"\\U{ord(c):08x}" for c in value)
        return quote + "".join("\\\\" if char == "\\" else char for char in chars) + quote
    named = {ord(char): f"\\{letter}" for char, letter in zip("\n\r\t\"'\\", "nrt\"'\\")}
    layout = rng.choice(["\\{:03o}", "\\{:03o}", "\\x{:02x}"])
    chars = (named.get(b) or (chr(b) if 32 <= b < 127 else layout.format(b)) for b in value)
    return quote + "".join(chars) + quote


def spell(rng, field, value):
    if field.message:
        opener, closer = rng.choice(["{}", "{}", "<>"])
        return opener + random_layout(rng, value) + closer
    if field.is_string:
        return spell_string(rng, value)
    if isinstance(value, bool):
        return rng.choice(["true", "True", "t", "1"] if value else ["false", "False", "f", "0"])
    if isinstance(value, float):
        if math.isfinite(value):
            return rng.choice([repr(value), f"{value!r}f", f"{value:.17E}"])
        return rng.choice([repr(value), repr(value).replace("inf", "Infinity").upper()])
    if (enum := field.descriptor.enum_type) and value in enum.values_by_number:
        return rng.choice([enum.values_by_number[value].name, str(value)])
    return str(value) if enum else rng.choice([str(value), hex(value), oct(value).replace("o", "")])


def random_layout(rng, message):
    """The text of `message`, with each choice that the grammar leaves open made at random."""
    statements = []
    for descriptor, held in rng.sample(message.ListFields(), len(message.ListFields())):
        field = fields_of(message.DESCRIPTOR)[descriptor.name.encode()]
        if field.message and field.message.GetOptions().map_entry:
            held = [held.GetEntryClass()(key=key, value=held[key]) for key in held]
        values = [spell(rng, field, value) for value in (held if field.repeated else [held])]
        if field.repeated and rng.random() < 0.4:
            values = ["[" + f",{rng.choice(BLANKS)}".join(values) + rng.choice(BLANKS) + "]"]
        colon = rng.choice([":", ""]) if field.message else ":"
        between = rng.choice([f"{colon} ", rng.choice(BLANKS) + colon + rng.choice(BLANKS)])
        end = rng.choice(["", "", "", ",", ";", " ,"]) + (rng.choice(BLANKS) or " ")
        statements += [field.name + between + value + end for value in values]
    return rng.choice(BLANKS) + "".join(statements)


def serialized(message):
    return message.SerializeToString(deterministic=True)


def check_layouts(rng):
    """Check that each form of a random message reads back. Gives the forms."""
    message = random_message(rng)
    texts = [b"".join(Printout(message)), random_layout(rng, message).encode()]
    assert texts[0] == text_format.MessageToString(message, as_utf8=True).encode()
    assert serialized(text_format.Parse(texts[1], type(message)())) == serialized(message), texts[1]
    forms = [*texts, texts[0].replace(b"\n", b"\r\n"), serialized(message)]
    for form in forms:
        found = read_document(form).message
        assert type(found) is type(message) and serialized(found) == serialized(message), form
    return forms


def mutate(rng, data):
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        at, other = (rng.randint(0, len(data)) for _ in range(2))
        if rng.random() < 0.3:
            at, other = (max(data.rfind(b"\n", 0, place), 0) for place in (at, other))
        line = data[other : data.find(b"\n", other + 1)]
        middle = rng.choice([b"", rng.randbytes(1), line, *rng.choices(SPLICES, k=3)])
        resume = rng.choice([at, at, at, at + 1, at + 1, at + 3, at + 3, other, len(data)])
        data = data[:at] + middle + data[resume:]
    return data


def outcome(data):
    """The document, or the message of the error."""
    try:
        return read_document(data)
    except PbconvError as error:
        return str(error)


def check_any_bytes(data):
    """Gives which of the readers took `data`."""
    start = time.process_time()
    found = outcome(data)
    assert time.process_time() - start < MOST_CPU_SECONDS, data
    with mock.patch.multiple(Parser, _read_nodes=lambda self, field, at: at, _recall=lambda *_: 0):
        general = outcome(data)
    if isinstance(found, str):
        assert found == general and all(map(str.isprintable, found.split("\n"))), data
        return "refused"
    assert serialized(found.message) == serialized(general.message), data
    if found.encoding == "binary" or DISPUTED.search(data):
        return "read"
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            stock = text_format.Parse(as_utf8(data), type(found.message)())
    except (text_format.ParseError, ValueError):
        return "read by pbconv only"
    assert serialized(stock) == serialized(found.message), data
    return "read by both"


def fuzz(count, seed=0):
    """Check `count` mutated files, and count how they fared."""
    rng, tally = random.Random(seed), Counter()
    for index in range(count):
        if index % 50 == 0:
            forms = check_layouts(rng)
        tally[check_any_bytes(mutate(rng, rng.choice(forms)))] += 1
    return tally
