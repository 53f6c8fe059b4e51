"""Branches, loops and calls, in TF1's form and in TF2's."""

import numpy as np
from oracle import built, raw, tf, tf1
from tensorflow.python.framework import function
from tensorflow.python.ops import control_flow_ops, functional_ops, gen_control_flow_ops

ops = tf.raw_ops
ROUNDS = 2


def cases(draw):
    for v1 in (True, False):
        for build, inputs in programs(draw):
            yield built(f"{build.__name__}_v{2 - v1}", build, *inputs, v1=v1)
    for build, inputs in (*routing(draw), *references(draw)):
        yield built(build.__name__, build, *inputs, v1=True)
    for build, inputs in functions(draw):
        yield built(build.__name__, build, *inputs)
    yield from freezing_leftovers(draw)
    for dtype in ("float32", "float64", "int32", "int64", "uint8", "bool", "string"):
        yield raw("ToBool", draw.array(draw.shape(0, 1, empty=0.5), dtype, 0, 1))


def loop(count, step, value):
    """`value` after `step(i, value)` for each i below `count`; its shape may change."""
    shapes = (tf.TensorShape([]), tf.TensorShape(None))
    return tf.while_loop(
        lambda i, _: i < count, lambda i, v: (i + 1, step(i, v)), (0, value), shapes
    )[1]


def random_program(draw, depth):
    """A function of a tensor and a counter, made of conditionals and loops within one another."""
    kind, number = draw.one("cond", "loop", "case", "both") if depth else "leaf", draw.int(1, 3)
    if kind == "leaf":
        return draw.one(
            lambda x, n: x * 0.5 + number,
            lambda x, n: x - tf.cast(n, tf.float32),
            lambda x, n: tf.constant([number, 2.0]) * 3,
            lambda x, n: x,
        )
    a, b = random_program(draw, depth - 1), random_program(draw, draw.int(0, depth - 1))
    fixed = draw.one(None, None, True, False)

    def cond(x, n):
        pred = n < number if fixed is None else tf.constant(fixed)
        return tf.cond(pred, lambda: a(x, n), lambda: b(x, n + 1))

    return {
        "cond": cond,
        "loop": lambda x, n: loop((n + number) % 4, lambda i, v: a(v, i) + x, b(x, n)),
        "case": lambda x, n: tf.switch_case(n, [lambda: a(x, n), lambda: b(x, n), lambda: -x]),
        "both": lambda x, n: b(a(x, n), n),
    }[kind]


def programs(draw):
    x, n, pred = draw.array([2]), draw.int(0, 4), draw.bool()

    def growing(x, n):
        grown = loop(n, lambda i, v: tf.concat([v, v[:1] + 1], 0), x)
        return grown, tf.shape(grown)

    def changing_rank(x, n):
        return loop(n, lambda i, v: v[None] * tf.cast(tf.rank(v), tf.float32), x)

    def swapping(x, n):
        start = (0, tf.constant(1), tf.constant(2), tf.constant(3))
        return tf.while_loop(lambda i, *_: i < n, lambda i, a, b, c: (i + 1, b, c, a), start)

    def guarded_failure(x, pred):
        return tf.cond(pred, lambda: tf.reshape(x, [5]), lambda: x)

    def failure_in_loop(x, n):
        return loop(n, lambda i, v: tf.gather(x, i), x)

    def guarded_assertion(x, pred):
        def checked():
            with tf.control_dependencies([tf.Assert(tf.constant(False), ["taken"])]):
                return tf.identity(x)

        return tf.cond(pred, checked, lambda: -x)

    def gradient(x, n):
        def step(i, v):
            return tf.cond(i % 2 < 1, lambda: v * x, lambda: v + x * x)

        x = tf.ensure_shape(x, [2])
        n = tf.ensure_shape(n, [])
        return tf.gradients(
            tf.while_loop(lambda i, _: i < n, lambda i, v: (i + 1, step(i, v)), (0, x))[1], x
        )

    for _ in range(5):
        program = random_program(draw, 3)
        program.__name__ = "nested"
        yield program, (x, draw.int(0, 3))
    for build in (growing, changing_rank, swapping, failure_in_loop, gradient):
        yield build, (x, n)
    for build in (guarded_failure, guarded_assertion):
        yield build, (x, pred)
        yield build, (x, not pred)


