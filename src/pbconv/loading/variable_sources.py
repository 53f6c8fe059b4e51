"""Where each variable gets its value: from the graph's saver, its object graph, or its name."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from google.protobuf.message import DecodeError

from pbconv.base import shapes
from pbconv.base.errors import PbconvError, printable
from pbconv.base.phrases import abridged, show_type
from pbconv.graph import Graph, Node, Ref
from pbconv.graph.order import ancestors
from pbconv.graph.subgraph import VARIABLES
from pbconv.kernel.state import resource_key
from pbconv.loading.opening import Opened
from pbconv.loading.savers import Saver, find_saver
from pbconv.schema.normalize import normalize
from pbconv.schema.op_sets import NAMED_MUTABLE_TABLES, TABLES

if TYPE_CHECKING:
    from pbconv.loading.keys import Weights
    from pbconv.loading.objects import Objects

_PART = re.compile(r"(.*)/part_(\d{1,6})")
_MOST_LISTED = 8


class Source(NamedTuple):
    variable: Node
    """Normalized."""
    key: str
    part: str = ""
    """Which slice of the stored tensor, as RestoreV2 spells it."""


@dataclass
class Sources:
    saver: Saver | None = None
    variables: list[Source] = field(default_factory=list)
    """Those that the saver does not restore."""
    tables: list[tuple[Node, list[str]]] = field(default_factory=list)
    """Likewise the mutable tables, each with the checkpoint's keys for its keys and values."""
    unusable: dict[Hashable, str] = field(default_factory=dict)
    why_unrestored: str = ""
    """What to say of any other variable."""

    def restored(self, graph: Graph) -> set[Hashable]:
        """The keys of the variables that get a value."""
        direct = {resource_key(source.variable) for source in self.variables}
        return resources_under(graph, self.saver.targets if self.saver else ()) | direct


def find_sources(opened: Opened, weights: Weights) -> Sources:
    saver = find_saver(opened)
    if opened.objects and weights.objects.nodes:
        return _by_object(opened.objects, weights, saver)
    if saver:
        return Sources(saver, why_unrestored="the graph's saver does not restore it")
    return _by_name(opened, weights)


def resources_under(graph: Graph, tensors: Iterable[str]) -> set[Hashable]:
    """The keys of the variables and tables that these tensors or nodes need."""
    needed = ancestors(graph.nodes, [Ref.parse(name).node for name in tensors])
    nodes = [graph.nodes[name] for name in needed]
    return {resource_key(n) for n in nodes if n.op in VARIABLES or n.op in TABLES}


def sound_variables(graph: Graph, nodes: Iterable[Node]) -> dict[str, Node]:
    """Normalized. A broken one is reported when a run needs it."""
    alone = {n.name: n.replace(controls=()) for n in nodes if n.op in VARIABLES}
    found = normalize(Graph(alone, producer=graph.producer))
    return {name: node for name, node in found.graph.nodes.items() if name not in found.broken}


def _by_object(objects: Objects, weights: Weights, saver: Saver | None) -> Sources:
    """As `tf.saved_model.load` does, for what the saver misses."""
    graph = objects.graph
    sources = Sources(saver, why_unrestored="the checkpoint has no value for its object")
    saved = sources.restored(graph)
    nodes = {number: graph.nodes[ref.node] for number, ref in objects.tensors.items()}
    missed = {number: node for number, node in nodes.items() if resource_key(node) not in saved}
    variables = sound_variables(graph, missed.values())
    tables = {number: node for number, node in missed.items() if _is_mutable_table(node)}
    if not variables and not tables:
        return sources
    keys = objects.keys(weights.objects)
    for number, node in missed.items():
        if node.name in variables:
            values = [key for key in keys.get(number, ()) if key.endswith("/VARIABLE_VALUE")]
            sources.variables += [Source(variables[node.name], key) for key in values[:1]]
    for number, node in tables.items():
        pairs = (_table_keys(key, weights) for key in keys.get(number, ()))
        if pair := next(filter(None, pairs), None):
            sources.tables.append((node, pair))
        elif objects.has_own_restorer(number):
            sources.unusable[resource_key(node)] = "its entries are saved in a custom way"
    # The saver of a Keras 3 model restores copies of the variables, which nothing reads.
    has_tables = any(node.op in TABLES for node in graph.nodes.values())
    if len(sources.variables) == len(nodes) and not has_tables:
        sources.saver = None
    return sources


