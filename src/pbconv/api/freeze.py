"""`freeze`: one GraphDef that holds a SavedModel's or a checkpoint's weights."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from pbconv.api.rewriting import Rewritten, finished
from pbconv.base.errors import UnsupportedError, printable
from pbconv.base.limits import Limits, applied
from pbconv.formats.files import PathLike
from pbconv.graph import Node, Ref
from pbconv.graph.order import reached_nodes, unused_name
from pbconv.loading.opening import Opened, Signature, open_model
from pbconv.model.parts import End, Part, part_of
from pbconv.passes.freezing import Freezer
from pbconv.passes.pipelines import before_freezing
from pbconv.passes.variables import writes_variables
from pbconv.rewrite.editor import as_identity
from pbconv.rewrite.passes import Pass, Rewriter

_NOT_IN_NAMES = re.compile(r"[^A-Za-z0-9_./>-]")


def freeze(
    source: Any,
    *,
    signature: str | None = None,
    tags: Sequence[str] | None = None,
    checkpoint: PathLike | None = None,
    moving_averages: bool = False,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    bind: Mapping[str, Any] | None = None,
    feeds: Mapping[str, Any] | None = None,
    limits: Limits | None = None,
    expose_state: bool = False,
) -> Rewritten:
    """Put a model's variables into its graph as constants, and verify the result.

    signature, tags, checkpoint, moving_averages: as for `load`. Signature keys become node names.
    inputs: tensors to cut at; placeholders that the outputs still need stay inputs too.
    outputs: the tensors to keep, by default the signature's or else the likely outputs.
    bind: constant values for placeholders.
    feeds: inputs to verify with, in place of generated ones.
    expose_state: give each variable that a run changes an input and an output.
    """
    with applied(limits):
        opened = source
        if not isinstance(opened, Opened):
            opened = open_model(
                source,
                signature=signature,
                tags=tags,
                checkpoint=checkpoint,
                moving_averages=moving_averages,
            )
        part = part_of(opened, inputs=inputs, outputs=outputs, bind=bind)
        freezer = _freeze(part, expose_state)
        return finished(part, feeds, freezer.clones.values())


def frozen_part(
    opened: Opened,
    *,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    bind: Mapping[str, Any] | None = None,
    input_shapes: Mapping[str, Sequence[int | str | None]] | None = None,
    expose_state: bool = False,
) -> Part:
    """The first half of an export: a part without variables, calls or optional inputs.

    It is not a GraphDef, so it may be of any size. Its functions are in `function.body.functions`.
    """
    part = part_of(
        opened,
        inputs=inputs,
        outputs=outputs,
        bind=bind,
        input_shapes=input_shapes,
        keep_optional=False,
    )
    _freeze(part, expose_state)
    return part


def _freeze(part: Part, expose_state: bool) -> Freezer:
    if signature := part.survey.opened.signature:
        _name_by_keys(part, signature)
    reached = (node for _, node in reached_nodes(part.function.body, part.end_nodes))
    if expose_state or writes_variables(reached):
        rewriter = Rewriter(part.function, part.survey.functions, keep=part.end_nodes)
        exposing = Pass("expose_state", partial(_expose_state, part))
        before_freezing(rewriter, exposing if expose_state else None)
        part.function = rewriter.function
        part.changes += rewriter.applied
    freezer = Freezer(part.survey.functions, part.state)
    part.function = freezer.frozen(part.function, keep=part.end_nodes)
    part.changes += freezer.applied
    return freezer


def _expose_state(part: Part, rewriter: Rewriter) -> None:
    from pbconv.passes.exposed_state import expose_state

    taken = set(rewriter.function.body.nodes)
    function, exposed = expose_state(
        rewriter.function, rewriter.functions, part.state, partial(_claim, taken)
    )
    rewriter.replace(function)
    rewriter.applied["expose_state"] += len(exposed)
    for variable, before, after in exposed:
        value, shape = variable.value, variable.shape
        part.inputs.append(End(before, "", Ref(before), variable.dtype, shape, variable=variable))
        part.outputs.append(End(after, "", Ref(after), variable=variable))
        if value is not None:
            part.initial_state[before] = value


def _claim(taken: set[str], text: str) -> str:
    name = unused_name(node_name(text), taken)
    taken.add(name)
    return name


def _name_by_keys(part: Part, signature: Signature) -> None:
    """Rename the inputs, add a node for each output, and move aside what had those names."""
    taken: set[str] = set()
    claim = partial(_claim, taken)
    renamed = {end.new.node: claim(end.name) for end in part.inputs if end.name in signature.inputs}
    labels = [claim(end.name) if end.name in signature.outputs else None for end in part.outputs]
    displaced = sorted((taken & part.function.body.nodes.keys()) - renamed.keys())
    taken.update(part.function.body.nodes)
    part.rename(renamed | {name: claim(name) for name in displaced})

    nodes = dict(part.function.body.nodes)
    for index, (label, end) in enumerate(zip(labels, part.outputs)):
        if label:
            if not (types := nodes[end.new.node].dtypes):
                raise UnsupportedError(printable(f"the type of output {label} is not known"))
            nodes[label] = as_identity(Node(label, "", dtypes=(types[end.new.port],)), [end.new])
            part.outputs[index] = dataclasses.replace(end, new=Ref(label))
    part.function = dataclasses.replace(
        part.function,
        body=part.function.body.with_nodes(nodes),
        results=tuple(end.new for end in part.outputs),
    )


def node_name(text: str) -> str:
    """The nearest name that TensorFlow takes."""
    return re.sub(r"^(?![A-Za-z0-9.])", "x", _NOT_IN_NAMES.sub("_", text))
