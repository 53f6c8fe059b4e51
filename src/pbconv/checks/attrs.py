"""Rules about a node's attrs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from pbconv.base.errors import Diagnostic
from pbconv.checks.rule import FLOAT_T, Rule, attr, node
from pbconv.checks.subject import Subject
from pbconv.formats.attr_values import decode_attr, encode_attr
from pbconv.formats.text.edits import Edit
from pbconv.formats.text.positions import ATTR, Outline
from pbconv.formats.text.splicing import Splicer, fingerprint, map_entry
from pbconv.formats.text.tree import Entry, count_comments
from pbconv.graph.attrs import show
from pbconv.proto.graph_pb2 import NodeDef
from pbconv.schema import opdefs
from pbconv.schema.attr_checks import attr_fault
from pbconv.schema.window import SPATIAL_RANKS

_SHORTEST_MISSPELT = 4
_WINDOW_LISTS = ("strides", "dilations", "rates", "ksize", "ksizes")
_POOL = (FLOAT_T, attr("ksize", "list { i: [1, 2, 2, 1] }"))
_STRIDES = attr("strides", "list { i: [1, 2, 2, 1] }")


def _set(stored: NodeDef, name: str, value: Any) -> str:
    stored.attr[name].Clear()
    encode_attr(value, stored.attr[name])
    return f"set {name} to {show(value)}"


def _is_one_slip_apart(a: str, b: str) -> bool:
    """A letter is added, left out or changed, or two are swapped."""
    same = next((at for at, (x, y) in enumerate(zip(a, b)) if x != y), min(len(a), len(b)))
    a, b = a[same:], b[same:]
    return a[1:] in (b, b[1:]) or a == b[1:] or (a[:2] == b[1::-1] and a[2:] == b[2:])


def _meant_attr(stored: NodeDef, name: str) -> str | None:
    """The one attr of the op that `name` is a misspelling of, if the node lacks it."""
    known = op_def.attrs if (op_def := opdefs.find(stored.op)) else {}
    if name in known or name.startswith("_"):
        return None
    near = [other for other in known if other.lower() == name.lower()]
    if not near and len(name) >= _SHORTEST_MISSPELT:
        near = [other for other in known if _is_one_slip_apart(name.lower(), other.lower())]
    if len(near) != 1 or near[0] in stored.attr:
        return None
    fault = attr_fault(known[near[0]], decode_attr(stored.attr[name]))
    return None if fault and fault[0] == "attr-type" else near[0]


def _fix_spelling(problem: Diagnostic, stored: NodeDef, _subject: Subject) -> str | None:
    name = problem.attr or ""
    if name not in stored.attr or not (meant := _meant_attr(stored, name)):
        return None
    if sum(_meant_attr(stored, other) == meant for other in stored.attr) > 1:
        return None
    stored.attr[meant].CopyFrom(stored.attr[name])
    del stored.attr[name]
    return f"rename the attr to {meant}"


def _input_types(problem: Diagnostic, subject: Subject) -> list[Any]:
    """Of the inputs whose type the problem's attr gives. None for a type that is not certain."""
    nodes = subject.instance(problem.function).function.body.nodes
    in_doubt = subject.in_doubt(problem.function, of_types=True)
    found = subject.normalized(problem)
    types = []
    for arg, ref in zip(opdefs.spread(opdefs.get(found.op).inputs, found.attrs), found.inputs):
        if arg.type_attr == problem.attr:
            given = (nodes[ref.node].dtypes or ()) if ref.node in nodes else ()
            given = () if ref.node in in_doubt else given
            types.append(given[ref.port] if ref.port < len(given) else None)
    return types


def fix_missing_type(problem: Diagnostic, stored: NodeDef, subject: Subject) -> str | None:
    """Only where the inputs agree. A function with attrs of its own has no one answer."""
    name, op_def = problem.attr or "", opdefs.find(stored.op)
    if not op_def or name not in op_def.attrs or name in stored.attr:
        return None
    if any(_meant_attr(stored, other) == name for other in stored.attr):
        return None
    if problem.function and subject.graph.functions[problem.function].parameters:
        return None
    if subject.normalized(problem).op != stored.op:
        return None
    values = set(_input_types(problem, subject)) or {subject.normalized(problem).attrs.get(name)}
    if len(values) > 1 or (value := values.pop()) is None or attr_fault(op_def.attrs[name], value):
        return None
    return _set(stored, name, value)


