"""A drawing in Graphviz's DOT language."""

from __future__ import annotations

import html
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise, takewhile

from pbconv.analysis.costs import weights
from pbconv.analysis.dataflow import Dataflow
from pbconv.base import dtypes, shapes
from pbconv.base.errors import printable
from pbconv.base.phrases import counted
from pbconv.graph import Ref
from pbconv.graph.order import NEXT_ITERATIONS, TF1_CONTROL_FLOW
from pbconv.report.scopes import Box, Path

Edges = Mapping[tuple[str, str], Mapping[Ref, str]]

_HEAD = """\
digraph model {
graph [fontname=Helvetica fontsize=11 nodesep=0.3 ranksep=0.25 pad=0.2 newrank=true]
node [fontname=Helvetica fontsize=11 shape=box style="rounded,filled" margin="0.14,0.07" height=0.3]
edge [fontname=Helvetica fontsize=9 color="#64748b" fontcolor="#475569" arrowsize=0.6]"""

# The first kind of op that a box has gives its fill and outline.
_KINDS = [
    (re.compile(pattern), f'fillcolor="{fill}" color="{outline}"')
    for pattern, fill, outline in (
        (r"Enter|Exit|NextIteration|(Stateless)?(While|If|Case)|.*LSTM.*", "#ede9fe", "#8b5cf6"),
        (r".*Conv(\dD|2d).*|Conv", "#dbeafe", "#3b82f6"),
        (r".*MatMul.*|Einsum|(Resource)?Gather.*", "#cffafe", "#0891b2"),
        (r".*Pool.*|Mean|Sum|Max|Resize.*", "#dcfce7", "#22c55e"),
        (
            r"Relu6?|LeakyRelu|[ES]e?lu|Sigmoid|Tanh|(Log)?Softmax|.*BatchNorm.*",
            "#ffedd5",
            "#f59e0b",
        ),
        (r".*", "#f1f5f9", "#94a3b8"),
    )
]
_END = 'fillcolor="#1e293b" color="#1e293b" fontcolor=white'
_MINOR_OPS = TF1_CONTROL_FLOW | {"Identity", "Add", "AddV2", "Sub", "Mul", "Neg", "BiasAdd"}
_TIMES = "\N{MULTIPLICATION SIGN}"
_MOST_OPS = 3
_LONGEST_TEXT = 44
_ROW = 4
_LONGEST_COLUMN = 12


def to_dot(flow: Dataflow, boxes: Sequence[Box]) -> str:
    ids = {box: f"n{number}" for number, box in enumerate(boxes)}
    id_of = {node.name: ids[box] for box in boxes for node in box.nodes}
    edges: dict[tuple[str, str], dict[Ref, str]] = defaultdict(dict)
    for name, node in flow.nodes.items():
        for ref in node.inputs:
            if id_of.get(ref.node, id_of[name]) != id_of[name]:
                edges[id_of[ref.node], id_of[name]][ref] = _type(flow, ref)
    ends = {f"out{number}": name for number, name in enumerate(flow.outputs)}
    for end, ref in zip(ends, flow.outputs.values()):
        edges[id_of[ref.node], end][ref] = _type(flow, ref)

    order = [*ids.values(), *ends]
    is_chain = len(order) > _LONGEST_COLUMN and edges.keys() == set(pairwise(order))
    lines = [_HEAD, *_boxes(flow, ids, with_frames=not is_chain)]
    lines += [f"{end} [label=<<b>{_text(name)}</b>> {_END}]" for end, name in ends.items()]
    lines += _in_rows(order, edges) if is_chain else _edges(flow, edges)
    return "\n".join([*lines, "}\n"])


def _boxes(flow: Dataflow, ids: Mapping[Box, str], with_frames: bool) -> Iterator[str]:
    """An opened scope is a frame around its boxes."""
    wrapper = _wrapper([box for box in ids if box.nodes[0].name not in flow.inputs])
    sizes = Counter(box.scope[:end] for box in ids for end in range(1, len(box.scope) + 1))
    opened: list[Path] = []
    for number, box in enumerate(sorted(ids, key=lambda box: box.scope)):
        scopes = [box.scope[:end] for end in range(1, len(box.scope) + 1)]
        frames = [scope for scope in scopes if with_frames and sizes[scope] > 1]
        while opened and opened[-1] not in frames:
            opened.pop()
            yield "}"
        for frame in frames[len(opened) :]:
            title = _text(_title("".join(frame), opened, wrapper))
            yield (
                f"subgraph cluster_{number}_{len(opened)} {{ label=<<b>{title}</b>> labeljust=l "
                'style=rounded color="#cbd5e1" fontcolor="#64748b"'
            )
            opened.append(frame)
        yield f"{ids[box]} [{_look(flow, box, _title(box.path, opened, wrapper))}]"
    yield from "}" * len(opened)


