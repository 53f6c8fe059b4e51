"""Finding the first tensor in which an exported model differs from the original."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence

from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, printable
from pbconv.base.limits import current
from pbconv.exporters.program import Program
from pbconv.exporters.table import WIRING
from pbconv.graph import Ref
from pbconv.graph.frames import find_frames
from pbconv.kernel.state import State
from pbconv.model.model import Model
from pbconv.model.parts import Part
from pbconv.runtime.session import Options
from pbconv.verify.agreement import difference, mismatches


def first_difference(
    part: Part,
    program: Program,
    feeds: Mapping[str, Array],
    run: Callable[[Program], Sequence[Array]],
) -> str | None:
    """`run` exports a program and runs it on `feeds`. A name keeps its values in every pass."""
    main, frozen = program.main, part.function.body
    conditional = find_frames(frozen.nodes).conditional
    refs = [
        Ref(name)
        for name, node in main.function.body.nodes.items()
        if name in frozen.nodes
        and name not in conditional
        and name not in main.callees
        and (node.op not in WIRING or Ref(name) in main.function.results)
        and len(node.dtypes or ()) == 1
        and (dtype := main.inferred[Ref(name)].dtype)
        and dtype.kind != "handle"
    ]
    names = list(map(str, refs))
    function = dataclasses.replace(main.function, results=tuple(refs))
    probe = Program(dataclasses.replace(main, function=function), program.inputs, names)
    try:
        model = Model(frozen, State(), Options(optimize=False), current())
        expected = model.run({end.new.node: feeds[end.name] for end in part.inputs}, names)
        found = run(probe)
    except PbconvError:
        return None
    for name, value in zip(names, found):
        if mismatches(value, expected[name]).any():
            gap = difference(value, expected[name])
            return printable(f"{name} ({frozen.nodes[name].op}), which {gap.text}")
    return None