def _fix_value(problem: Diagnostic, stored: NodeDef, subject: Subject) -> str | None:
    name, op_def = problem.attr or "", opdefs.find(stored.op)
    if not op_def or name not in stored.attr or name not in op_def.attrs:
        return None
    given, allowed = decode_attr(stored.attr[name]), op_def.attrs[name].allowed or ()
    if not isinstance(given, str):  # A pool's signature itself asks for lists of four.
        return _fix_window(problem, stored, subject)
    alike = [value for value in allowed if str(value).lower() == given.lower()]
    return _set(stored, name, alike[0]) if len(alike) == 1 else None


def _find_impossible_shapes(subject: Subject) -> Iterator[Diagnostic]:
    """A decoded shape has no trace of this."""
    for stored in subject.opened.graph_def.node:
        for name in ("shape", "element_shape"):
            if (
                name in stored.attr
                and (shape := stored.attr[name].shape).unknown_rank
                and shape.dim
            ):
                message = f"attr {name} has dims, but says unknown_rank; remove one or the other"
                yield Diagnostic("attr-value", message, stored.name, stored.op, name)


def _fix_window(problem: Diagnostic, stored: NodeDef, subject: Subject) -> str | None:
    name, attrs = problem.attr or "", subject.normalized(problem).attrs
    if name not in stored.attr or stored.op not in SPATIAL_RANKS:
        return None
    values = attrs[name]
    if name == "explicit_paddings" and attrs["padding"] != "EXPLICIT" and not any(values):
        del stored.attr[name]
        return "remove the attr, which pads nothing"
    if name not in _WINDOW_LISTS or len(values) != SPATIAL_RANKS[stored.op] or min(values) < 1:
        return None
    # The layout says where the two 1s go, so it must not be in doubt.
    known = opdefs.get(stored.op).attrs
    layout = attrs["data_format"] if "data_format" in known else "NHWC"
    if "data_format" in known and attr_fault(known["data_format"], layout):
        return None
    if any(other not in known and not other.startswith("_") for other in attrs):
        return None
    return _set(stored, name, (1, 1, *values) if layout[1] == "C" else (1, *values, 1))


def _duplicates(outline: Outline) -> Iterator[tuple[str | None, NodeDef, str, bool]]:
    """Also whether the values are alike. A parsed map has only the last, so this reads the text."""
    text = outline.tree.text
    for function, stored, block in outline.stored():
        if text.count(b"attr", block.value, block.end) > len(stored.attr) or (
            text.count(b"key", block.value, block.end) > len(stored.attr)
        ):
            for name, entries in outline.attrs(block).items():
                if len(entries) > 1:
                    yield function, stored, name, _are_alike(outline, entries)


def _are_alike(outline: Outline, entries: list[Entry]) -> bool:
    return len({fingerprint(map_entry(outline.tree, ATTR, entry)) for entry in entries}) == 1


def find_duplicates(subject: Subject) -> Iterator[Diagnostic]:
    for function, stored, name, are_alike in (
        _duplicates(subject.outline) if subject.outline else ()
    ):
        values = "the same value" if are_alike else "different values, of which the last counts"
        message = f"attr {name} is given more than once, with {values}"
        yield Diagnostic(
            "duplicate-attr", message, stored.name, stored.op, name, function, "warning"
        )


def disputed_nodes(subject: Subject) -> set[tuple[str | None, str | None]]:
    found = _duplicates(subject.outline) if subject.outline else ()
    return {(function, stored.name) for function, stored, _, are_alike in found if not are_alike}