def _wrapper(boxes: Sequence[Box]) -> str:
    """The scope that nearly all the names start with, which is not worth repeating."""
    names = sorted(box.path.rstrip("/").split("/")[:-1] for box in boxes)
    spare = len(names) // 6
    pairs = zip(names[spare], names[-1 - spare]) if len(names) > 1 else ()
    return "".join(f"{part}/" for part, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def _title(name: str, frames: Sequence[Path], wrapper: str) -> str:
    return name.removeprefix("".join(frames[-1]) if frames else wrapper).rstrip("/_") or name


def _look(flow: Dataflow, box: Box, title: str) -> str:
    first = box.nodes[0]
    marked = ' penwidth=3 color="#dc2626"' * (first.name == flow.marked)
    if first.name in flow.inputs:
        return f"label=<<b>{_text(flow.inputs[first.name])}</b>> {_END}{marked}"
    ops = Counter(node.op for node in box.nodes)
    kinds = {op: next(i for i, (p, _) in enumerate(_KINDS) if p.match(op[:60])) for op in ops}
    cells = [f"<b>{_text(title)}</b>"] + [
        f'<font point-size="9" color="#334155">{_text(line)}</font>'
        for line in (*_op_lines(ops, kinds), _weights_line(flow, box))
        if line and line != title
    ]
    rows = "".join(f"<tr><td>{cell}</td></tr>" for cell in cells)
    label = f'<table border="0" cellspacing="0" cellpadding="1">{rows}</table>'
    return f"label=<{label}> {_KINDS[min(kinds.values())][1]}{marked}"


def _op_lines(ops: Counter[str], kinds: Mapping[str, int]) -> list[str]:
    """The ops that say most, in their order of execution."""
    most = len(ops) if len(ops) == _MOST_OPS + 1 else _MOST_OPS
    chosen = sorted(ops, key=lambda op: (op in _MINOR_OPS, kinds[op]))[:most]
    listed = [f"{op} {_TIMES}{n}" if n > 1 else op for op, n in ops.items() if op in chosen]
    if rest := ops.total() - sum(ops[op] for op in chosen):
        listed.append(f"{rest:,} more")
    if len(listed) <= 2 or len(", ".join(listed)) <= _LONGEST_TEXT * 0.7:
        return [", ".join(listed)]
    return [", ".join(listed[:2]) + ",", ", ".join(listed[2:])]


def _weights_line(flow: Dataflow, box: Box) -> str:
    """The shape of a layer's one kernel, or else a count."""
    held = [holder for node in box.nodes for holder in flow.held.get(node.name, ())]
    facts = [flow.inferred[Ref(holder.name)] for holder in held]
    kernels = [shape for fact in facts if len(shape := (fact.content or fact).shape or ()) > 1]
    if len(kernels) == 1:
        return f"weights {_dims(kernels[0])}"
    return counted(sum(weights(holder)[0] for holder in held), "parameter") if held else ""


def _edges(flow: Dataflow, edges: Edges) -> Iterator[str]:
    for (tail, head), tensors in edges.items():
        if all(flow.nodes[ref.node].op in NEXT_ITERATIONS for ref in tensors):
            yield f"{head} -> {tail} [dir=back style=dashed {_label(tensors)}]"
        else:
            yield f"{tail} -> {head} [{_label(tensors)}]"


def _in_rows(order: Sequence[str], edges: Edges) -> Iterator[str]:
    """A long chain winds down the page, to the right and then back."""
    for start in range(0, len(order), _ROW):
        yield f"{{ rank=same; {'; '.join(order[start : start + _ROW])} }}"
    for position, (tail, head) in enumerate(pairwise(order)):
        row, column = divmod(position, _ROW)
        label = _label(edges[tail, head])
        if column == _ROW - 1:
            yield f"{tail} -> {head} [weight=100 {label}]"
            continue
        yield f"{head} -> {tail} [dir=back {label}]" if row % 2 else f"{tail} -> {head} [{label}]"
        if (below := position + 2 * (_ROW - column) - 1) < len(order):
            yield f"{tail} -> {order[below]} [weight=100 style=invis]"


def _label(tensors: Mapping[Ref, str]) -> str:
    texts = list(dict.fromkeys(filter(None, tensors.values())))
    if len(texts) > 2:
        texts[2:] = ["..."]
    lines = [f" {_text(text)} " for text in texts]
    return f"label=<{'<br/>'.join(lines)}>" if lines else ""


def _type(flow: Dataflow, ref: Ref) -> str:
    """Most tensors are float32, so that goes without saying."""
    fact = flow.inferred[ref]
    shape = flow.dimensions.named(ref, fact.shape)
    dtype = "" if fact.dtype in (dtypes.FLOAT32, None) else str(fact.dtype)
    return f"{dtype} {'' if shape is None else _dims(shape)}".strip()


def _dims(shape: Sequence[int | str | None]) -> str:
    text = shapes.show(shape)
    return text if len(shape) == 1 or " " in text else text[1:-1].replace(",", _TIMES) or "scalar"


def _text(text: str) -> str:
    """Graphviz reads markup, entities and backslashes in a label."""
    if len(text) > _LONGEST_TEXT:
        text = "..." + text[3 - _LONGEST_TEXT :]
    return html.escape(printable(text).replace("\\", "\\\\")) if text.strip() else "&nbsp;"