def routing(draw):
    x, pred = draw.array(draw.shape()), draw.bool()

    def merged(x, pred):
        no, yes = ops.Switch(data=x, pred=pred)
        return ops.Merge(inputs=[no + 1, yes * 2])

    def dead_fetch(x, pred):
        return ops.Switch(data=x, pred=pred)[0]

    def dead_control(x, pred):
        sides = []
        for value, side in enumerate(ops.Switch(data=x, pred=pred)):
            with tf.control_dependencies([tf.group(tf.identity(side))]):
                sides.append(tf.constant(value) + 1)
        return ops.Merge(inputs=sides)

    def trigger(x, pred):
        with tf.control_dependencies(list(map(tf.identity, ops.Switch(data=x, pred=pred)))):
            fired = ops.ControlTrigger()
        with tf.control_dependencies([fired]):
            return tf.identity(x)

    def dead_merge(x, pred):
        no, yes = ops.Switch(data=x, pred=pred)
        return ops.Merge(inputs=[ops.Merge(inputs=[no, -no])[1], tf.size(yes) * 0])[0] * 0

    def in_and_out(x):
        inner = ops.Enter(data=ops.Enter(data=x, frame_name="a"), frame_name="b")
        return ops.Exit(data=ops.Exit(data=inner * inner))

    def switch_n(x, index):
        sides = gen_control_flow_ops._op_def_library._apply_op_helper(
            "_SwitchN", name="switch", data=x, output_index=index, num_outs=3
        )[3]
        return ops.Merge(inputs=sides)

    for build in (merged, dead_fetch, dead_control, trigger, dead_merge):
        yield build, (x, pred)
        yield build, (x, not pred)
    yield merged, (x, [True, False])
    yield in_and_out, (x,)
    yield switch_n, (x, draw.int(0, 2))
    yield switch_n, (x, draw.one(-1, 3))


def _variable(x):
    """A reference to a new variable that holds `x`."""
    return ops.Assign(ref=ops.VariableV2(shape=[2], dtype=tf.float32), value=x)


def references(draw):
    x = draw.array([2])

    def ref_branch(x, pred):
        no, yes = ops.RefSwitch(data=ops.RefIdentity(input=_variable(x)), pred=pred)
        return ops.RefMerge(inputs=[no, ops.AssignAdd(ref=yes, value=[1.0, 2.0])])

    def ref_loop(x, n):
        def enter(value, constant=False):
            op = ops.RefEnter if value.dtype._is_ref_dtype else ops.Enter
            return op(data=value, frame_name="f", is_constant=constant)

        count = ops.Merge(inputs=[enter(n)] * 2)[0]
        variable = ops.RefMerge(inputs=[enter(_variable(x))] * 2)[0]
        going = ops.LoopCond(input=count > enter(tf.constant(0), True))
        left = ops.Switch(data=count, pred=going)[1] - enter(tf.constant(1), True)
        done, inside = ops.RefSwitch(data=variable, pred=going)
        changed = ops.AssignAdd(ref=inside, value=enter(x, True))
        count.op._update_input(1, ops.NextIteration(data=left))
        variable.op._update_input(1, ops.RefNextIteration(data=changed))
        return ops.RefExit(data=done)

    yield ref_branch, (x, True)
    yield ref_branch, (x, False)
    yield ref_loop, (x, draw.int(0, 3))


