"""From MLIR text to a GraphDef, with where each node and attr stands in the text."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator, Sequence
from typing import Any

from pbconv.base import limits
from pbconv.base.collector import collector_paused
from pbconv.base.errors import Diagnostic, LimitError, PbconvError, UnsupportedError, printable
from pbconv.base.phrases import abridged
from pbconv.formats.document import Document, Endpoints
from pbconv.formats.mlir import constants, naming
from pbconv.formats.mlir.bodies import BodyReader, FunctionBody, Module, NodeDraft, SsaValue
from pbconv.formats.mlir.node_attrs import storable
from pbconv.formats.mlir.operations import HloOp, Operation, Parser, foreign_op
from pbconv.formats.mlir.scanning import Inexpressible
from pbconv.formats.mlir.source import Source, Written
from pbconv.formats.mlir.types import FunctionType
from pbconv.formats.text.faults import Fault, TooDeep, count_lines
from pbconv.formats.text.reader import most_depth
from pbconv.graph import FuncRef, Ref
from pbconv.graph.fresh_names import Names
from pbconv.proto.graph_pb2 import GraphDef

_SEPARATOR = re.compile(rb"(?<![^\r\n])[ \t]*// -----[ \t]*(?![^\r\n])")
_TF_OP = re.compile(rb'"tf\.\w+"\s*\(|\btf_executor\.')
_FIRST_WITH_SCALAR_PLACEHOLDERS = 22
"""The producer of a module that names none: late enough for that, and early enough for old ops."""


def read_function(unread: Document, wanted: str | None) -> Document:
    """With the function of that name as the graph; by default the first module's own."""
    offered: list[str] = []
    for source in _sources(unread):
        try:
            module = _module(source)
            if entry := _entry(module.functions, wanted):
                return module.document(entry, unread)
        except Fault as fault:
            if wanted is None or wanted.encode(errors="replace") in source.text:
                raise _error(fault, source, unread) from None
        else:
            offered += module.functions
    if wanted is None or not offered:
        raise PbconvError(printable(f"{unread.name} is MLIR without a function that has a body"))
    message = f"{unread.name} has no function {wanted!r}; it has {abridged(offered, 20)}"
    raise PbconvError(printable(message))


def read_modules(unread: Document) -> list[Document]:
    """Of several modules, one that cannot be read is an empty graph that has the fault."""
    sources = list(_sources(unread))
    documents = []
    for source in sources if len(sources) > 1 else ():
        try:
            module = _module(source)
            if entry := _entry(module.functions, None):
                documents.append(module.document(entry, unread))
        except TooDeep as fault:
            raise _error(fault, source, unread) from None
        except Fault as fault:
            problem = Diagnostic("syntax", str(fault))
            if isinstance(fault, Inexpressible):
                problem = Diagnostic("unreadable", str(fault))
            source.nodes, source.faults = {}, [(fault.at, problem)]
            documents.append(dataclasses.replace(unread, mlir=source))
    return documents or [read_function(unread, None)]


def _sources(unread: Document) -> Iterator[Source]:
    text = unread.text or b""
    start, line = 0, 1
    for end in [*(found.start() for found in _SEPARATOR.finditer(text)), len(text)]:
        yield Source(text[start:end], start, line)
        start, line = end, line + count_lines(text, start, end)


def _error(fault: Fault, source: Source, unread: Document) -> PbconvError:
    kind, message = PbconvError, str(fault)
    if isinstance(fault, Inexpressible):
        kind = UnsupportedError
    elif isinstance(fault, TooDeep):
        kind = LimitError
        if most_depth() < limits.current().nesting_depth:
            message += f", and pbconv reads no more than {most_depth()}"
        else:
            message = str(limits.current().exceeded("nesting_depth", message))
    return kind(Fault(source.start + fault.at, message).render(unread.text or b"", unread.name))


def _module(source: Source) -> _Module | _HloModule:
    try:
        return _Module(source)
    except HloOp:
        if _TF_OP.search(source.text):
            raise
    return _HloModule(source)


def _entry(functions: dict[str, Operation], wanted: str | None) -> str | None:
    if wanted is None:
        public = (name for name, op in functions.items() if _is_public(op))
        return "main" if "main" in functions else next(public, next(iter(functions), None))
    for name, op in functions.items() if wanted not in functions else ():
        if wanted in naming.strings(op.attrs.get("tf_saved_model.exported_names")):
            return name
    return wanted if wanted in functions else None


class _HloModule:
    """One of StableHLO or MHLO, which jaxlib reads."""

    def __init__(self, source: Source) -> None:
        from pbconv.formats.stablehlo.decoding import InvalidModule
        from pbconv.formats.stablehlo.parsing import read_module

        self._text = source.text
        try:
            self._module = read_module(source.text)
        except InvalidModule as error:
            before = source.text.split(b"\n")[: max(error.line - 1, 0)]
            at = sum(map(len, before)) + len(before) + max(error.column - 1, 0)
            raise Fault(min(at, len(source.text)), str(error)) from None
        except UnsupportedError as error:
            raise Inexpressible(0, f"this is StableHLO, and {error}") from None
        self.functions = self._module.functions

    def document(self, entry: str, unread: Document) -> Document:
        from pbconv.formats.stablehlo.reader import as_graph

        try:
            proto, ends = as_graph(self._text, self._module, entry)
        except UnsupportedError as error:
            raise Inexpressible(0, str(error)) from None
        return dataclasses.replace(
            unread, message=proto, signatures={entry: ends}, form="StableHLO module"
        )


