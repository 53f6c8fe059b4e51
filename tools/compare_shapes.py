"""Compare `model.spec` with the shapes that TensorFlow's importer knows, and with a real run."""

import argparse
import sys
from collections import Counter

import numpy as np
from oracle import tf, tf1

import pbconv
from pbconv.base import shapes

TARGET = 0.98


def imported(path):
    """The tensors of a frozen graph, as TensorFlow infers them without any stored shapes."""
    graph_def = tf1.GraphDef.FromString(pbconv.read_graph(path).SerializeToString())
    for node in graph_def.node:
        node.attr.pop("_output_shapes", None)
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name="")
    return [tensor for operation in graph.get_operations() for tensor in operation.outputs]


def known_axes(shape):
    return {axis for axis, dim in enumerate(shape or ()) if dim is not None}


def shape_of(tensor):
    return None if tensor.shape.rank is None else tuple(tensor.shape.as_list())


def compare(model, tensors, verbose):
    """Count dimensions. Those of constants are left out, since they need no inference."""
    counts, lossy = Counter(), set()
    for tensor in tensors:
        theirs, ours = shape_of(tensor), model.spec(tensor.name).shape
        if tensor.op.type == "Const":
            continue
        their_axes, our_axes = known_axes(theirs), known_axes(ours)
        agree = shapes.compatible(theirs, ours)
        counts["TensorFlow knows"] += len(their_axes)
        counts["both know"] += len(their_axes & our_axes) * agree
        counts["only pbconv knows"] += len(our_axes - their_axes)
        if not agree or their_axes - our_axes:
            lossy.add(tensor.name)
            if verbose and not any(source.name in lossy for source in tensor.op.inputs):
                print(
                    f"  {tensor.name} ({tensor.op.type}) is {shapes.show(ours)}, "
                    f"and in TensorFlow {shapes.show(theirs)}"
                )
    return counts


def check_run(model, tensors, feeds_path, *fetches):
    """Watch every node of a run, in loops too."""
    ops = {tensor.op.name: tensor.op.type for tensor in tensors}
    seen, wrong = set(), set()

    def observe(node, inputs, outputs, *_):
        for port, value in enumerate(outputs if ops.get(node.name) == node.op else ()):
            name = f"{node.name}:{port}"
            # Handles are boxed, whatever shape TensorFlow gives them.
            if not isinstance(value, np.ndarray) or (value.dtype == object and not value.ndim):
                continue
            seen.add(name)
            inferred = model.spec(name).shape
            if not shapes.compatible(inferred, value.shape) and name not in wrong:
                wrong.add(name)
                print(f"  {name} is inferred as {shapes.show(inferred)}, but is {value.shape}")

    with np.load(feeds_path) as feeds:
        model._run(dict(feeds), fetches or None, observe)
    return Counter({"tensors run": len(seen), "contradicted": len(wrong)})


def share(counts):
    return counts["both know"] / counts["TensorFlow knows"] if counts["TensorFlow knows"] else 1


def report(title, counts):
    figures = ", ".join(f"{name} {count}" for name, count in counts.items())
    print(f"{title}: {share(counts):.2%}; {figures}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", metavar="GRAPH[,FEEDS.npz[,FETCH...]]")
    parser.add_argument("-v", "--verbose", action="store_true", help="say where each loss starts")
    args = parser.parse_args()
    total = Counter()
    for argument in args.models:
        path, *run = argument.split(",")
        model, tensors = pbconv.load(path, optimize=False), imported(path)
        counts = compare(model, tensors, args.verbose)
        if run:
            counts.update(check_run(model, tensors, *run))
        report(path, counts)
        total.update(counts)
    report("all", total)
    return share(total) < TARGET or total["contradicted"] > 0


if __name__ == "__main__":
    sys.exit(main())