def freezing_leftovers(draw):
    """Freezing turns a variable into a Const, but leaves the ops that would update it."""

    def build(x, training):
        mean = ops.VariableV2(shape=[2], dtype=tf.float32, name="mean")

        def update():
            with tf.control_dependencies([ops.AssignSub(ref=mean, value=x)]):
                return tf.identity(x)

        return control_flow_ops.merge([tf.cond(training, update, lambda: x - mean)])[0]

    x, mean = draw.array([2]), draw.array([2])
    case = built("frozen", build, x, False, v1=True)
    graph = tf1.GraphDef.FromString(case.graph)
    (node,) = (node for node in graph.node if node.name == "mean")
    node.op = "Const"
    for name in set(node.attr) - {"dtype"}:
        del node.attr[name]
    node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(mean))
    case.graph = graph.SerializeToString(deterministic=True)
    yield case.computed_by(lambda x, _: tf.subtract(x, mean))


def functions(draw):
    x, n = draw.array(draw.shape()), draw.int(0, 4)
    f32, i32 = tf.float32, tf.int32

    def defun(name, body, *types):
        return function.Defun(*types, func_name=name)(body)

    def unary():
        return [defun("Twice", lambda x: x * 2, f32), defun("Longer", lambda x: x[None], f32)]

    def by_name(x):
        twice, longer = unary()
        return defun("Both", lambda x: (twice(twice(x)), longer(x)), f32)(x)

    def calls(x):
        twice, longer = unary()
        (y,) = ops.PartitionedCall(args=[x], Tout=[f32], f=twice)
        return ops.StatefulPartitionedCall(args=[y], Tout=[f32], f=longer)

    def traced(x, n):
        inner = tf.function(lambda x, n: (loop(n, lambda i, v: v + x, x), n))
        return tf.function(lambda x: inner(inner(x, n)[0], tf.constant(2)))(x)

    def wrong_call(x):
        return ops.PartitionedCall(args=[x, x], Tout=[f32], f=unary()[0])

    def ifs(x, cond):
        given = dict(zip(("then_branch", "else_branch"), unary()), cond=cond, input=[x], Tout=[f32])
        return ops.If(**given), ops.StatelessIf(**given)

    def cases_(x, index):
        given = {"branch_index": index, "input": [x], "Tout": [f32], "branches": unary()}
        return ops.Case(**given), ops.StatelessCase(**given)

    def whiles(x, n):
        cond = defun("Left", lambda n, x: n, i32, f32)
        body = defun("Step", lambda n, x: (n - 1, x * 2), i32, f32)
        given = {"input": [n, x], "cond": cond, "body": body}
        return ops.While(**given), ops.StatelessWhile(**given)

    def for_(x, start, limit, delta):
        body = defun("Body", lambda i, x: x * 0.5 + tf.cast(i, f32), i32, f32)
        return functional_ops.For(start, limit, delta, [x], body)

    def optionals(x, pred):
        made = tf.cond(pred, lambda: ops.OptionalFromValue(components=[x]), ops.OptionalNone)
        value = ops.OptionalGetValue(optional=made, output_types=[f32], output_shapes=[None])
        return ops.OptionalHasValue(optional=made), value

    def fake(x, pred):
        return tf.cond(pred, lambda: x, lambda: ops.FakeParam(dtype=f32, shape=[None, 2]))

    for build in (by_name, calls, wrong_call):
        yield build, (x,)
    for build in (traced, whiles):
        yield build, (x, n)
    for cond in (draw.bool(), draw.int(0, 1), "", "a", [False], np.zeros([0], np.float32)):
        yield ifs, (x, cond)
    for index in (0, 1, draw.one(-1, 2), [0, 1]):
        yield cases_, (x, index)
    for bounds in ((0, n, 1), (5, -n, -2), (2, 2, 0), draw.one((0, 3, -1), (0, 3, 0), (3, 0, 1))):
        yield for_, (x, *bounds)
    for pred in (True, False):
        yield optionals, (x, pred)
        yield fake, (x, pred)
