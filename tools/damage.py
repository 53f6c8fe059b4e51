"""Damaging a graph as a person who edits it might. A mistake gives False if it does not apply."""

from pbconv.graph import Ref
from pbconv.proto.graph_pb2 import GraphDef
from pbconv.proto.tensor_pb2 import DT_BOOL, DT_DOUBLE, DT_FLOAT, DT_HALF, DT_INT32, DT_INT64

TYPES = [DT_FLOAT, DT_DOUBLE, DT_HALF, DT_INT32, DT_INT64, DT_BOOL]
MISTAKES = {}


def mistake(function):
    MISTAKES[function.__name__] = function
    return function


def misspelt(rng, word):
    at = rng.randrange(len(word) or 1)
    return rng.choice([word[:at] + word[at + 1 :], word + "s", word.lower(), word.upper()])


def some_attr(rng, node, kind):
    """The value of a random attr that holds this kind of value."""
    names = [name for name in sorted(node.attr) if node.attr[name].WhichOneof("value") == kind]
    return node.attr[rng.choice(names)] if names else None


@mistake
def remove_node(rng, graph, node):
    graph.node.remove(node)
    return len(graph.node) > 0


@mistake
def copy_node(rng, graph, node):
    graph.node.append(node)


@mistake
def bypass_node(rng, graph, node):
    if not node.input:
        return False
    for other in graph.node:
        other.input[:] = [node.input[0] if edge == node.name else edge for edge in other.input]
    return remove_node(rng, graph, node)


@mistake
def rename_node(rng, graph, node):
    old, node.name = node.name, rng.choice(["new", "my node", "_new", "new:0", "a/b", "é", ""])
    for other in graph.node if rng.random() < 0.7 else ():
        other.input[:] = [node.name if edge == old else edge for edge in other.input]


@mistake
def change_op(rng, graph, node):
    others = [rng.choice(graph.node).op, rng.choice(["Relu", "Tanh", "AddV2", "Mul", "Softmax"])]
    node.op = rng.choice([misspelt(rng, node.op), *others])


@mistake
def remove_input(rng, graph, node):
    return bool(node.input) and node.input.pop(rng.randrange(len(node.input)))


@mistake
def add_input(rng, graph, node):
    edge = rng.choice(["", "^"]) + rng.choice(graph.node).name
    node.input.insert(rng.randint(0, len(node.input)), edge)


@mistake
def rewire_input(rng, graph, node):
    if not node.input:
        return False
    at = rng.randrange(len(node.input))
    edge, other = node.input[at], rng.choice(graph.node).name
    node.input[at] = rng.choice([other, other, misspelt(rng, edge), f"{edge}:0", f"{edge}:1"])


@mistake
def swap_inputs(rng, graph, node):
    node.input.reverse()


@mistake
def remove_attr(rng, graph, node):
    if not node.attr:
        return False
    del node.attr[rng.choice(sorted(node.attr))]


@mistake
def misspell_attr(rng, graph, node):
    if not node.attr or (new := misspelt(rng, name := rng.choice(sorted(node.attr)))) == name:
        return False
    node.attr[new].CopyFrom(node.attr[name])
    del node.attr[name]


@mistake
def change_type(rng, graph, node):
    if value := some_attr(rng, node, "type"):
        value.type = rng.choice(TYPES)


@mistake
def change_string(rng, graph, node):
    if value := some_attr(rng, node, "s"):
        value.s = rng.choice([value.s.lower(), b"SAME", b"VALID", b"NCHW", b"EXPLICIT", b""])


@mistake
def change_number(rng, graph, node):
    if value := some_attr(rng, node, "i"):
        value.i = rng.choice([value.i + 1, value.i - 1, 0, -1, 2 * value.i])


@mistake
def flip_flag(rng, graph, node):
    if value := some_attr(rng, node, "b"):
        value.b = not value.b


@mistake
def change_kind(rng, graph, node):
    if value := some_attr(rng, node, rng.choice(["f", "i", "b", "list"])):
        setattr(value, *rng.choice([("i", 1), ("f", 1), ("s", b"1")]))


@mistake
def change_list(rng, graph, node):
    if not (value := some_attr(rng, node, "list")) or not (items := value.list.i):
        return False
    changed = list(items)
    changed[rng.randrange(len(items))] = rng.choice([0, 1, 2, 3])
    items[:] = rng.choice([changed, changed, items[1:-1], items[:-1]])


def _change_dims(rng, shape):
    if shape.dim and rng.random() < 0.7:
        dim = rng.choice(shape.dim)
        dim.size = rng.choice([-1, 1, dim.size + 1, 2 * dim.size])
    elif shape.dim and rng.random() < 0.5:
        del shape.dim[0]
    else:
        shape.dim.add(size=1)


@mistake
def change_shape(rng, graph, node):
    if value := some_attr(rng, node, "shape"):
        _change_dims(rng, value.shape)


@mistake
def change_constant(rng, graph, node):
    if not (value := some_attr(rng, node, "tensor")):
        return False
    if value.tensor.int_val and rng.random() < 0.6:
        value.tensor.int_val[0] += rng.choice([-1, 1, 4])
    elif rng.random() < 0.2:
        value.tensor.dtype = rng.choice(TYPES)
    else:
        _change_dims(rng, value.tensor.tensor_shape)


def damaged(rng, graph):
    """The name of a mistake, and a copy of `graph` with that mistake in it."""
    while True:
        name = rng.choice(sorted(MISTAKES))
        for _ in range(8):
            (copy := GraphDef()).CopyFrom(graph)
            if MISTAKES[name](rng, copy, rng.choice(copy.node)) is not False and copy != graph:
                return name, copy


def small_parts(rng, graph, count, most_nodes):
    """Up to `count` parts of a graph, each a node with all that it needs."""
    nodes, parts = {node.name: node for node in graph.node}, {}
    for root in rng.sample(sorted(nodes), min(len(nodes), 20 * count)):
        found, pending = set(), [root]
        while pending and len(found) <= most_nodes:
            if (name := pending.pop()) in nodes and name not in found:
                found.add(name)
                pending += [Ref.parse(edge.lstrip("^")).node for edge in nodes[name].input]
                groups = nodes[name].attr["_class"].list.s if "_class" in nodes[name].attr else ()
                pending += [group.decode().removeprefix("loc:@") for group in groups]
        if len(found) <= most_nodes:
            parts[root] = found
    for found in sorted(parts.values(), key=len)[len(parts) // 2 :][
        :: max(len(parts) // 2 // count, 1)
    ]:
        part = GraphDef(node=[node for node in graph.node if node.name in found])
        part.versions.CopyFrom(graph.versions)
        if any(value.HasField("func") for node in part.node for value in node.attr.values()):
            part.library.CopyFrom(graph.library)
        yield part