def without_duplicates(
    outline: Outline, block: Entry, names: Iterable[str]
) -> tuple[list[str], list[Edit]]:
    """Which attrs' copies are equal, and the edits that leave the copy with most comments."""
    attrs, splicer = outline.attrs(block), Splicer(outline.tree)

    def comments(entry: Entry) -> int:
        return count_comments(outline.tree.text, *splicer.editor.remove(entry)[:2])

    alike = [name for name in names if _are_alike(outline, attrs[name])]
    kept = {entry for entries in attrs.values() for entry in entries}
    for name in alike:
        kept -= set(attrs[name]) - {max(attrs[name], key=comments)}
    return alike, list(splicer.removals(list(outline.tree.fields(block)), ATTR, kept))


RULES = [
    Rule(
        "missing-attr",
        "error",
        "An attr without a default is absent.",
        """TensorFlow fails with "NodeDef missing attr". `pbconv ops OP` lists an op's attrs, and
        shows which have defaults.""",
        node("Cast", attr("SrcT", "type: DT_FLOAT")),
    ),
    Rule(
        "inferred-attr",
        "warning",
        "A type or length attr is absent. pbconv takes it from the inputs; TensorFlow needs it.",
        """TensorFlow's Python API fills in T and N as it builds a node, but its importer does
        not: it fails with "NodeDef missing attr".""",
        node("Relu"),
        fix=fix_missing_type,
        fixes="adds the attr, if the inputs agree on it.",
    ),
    Rule(
        "unknown-attr",
        "warning",
        "The op has no such attr, so it has no effect.",
        """It may be misspelt, in which case the default applies in its place. TensorFlow 2.21
        ignores it, and older versions fail with "NodeDef mentions attr not in Op".""",
        node("LeakyRelu", FLOAT_T, attr("alhpa", "f: 0.1")),
        fix=_fix_spelling,
        fixes="renames it, if it is one typo away from exactly one attr that the node lacks.",
    ),
    Rule(
        "duplicate-attr",
        "warning",
        "A node in a text file has the same attr more than once.",
        """This is often left by a merge. Every parser takes the last value and says nothing, so
        a change to the first has no effect.""",
        node("Relu", FLOAT_T, FLOAT_T),
        find=find_duplicates,
        fixes="keeps one of them, if their values are the same.",
    ),
    Rule(
        "attr-type",
        "error",
        "An attr has the wrong type, such as an int for a list.",
        """The field within `value` must be the one for the attr's type: i for an int, f for a
        float, s for a string, b for a bool, or `list { ... }`. `pbconv ops OP` gives the types.""",
        node("LeakyRelu", FLOAT_T, attr("alpha", "i: 1")),
    ),
    Rule(
        "attr-value",
        "error",
        "An attr's value is not among those allowed.",
        """Strings are case-sensitive in a graph, though TensorFlow's Python API takes "same" for
        "SAME". `pbconv ops OP` lists the allowed values.""",
        node("MaxPool", *_POOL, _STRIDES, attr("padding", 's: "same"')),
        find=_find_impossible_shapes,
        fix=_fix_value,
        fixes="corrects the letter case of a value.",
    ),
    Rule(
        "window",
        "error",
        "The strides, dilations, ksize or padding of a convolution or pool are impossible.",
        """Each list has a value for every dimension of the input, in the order of data_format,
        with 1 for the batch and the channels. explicit_paddings is for EXPLICIT padding only.""",
        node(
            "MaxPool",
            *_POOL,
            _STRIDES,
            attr("padding", 's: "SAME"'),
            attr("explicit_paddings", "list { i: [0, 0, 0, 0, 0, 0, 0, 0] }"),
        ),
        fix=_fix_window,
        fixes="adds the two 1s to a list that has only the spatial dimensions, and removes\n"
        "explicit_paddings of zeros beside SAME or VALID.",
    ),
    Rule(
        "bad-tensor",
        "error",
        "A constant's content, shape and dtype do not agree.",
        """tensor_content must have exactly the bytes that the shape and dtype need, and the
        tensor's dtype must be the node's. `pbconv convert --readable` writes small constants as
        numbers, which are easier to edit.""",
        node(
            "Const",
            attr("dtype", "type: DT_FLOAT"),
            attr("value", "tensor { dtype: DT_INT32 int_val: 1 }"),
            inputs=(),
        ),
    ),
]
