"""`freeze`: one GraphDef that holds a SavedModel's or a checkpoint's weights."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any

from pbconv.analysis.survey import Survey
from pbconv.api.model import Model, restored_state
from pbconv.api.rewriting import Rewritten, bound_node, count_nodes, cut, listed, to_graph_def
from pbconv.api.verifying import verify
from pbconv.base import dtypes
from pbconv.base.errors import PbconvError, UnsupportedError, printable
from pbconv.base.limits import Limits, applied, current
from pbconv.formats.files import PathLike
from pbconv.graph import Function, Node, Ref
from pbconv.graph.order import unused_name
from pbconv.graph.subgraph import extract
from pbconv.loading.opening import Opened, Signature, open_model
from pbconv.passes.editor import as_identity
from pbconv.passes.resources import Freezer
from pbconv.runtime.session import Options

_NOT_IN_NAMES = re.compile(r"[^A-Za-z0-9_./>-]")


def freeze(
    source: Any,
    *,
    signature: str | None = None,
    tags: Sequence[str] | None = None,
    checkpoint: PathLike | None = None,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    bind: Mapping[str, Any] | None = None,
    feeds: Mapping[str, Any] | None = None,
    limits: Limits | None = None,
) -> Rewritten:
    """Put a model's variables into its graph as constants, and verify the result.

    signature, tags, checkpoint: as for `load`. The signature's keys become node names.
    inputs: tensors to cut at; placeholders that the outputs still need stay inputs too.
    outputs: the tensors to keep, by default the signature's or else the likely outputs.
    bind: constant values for placeholders.
    feeds: inputs to verify with, in place of random ones.
    """
    with applied(limits):
        opened = source
        if not isinstance(opened, Opened):
            opened = open_model(source, signature=signature, tags=tags, checkpoint=checkpoint)
        survey = Survey(opened)
        wanted = listed(outputs) or _default_outputs(opened)
        results = [survey.ref(name, is_output=True) for name in wanted]
        constants = [bound_node(survey, name, value) for name, value in (bind or {}).items()]
        function, names = _cut(survey, listed(inputs), results, constants, not (inputs or outputs))
        if opened.signature:
            function, names = _named_by_keys(function, names, opened.signature, wanted)

        state = restored_state(opened)
        freezer = Freezer(survey.functions, state)
        keep = [*names.values(), *(ref.node for ref in function.results)]
        function = freezer.frozen(function, keep=keep)
        graph_def = to_graph_def(function.body, opened.graph_def, freezer.clones.values())

        new_outputs = list(map(str, function.results))
        unverified = verify(
            Model(opened.graph, state, Options(optimize=False), current()),
            graph_def,
            {str(ref): name for ref, name in names.items()},
            dict(zip(map(str, results), new_outputs)),
            {names.get(survey.find(name) or Ref(""), name): x for name, x in (feeds or {}).items()},
            {node.name: node.attrs["value"].array() for node in constants},
        )
        sizes = count_nodes(opened.graph_def), count_nodes(graph_def)
        changes = dict(+freezer.applied)
        return Rewritten(graph_def, list(names.values()), new_outputs, changes, *sizes, unverified)


def _default_outputs(opened: Opened) -> list[str]:
    if opened.signatures and not opened.signature:
        keys = printable(", ".join(opened.signatures))
        raise PbconvError(f"the model has no default signature; choose one of {keys}")
    if outputs := list(opened.outputs()):
        return outputs
    raise PbconvError("the graph has no likely outputs; name them with -o")


def _cut(
    survey: Survey,
    inputs: Sequence[str],
    results: Sequence[Ref],
    constants: Sequence[Node],
    keep_unused: bool,
) -> tuple[Function, dict[Ref, str]]:
    """The part to freeze, and the name in it of each input."""
    cuts = [survey.ref(name) for name in inputs]
    bound = {node.name for node in constants}
    # A signature's inputs need not be placeholders.
    if signature := survey.opened.signature:
        declared = [ref for ref in map(survey.ref, signature.inputs) if ref.node not in bound]
        fed = [*cuts, *declared]
        needed = extract(survey.graph, dict.fromkeys(fed, dtypes.FLOAT32), results)
        used = {ref.node for node in needed.body.nodes.values() for ref in node.inputs}
        used.update(ref.node for ref in needed.results)
        args = dict(zip(dict.fromkeys(fed), needed.args))
        cuts += [ref for ref in declared if keep_unused or args[ref] in used]
    return cut(survey, list(dict.fromkeys(cuts)), results, constants)


def _named_by_keys(
    function: Function, inputs: Mapping[Ref, str], signature: Signature, outputs: Sequence[str]
) -> tuple[Function, dict[Ref, str]]:
    """Rename the inputs, add a node for each output, and move aside what had those names."""
    nodes = function.body.nodes
    taken: set[str] = set()

    def claim(key: str) -> str:
        name = unused_name(re.sub(r"^(?![A-Za-z0-9.])", "x", _NOT_IN_NAMES.sub("_", key)), taken)
        taken.add(name)
        return name

    renamed: dict[str, str] = {}
    for key, tensor in signature.inputs.items():
        if (old := inputs.get(Ref.parse(tensor))) and old not in renamed:
            renamed[old] = claim(key)
    labels = [claim(key) if key in signature.outputs else None for key in outputs]
    displaced = sorted((taken & nodes.keys()) - renamed.keys())
    taken.update(nodes)
    renamed |= {name: claim(name) for name in displaced}

    def moved(ref: Ref) -> Ref:
        return Ref(renamed.get(ref.node, ref.node), ref.port)

    new = [
        node.replace(
            name=renamed.get(name, name),
            inputs=tuple(map(moved, node.inputs)),
            controls=tuple(renamed.get(control, control) for control in node.controls),
        )
        for name, node in nodes.items()
    ]
    results = []
    for label, ref in zip(labels, function.results):
        results.append(Ref(label) if label else moved(ref))
        if label:
            types = nodes[ref.node].dtypes
            if not types:
                raise UnsupportedError(printable(f"the type of output {label} is not known"))
            new.append(as_identity(Node(label, "", dtypes=(types[ref.port],)), [moved(ref)]))
    body = function.body.with_nodes({node.name: node for node in new})
    function = dataclasses.replace(function, body=body, results=tuple(results))
    return function, {ref: renamed.get(name, name) for ref, name in inputs.items()}