class _Module:
    @collector_paused()
    def __init__(self, source: Source) -> None:
        self._source = source
        self._parser = Parser(source.text)
        self._op = self._parser.module()
        self.functions: dict[str, Operation] = {}
        """Those that have a body."""
        for op in (op for region in self._op.regions for op in region.operations):
            name = op.attrs.get("sym_name")
            if op.name == "builtin.module":
                raise Inexpressible(op.at, "put `// -----` between modules, and nest none")
            if op.name.startswith(("tf.", "tf_executor.", "func.", "arith.")) and not name:
                raise Fault(op.at, f"expected a function, but found {op.name}")
            if op.name != "func.func" or not isinstance(name, str):
                raise foreign_op(op.name, op.at)
            if storable(name) in self.functions:
                raise Fault(op.at, f"function {name} is defined twice")
            if op.regions and op.regions[0].operations:
                self.functions[storable(name)] = op

    @collector_paused()
    def document(self, entry: str, unread: Document) -> Document:
        module = Module(self._parser, self.functions, Names(self.functions).new)
        main = self._body(entry, module)
        for name in self.functions:
            if name != entry:
                self._body(name, module)
        library = [body for body in module.bodies if body is not main]
        if any(entry in _callees(draft) for body in module.bodies for draft in body.nodes):
            again = Module(self._parser, self.functions, module.new_name)
            self._body(entry, again)
            library += again.bodies
        proto = GraphDef()
        _set_versions(proto, self._op.attrs.get("tf.versions"))
        outputs = {body.name: naming.result_names(body) for body in library}
        for body in library:
            naming.write_function(body, proto.library.function.add(), outputs)
            self._note(body.name, body)
            if isinstance(gradient := body.attrs.get("tf.gradient"), FuncRef):
                name = storable(gradient.name)
                proto.library.gradient.add(function_name=body.name, gradient_func=name)
        writer = naming.GraphWriter(main)
        writer.write(proto)
        self._note(None, main)
        self._source.results = [Ref(value.draft.name, value.port) for value in writer.outputs]
        self._source.faults += [
            (at, Diagnostic("declared-type", why)) for at, why in module.mismatches
        ]
        attrs = self.functions[entry].attrs
        ends: Endpoints = (
            _by_key(writer.inputs, attrs.get("arg_attrs")),
            _by_key(writer.outputs, attrs.get("res_attrs")),
        )
        signatures = {entry: ends} if writer.outputs else {}
        return dataclasses.replace(unread, message=proto, signatures=signatures, mlir=self._source)

    def _body(self, name: str, module: Module) -> FunctionBody:
        op = self.functions[name]
        block = op.regions[0]
        for argument, attrs in zip(block.arguments, _dictionaries(op.attrs.get("arg_attrs"))):
            argument.attrs = attrs
        body = BodyReader(module, FunctionBody(name, op.at, attrs=op.attrs)).read(
            block, "func.return"
        )
        signature = op.attrs.get("function_type", op.attrs.get("type"))
        if not isinstance(signature, FunctionType):
            raise Fault(op.at, f"function {name} has no function_type")
        at = block.operations[-1].at
        if len(signature.results) != len(body.results):
            counts = f"{len(signature.results)} results, but returns {len(body.results)}"
            raise Fault(at, f"function {name} is declared with {counts}")
        for index, (value, declared) in enumerate(zip(body.results, signature.results)):
            module.compare(value, declared, at, f"result {index} of function {name}")
        return body

    def _note(self, function: str | None, body: FunctionBody) -> None:
        source = self._source
        source.function_places[function] = body.at
        source.nodes[function] = {
            draft.name: Written(draft.at, draft.attr_places, draft.types)
            for draft in (*body.args, *body.nodes)
        }
        for draft in body.nodes:
            if constants.is_elided(draft.attrs.get("value")):
                message = "its values were elided when it was printed; print them all to run it"
                problem = Diagnostic("elided", message, draft.name, draft.op, "value", function)
                source.faults.append((draft.attr_places.get("value", draft.at), problem))


def _is_public(function: Operation) -> bool:
    return bool(function.attrs.get("sym_visibility", "public") == "public")


def _callees(draft: NodeDraft) -> Iterator[str]:
    yield draft.op
    for value in draft.attrs.values():
        items = value if isinstance(value, tuple) else (value,)
        yield from (item.name for item in items if isinstance(item, FuncRef))


def _dictionaries(value: Any) -> list[dict[str, Any]]:
    return (
        [item if isinstance(item, dict) else {} for item in value] if type(value) is tuple else []
    )


def _by_key(values: Sequence[SsaValue], attrs: Any) -> dict[str, str]:
    """A SavedModel's keys, where it gives one for each; else the tensors' own names."""
    tensors = [str(Ref(value.draft.name, value.port)) for value in values]
    paths = [naming.strings(own.get("tf_saved_model.index_path")) for own in _dictionaries(attrs)]
    keys = [path[0] for path in paths if len(path) == 1]
    return dict(zip(keys if len(set(keys)) == len(keys) == len(tensors) else tensors, tensors))


def _set_versions(proto: GraphDef, given: Any) -> None:
    def is_version(value: Any) -> bool:
        return type(value) is int and abs(value) < 2**31

    given = given if isinstance(given, dict) else {}
    proto.versions.producer = _FIRST_WITH_SCALAR_PLACEHOLDERS
    for name in ("producer", "min_consumer"):
        if is_version(given.get(name)):
            setattr(proto.versions, name, given[name])
    if isinstance(bad := given.get("bad_consumers"), tuple):
        proto.versions.bad_consumers.extend(filter(is_version, bad))
