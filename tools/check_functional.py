"""Run what `optimize --functional` writes, in pbconv and in TensorFlow.

By default on the recorded cases with TF1 control flow or TensorArrays, against their recorded
results. Given models are run on generated inputs, against what TensorFlow gives for the original.
"""

import argparse
import sys
from collections import Counter

import numpy as np
import recordings
from oracle import tf, tf1

import pbconv
from pbconv.base import dtypes
from pbconv.data.random_values import random_input
from pbconv.graph.order import TF1_CONTROL_FLOW

OLD_OPS = TF1_CONTROL_FLOW | {"TensorArrayV3"}
OPEN_SIZE = 32


def in_tensorflow(wire, feeds, outputs):
    def tensor(name):
        return name if ":" in name else f"{name}:0"

    with tf.Graph().as_default(), tf1.Session() as session:
        tf.import_graph_def(tf1.GraphDef.FromString(wire), name="")
        feeds = {tensor(name): value for name, value in feeds.items()}
        return list(map(as_array, session.run(list(map(tensor, outputs)), feeds)))


def as_array(value):
    return np.asarray(value, object if isinstance(value, bytes) else None)


def check(case):
    """Raise AssertionError unless both runtimes give the case's results for its functional form."""
    ends = {"inputs": list(case.feeds), "outputs": case.fetches}
    made = pbconv.optimize(case.graph, **ends, feeds=case.feeds, functional=True)
    wire = made.graph_def.SerializeToString()
    ops = recordings.Recording("", wire, {}, [], None).ops()
    assert not ops & TF1_CONTROL_FLOW, f"{ops & TF1_CONTROL_FLOW} are left"
    ours = pbconv.load(wire).run(case.feeds, made.outputs)
    theirs = in_tensorflow(wire, case.feeds, made.outputs)
    for name, found, expected in zip(made.outputs, theirs, case.results, strict=True):
        recordings.assert_close(ours[name], expected, case.tolerance, f"{name} in pbconv")
        recordings.assert_close(found, expected, case.tolerance, f"{name} in TensorFlow")


def recorded_cases():
    for family in recordings.families():
        for case in recordings.load(family):
            if case.results and case.ops() & OLD_OPS:
                yield case


def made_up(spec):
    shape = tuple(OPEN_SIZE if size is None else size for size in spec.shape or ())
    return random_input(dtypes.from_numpy(spec.dtype), shape, np.random.default_rng(0))


def given_cases(models):
    for model in models:
        frozen = pbconv.freeze(model)
        wire = frozen.graph_def.SerializeToString()
        specs = {name: pbconv.load(wire).spec(name) for name in frozen.inputs}
        feeds = {name: made_up(spec) for name, spec in specs.items()}
        results = in_tensorflow(wire, feeds, frozen.outputs)
        yield recordings.Recording(model, wire, feeds, frozen.outputs, results, 1e-4)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*")
    models = parser.parse_args().models
    counts = Counter()
    for case in given_cases(models) if models else recorded_cases():
        try:
            check(case)
            counts["agree"] += 1
        except pbconv.UnsupportedError as error:
            counts["refused"] += 1
            print(f"{case.name} is refused: {error}")
        except (AssertionError, ValueError, pbconv.PbconvError, tf.errors.OpError) as error:
            counts["wrong"] += 1
            print(f"{case.name}: {' '.join(str(error).split())[:400]}", flush=True)
    print(", ".join(f"{count} {outcome}" for outcome, count in counts.items()))
    return bool(counts["wrong"])


if __name__ == "__main__":
    sys.exit(main())
