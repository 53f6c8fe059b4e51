"""Every problem that can be found in a model without running it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pbconv.base.errors import Diagnostic, LimitError, PbconvError, UnsupportedError
from pbconv.base.limits import Limits, applied
from pbconv.base.phrases import abridged
from pbconv.graph import Function, Graph, Ref
from pbconv.graph.attrs import to_bytes
from pbconv.loading.opening import Opened, open_every_graph, open_model
from pbconv.schema.functions import Functions, normalize_function
from pbconv.schema.legacy import REFUSED_BY_TENSORFLOW

if TYPE_CHECKING:
    from pbconv.proto.graph_pb2 import NodeDef, VersionDef

_NODE_NAME = re.compile(r"[A-Za-z0-9._][A-Za-z0-9_./>-]*")
_COLOCATED = "loc:@"
_TENSORFLOW, _GRAPH_VERSION = "2.21", 2474


def check(
    source: Any,
    *,
    signature: str | None = None,
    tags: Sequence[str] | None = None,
    checkpoint: Any = None,
    limits: Limits | None = None,
) -> list[Diagnostic]:
    """List a model's errors and warnings. It takes what `load` takes, and runs nothing.

    Without `signature` or `tags`, it checks all the graphs of a SavedModel or an MLIR file.
    Only a file that cannot be read at all raises a `PbconvError`.
    """
    with applied(limits):
        if signature is None and tags is None:
            graphs = open_every_graph(source, checkpoint)
        else:
            graphs = [open_model(source, signature=signature, tags=tags, checkpoint=checkpoint)]
        found = []
        for opened in graphs:
            is_one_of_many = len(graphs) > 1 and opened.meta_graph
            which = f"in the graph tagged {','.join(opened.tags)}: " if is_one_of_many else ""
            found += [replace(p, message=which + p.message) for p in _problems(opened)]
        # The graphs share one checkpoint.
        faults = {fault: None for opened in graphs for fault in _checkpoint_problems(opened)}
        shared = _located(list(faults), graphs[0])
        reported = set(shared)
        found = shared + [problem for problem in found if problem not in reported]
    return sorted(found, key=lambda problem: (problem.line or 0, problem.column or 0))


def _problems(opened: Opened) -> list[Diagnostic]:
    from pbconv.checks.hazards import hazards
    from pbconv.checks.unrestored import unrestored

    problems = [
        *_version_problems(opened.graph_def.versions),
        *_graph_problems(opened.graph),
        *_import_problems(opened.graph_def.node, opened.graph),
        *_signature_problems(opened),
        *unrestored(opened),
        *hazards(opened),
    ]
    if source := opened.document.mlir:
        from pbconv.checks.declared_types import with_declared_problems

        problems = with_declared_problems(problems, opened.graph, source)
    return _located(problems, opened)


def _located(problems: list[Diagnostic], opened: Opened) -> list[Diagnostic]:
    from pbconv.formats.text.positions import locate

    return list(locate(opened.document, _in_file_order(problems, opened), opened.graph_def))


def _version_problems(versions: VersionDef) -> Iterator[Diagnostic]:
    ours = f"TensorFlow {_TENSORFLOW} reads graph version {_GRAPH_VERSION}"
    if versions.min_consumer > _GRAPH_VERSION:
        message = f"min_consumer asks for version {versions.min_consumer} or later, and {ours}"
        yield Diagnostic("version", message)
    if _GRAPH_VERSION in versions.bad_consumers:
        yield Diagnostic("version", f"{ours}, which bad_consumers rules out")
    elif versions.bad_consumers:
        listed = abridged(list(map(str, versions.bad_consumers)), 5)
        message = f"a TensorFlow that reads graph version {listed} refuses it (bad_consumers)"
        yield Diagnostic("version", message, severity="warning")
    if versions.producer < 0:
        yield Diagnostic("version", f"the producer version is negative: {versions.producer}")


def _in_file_order(problems: list[Diagnostic], opened: Opened) -> list[Diagnostic]:
    order = {name: index for index, name in enumerate(opened.graph.nodes)} if problems else {}
    return sorted(
        problems,
        key=lambda found: (
            found.function or "",
            0 if found.function else order.get(found.node or "", -1),
        ),
    )


def _graph_problems(graph: Graph) -> Iterator[Diagnostic]:
    from pbconv.infer.bodies import infer_bodies

    root = normalize_function(Function.of(graph))
    yield from map(_as_in_tensorflow, root.problems)
    # A function has an instance for each set of attr values, and they may share a problem.
    found: dict[Diagnostic, None] = {}
    called = set()
    for instance, body in infer_bodies(root, Functions(graph.functions)).items():
        name = None if instance is root else instance.function.name
        called.add(name)
        if instance.function.parameters:
            found |= dict.fromkeys(map(_as_in_tensorflow, instance.problems))
        for node, problem in body.inferred.problems.items():
            problem = replace(problem, function=name)
            found[problem if body.always_runs(node) else _excused(problem, "if it runs")] = None
    yield from found
    for name, function in graph.functions.items():
        if not function.parameters:
            for problem in map(_as_in_tensorflow, normalize_function(function).problems):
                yield problem if name in called else _excused(problem, "if the function is called")


def _as_in_tensorflow(problem: Diagnostic) -> Diagnostic:
    return replace(problem, severity="error") if problem.code in REFUSED_BY_TENSORFLOW else problem


def _excused(problem: Diagnostic, condition: str) -> Diagnostic:
    if problem.severity == "warning":
        return problem
    return replace(problem, severity="warning", message=f"{condition}: {problem.message}")


def _import_problems(stored: Iterable[NodeDef], graph: Graph) -> Iterator[Diagnostic]:
    """What TensorFlow's importer refuses, though it makes no difference to the results."""
    for proto in stored:
        node = graph.nodes[proto.name]
        if not _NODE_NAME.fullmatch(node.name):
            message = "TensorFlow takes only letters, digits and . _ / > - in a name"
            yield node.problem("node-name", f"{message}, and not / > - at its start")
        elif node.name.startswith("_"):
            yield node.warning("node-name", "tf.import_graph_def refuses a name that starts with _")
        is_control = [edge.startswith("^") for edge in proto.input]
        if is_control != sorted(is_control):
            yield node.problem("input-order", "control inputs (^name) must follow all the others")
        groups = node.attrs.get("_class")
        for group in map(str, groups if isinstance(groups, tuple) else ()):
            other = group.removeprefix(_COLOCATED)
            if other != group and other not in graph.nodes:
                message = (
                    f"attr _class ties it to {other}, which is not in the graph; remove the attr"
                )
                yield node.warning("colocation", message, "_class")


def _signature_problems(opened: Opened) -> Iterator[Diagnostic]:
    for signature in opened.signatures.values():
        for key, tensor in (*signature.inputs.items(), *signature.outputs.items()):
            if Ref.parse(tensor).node not in opened.graph.nodes:
                message = (
                    f"{key} of signature {signature.key} is {tensor!r}, which is not in the graph"
                )
                yield Diagnostic("signature", message)


def _checkpoint_problems(opened: Opened) -> Iterator[Diagnostic]:
    if opened.missing_checkpoint:
        yield Diagnostic("missing-checkpoint", opened.missing_checkpoint, severity="warning")
    try:
        bundle, variables = opened.bundle, opened.variables()
    except PbconvError as error:
        yield Diagnostic("bad-checkpoint", str(error))
        return
    faults: dict[Diagnostic, None] = {}
    for key, dtype, _ in variables:
        try:
            if bundle and dtype.kind != "handle":
                bundle.read(to_bytes(key), dtype)
        except (UnsupportedError, LimitError):
            continue
        except PbconvError as error:
            faults[Diagnostic("bad-checkpoint", str(error))] = None
    yield from faults
