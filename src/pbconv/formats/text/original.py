"""A text file as it was saved, and the same file once it says something else."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pbconv.base.collector import collector_paused
from pbconv.base.errors import PbconvError, printable
from pbconv.base.phrases import counted
from pbconv.formats.detect import as_utf8
from pbconv.formats.document import Document
from pbconv.formats.files import read_bytes
from pbconv.formats.text.edits import Edit, Editor, comments_removed, edited
from pbconv.formats.text.printing import Printout
from pbconv.formats.text.reader import parse_text
from pbconv.formats.text.splicing import Splicer, fingerprint
from pbconv.formats.text.tree import Tree, count_comments, newline_of
from pbconv.proto.graph_pb2 import GraphDef


@dataclass(frozen=True)
class Saved:
    text: bytes
    """In UTF-8, without a byte order mark."""
    encoding: str = "utf-8"
    has_mark: bool = False

    @classmethod
    def of(cls, data: bytes) -> Saved:
        encoding: str = json.detect_encoding(data)
        if has_mark := encoding in ("utf-16", "utf-32"):
            encoding += "-le" if data.startswith(codecs.BOM_LE) else "-be"
        return cls(as_utf8(data), encoding.removesuffix("-sig"), has_mark or "sig" in encoding)

    @classmethod
    def of_document(cls, document: Document) -> Saved:
        return cls(document.text) if document.text else cls.of(read_bytes(document.path or ""))

    def encoded(self, text: bytes) -> bytes:
        """Another text, as this one was saved."""
        body = text if self.encoding == "utf-8" else text.decode().encode(self.encoding)
        return "\ufeff".encode(self.encoding) + body if self.has_mark else body


@collector_paused()
def spliced(
    document: Document,
    text: bytes,
    message: Any,
    first: Sequence[Edit] = (),
    renamed: Mapping[str, str] | None = None,
) -> tuple[bytes, list[str]]:
    """The document's text, changed to say `message`, and a sentence for each thing that is lost.

    `first` are edits that do not change what the text says.
    """
    old, removed = document.message, comments_removed(text, first)
    text = edited(text, first)
    if type(old) is not type(message):
        whole, (text, old) = text, _graph_within(document, text)
        removed += count_comments(whole) - count_comments(text)
    edits: list[Edit] = []
    if fingerprint(old) != fingerprint(message):
        tree = Tree(text)
        edits = list(Splicer(tree, renamed).edits(tree.root, old, message))
    result = edited(text, edits)
    losses = verified(result, message, document.name)
    if removed := removed + comments_removed(text, edits):
        was = "was removed with its node or field"
        were = "were removed with their nodes or fields"
        losses.append(f"{counted(removed, 'comment')} {was if removed == 1 else were}")
    return result, losses


def verified(text: bytes, message: Any, name: str) -> list[str]:
    """Read changed text back before it is written. Gives what text cannot hold of `message`."""
    try:
        found = parse_text(text, type(message), name)
    except PbconvError as error:
        raise _not_written(name) from error
    if fingerprint(found) == fingerprint(message):
        return []
    (wanted := type(message)()).CopyFrom(message)
    if fingerprint(_sorted(found)) == fingerprint(_sorted(wanted)):
        return []
    printout = Printout(wanted)
    if list(Printout(found)) != list(printout):
        raise _not_written(name)
    return printout.losses()


def _not_written(name: str) -> PbconvError:
    return PbconvError(
        printable(
            f"the changed text of {name} does not read back as it should, so nothing is written; "
            "unless the file changed meanwhile, this is a bug in pbconv"
        )
    )


def _sorted(message: Any) -> Any:
    metas: Iterable[Any] = getattr(message, "meta_graphs", [message])
    for meta in metas:
        graph = meta if isinstance(meta, GraphDef) else meta.graph_def
        functions = graph.library.function
        for nodes in (graph.node, *(function.node_def for function in functions)):
            if nodes:
                nodes.sort(key=lambda node: node.name)
        if functions:
            functions.sort(key=lambda function: function.signature.name)
    return message


def default_graph(document: Document) -> int:
    """Which of the document's graphs a command works on, if no tags are given."""
    if document.kind != "SavedModel":
        return 0
    from pbconv.formats.saved_model import choose_meta_graph

    return list(document.message.meta_graphs).index(choose_meta_graph(document.message, None))


def _graph_within(document: Document, text: bytes) -> tuple[bytes, GraphDef]:
    """The text of a MetaGraphDef's or a SavedModel's graph, for writing a bare graph."""
    tree, index = Tree(text), default_graph(document)
    metas = tree.within(tree.root, b"meta_graphs") if document.kind == "SavedModel" else [tree.root]
    blocks = tree.within(metas[index], b"graph_def")
    if not blocks or not any(tree.fields(blocks[0])):
        return b"versions {}\n", GraphDef(versions={})
    indent = Editor(tree).indent_of(tree.fields(blocks[0]), None)
    inside = re.sub(rb"(?<=\n)" + indent, b"", text[blocks[0].value + 1 : blocks[0].end - 1])
    return inside.strip() + newline_of(text), document.graphs()[index]
