"""Short ways to write GraphDef text."""

FLOAT, INT, BOOL = "type: DT_FLOAT", "type: DT_INT32", "type: DT_BOOL"


def node(name, op, *inputs, field="node", extra="", **attrs):
    """Each attr is the text of its value, and gets a line of its own."""
    edges = "".join(f' input: "{edge}"' for edge in inputs)
    listed = "".join(f'\n  attr {{ key: "{k}" value {{ {v} }} }}' for k, v in attrs.items())
    return f'{field} {{ name: "{name}" op: "{op}"{edges} {extra}{listed}\n}}\n'


def inner(*args, **attrs):
    """A node of a function."""
    return node(*args, field="node_def", **attrs)


def dims(*sizes):
    return " ".join(f"dim {{ size: {size} }}" for size in sizes)


def ints(*values):
    return f"list {{ i: {list(values)} }}"


def placeholder(name, *sizes, dtype=FLOAT):
    return node(name, "Placeholder", dtype=dtype, shape=f"shape {{ {dims(*sizes)} }}")


def const(name, sizes=(), values="", dtype="DT_FLOAT"):
    tensor = f"tensor {{ dtype: {dtype} tensor_shape {{ {dims(*sizes)} }} {values} }}"
    return node(name, "Const", dtype=f"type: {dtype}", value=tensor)


def function(name, body, result):
    """From float `x` to float `y`."""
    signature = (
        f'name: "{name}" input_arg {{ name: "x" type: DT_FLOAT }} '
        'output_arg { name: "y" type: DT_FLOAT }'
    )
    returned = f'ret {{ key: "y" value: "{result}" }}'
    return f"function {{ signature {{ {signature} }}\n{body}{returned} }}\n"


def call(name, callee, argument, make=node):
    floats = f"list {{ {FLOAT} }}"
    named = f'func {{ name: "{callee}" }}'
    return make(name, "PartitionedCall", argument, Tin=floats, Tout=floats, f=named)


def choice(name, condition, argument, then, otherwise):
    floats = f"list {{ {FLOAT} }}"
    return node(
        name,
        "StatelessIf",
        condition,
        argument,
        Tcond=BOOL,
        Tin=floats,
        Tout=floats,
        then_branch=f'func {{ name: "{then}" }}',
        else_branch=f'func {{ name: "{otherwise}" }}',
    )


def graph(*nodes, functions=(), producer=2000):
    library = f"library {{\n{''.join(functions)}}}\n" if functions else ""
    return f"{''.join(nodes)}{library}versions {{ producer: {producer} }}\n".encode()