def _is_mutable_table(node: Node) -> bool:
    return node.op in NAMED_MUTABLE_TABLES


def _table_keys(name: str, weights: Weights) -> list[str]:
    keys = [f"{name}-keys", f"{name}-values"]
    return keys if all(key in weights.types for key in keys) else []


def _by_name(opened: Opened, weights: Weights) -> Sources:
    """As `freeze_graph` does."""
    graph, sources = opened.graph, Sources()
    variables = sound_variables(graph, graph.nodes.values())
    parts = _numbered_parts(variables, weights) | dict(_declared_parts(opened))
    unmatched = []
    for name, node in variables.items():
        stored, part = parts.get(name, (name, ""))
        key = weights.key_of(stored) or weights.key_of(node.attrs["shared_name"] or stored)
        if key not in weights.types:
            unmatched.append(name)
        elif _fits(node, weights, key, bool(part)):
            sources.variables.append(Source(node, key, part))
        else:
            unmatched.append(f"{name} (the checkpoint's is {show_type(*weights.types[key])})")
    for node in filter(_is_mutable_table, graph.nodes.values()):
        if keys := _table_keys(node.name, weights):
            sources.tables.append((node, keys))
    used = {source.key for source in sources.variables}
    used.update(key for _, keys in sources.tables for key in keys)
    spare = [key for key in weights.types if key not in used]
    sources.why_unrestored = printable(
        "the graph has no saver, so variables are matched to the checkpoint's keys by name. "
        f"Variables without a key: {abridged(unmatched, _MOST_LISTED) or 'none'}. "
        f"Keys without a variable: {abridged(spare, _MOST_LISTED) or 'none'}"
    )
    if not used and (variables or (spare and not opened.meta_graph)):
        start = printable(f"checkpoint {weights.store.prefix} matches no variable in the graph")
        raise PbconvError(f"{start}: {sources.why_unrestored}")
    return sources


def _fits(variable: Node, weights: Weights, key: str, is_part: bool) -> bool:
    dtype, shape = weights.types[key]
    declared = None if is_part else variable.attrs["shape"].dims
    is_untold = variable.op == "Variable" and declared == ()  # It cannot say "any shape".
    return dtype is variable.attrs["dtype"] and (is_untold or shapes.compatible(shape, declared))


def _slice_text(whole: Iterable[int], starts: Iterable[int], lengths: Iterable[int]) -> str:
    extents = ":".join(f"{start},{length}" for start, length in zip(starts, lengths))
    return f"{' '.join(map(str, whole))} {extents}"


def _declared_parts(opened: Opened) -> Iterator[tuple[str, tuple[str, str]]]:
    """The parts of partitioned variables, each with the whole's name and its place in that."""
    meta = opened.meta_graph
    if not meta or "variables" not in meta.collection_def:
        return
    from pbconv.proto.object_graph_pb2 import VariableDef

    for data in meta.collection_def["variables"].bytes_list.value:
        try:
            variable = VariableDef.FromString(data)
        except (DecodeError, UnicodeDecodeError):
            raise PbconvError("the model's list of variables is damaged; export it again") from None
        if (info := variable.save_slice_info_def).full_name:
            part = _slice_text(info.full_shape, info.var_offset, info.var_shape)
            yield Ref.parse(variable.variable_name).node, (info.full_name, part)


def _numbered_parts(variables: Mapping[str, Node], weights: Weights) -> dict[str, tuple[str, str]]:
    """Likewise in a bare graph, where NAME/part_0 and the rest add up along one axis."""
    groups: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for name in variables:
        if (match := _PART.fullmatch(name)) and match[1] in weights.types:
            groups[match[1]].append((int(match[2]), name))
    found = {}
    for key, members in groups.items():
        names = [name for _, name in sorted(members)]
        sizes = [variables[name].attrs["shape"].dims for name in names]
        whole = [dim or 0 for dim in weights.types[key][1] or ()]
        if not all(shapes.is_static(size) and len(size) == len(whole) for size in sizes):
            continue
        axis = next((at for at, dim in enumerate(whole) if dim != sizes[0][at]), 0)
        if not whole or sum(size[axis] for size in sizes) != whole[axis]:
            continue
        starts = [0 for _ in whole]
        for name, size in zip(names, sizes):
            found[name] = key, _slice_text(whole, starts, size)
            starts[axis] += size[axis]
    return found
