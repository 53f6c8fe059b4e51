"""Compare pbconv with JAX on random programs, and run their translations in TensorFlow."""

import argparse
import pickle
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import pbconv


def run_in_tensorflow(path):
    """In the Python that has TensorFlow. The file's graphs and feeds become their results."""
    import tensorflow.compat.v1 as tf

    results = []
    for graph, feeds, fetches in pickle.loads(path.read_bytes()):
        try:
            with tf.Graph().as_default(), tf.Session() as session:
                tf.import_graph_def(tf.GraphDef.FromString(graph), name="")
                results.append(session.run(fetches, {f"{name}:0": x for name, x in feeds.items()}))
        except (tf.errors.OpError, ValueError) as error:
            results.append(str(error))
    path.write_bytes(pickle.dumps(results))


def main():
    import numpy as np
    from jax_programs import FAMILIES, Draw, assert_alike, prepared

    from pbconv.loading.opening import open_model

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=list(FAMILIES))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=10, help="of seeds")
    parser.add_argument("--tensorflow", metavar="PYTHON", help="a Python that has TensorFlow")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    cases, failures = [], []

    def judge(title, results, expected):
        try:
            assert not isinstance(results, str), results
            for found, value in zip(results, expected.values()):
                assert_alike(np.asarray(found), value)
        except AssertionError as error:
            failures.append(title)
            print(f"{title}: {' '.join(str(error).split())[:400]}", flush=True)

    for seed in range(args.seed, args.seed + args.count):
        for family in args.families:
            for program in FAMILIES[family](Draw(seed)):
                title = f"seed {seed}, {family}: {program.name}"
                try:
                    graph, feeds, expected = prepared(program)
                except (TypeError, ValueError, NotImplementedError, RuntimeError) as error:
                    print(f"{title}: JAX refuses it: {str(error)[:100]}")
                    continue
                graph = open_model(graph).graph_def
                try:
                    results = list(pbconv.load(graph).run(feeds, list(expected)).values())
                except pbconv.PbconvError as error:
                    reasons = [node.attr.get("_untranslated") for node in graph.node]
                    results = f"{next(filter(None, reasons), error)}"
                judge(title, results, expected)
                cases.append((title, graph.SerializeToString(), feeds, expected))
    if args.tensorflow:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "cases")
            path.write_bytes(pickle.dumps([(*case[1:3], list(case[3])) for case in cases]))
            command = [args.tensorflow, __file__, "--in-tensorflow", path]
            subprocess.run(command, check=True, stderr=subprocess.DEVNULL)
            for case, results in zip(cases, pickle.loads(path.read_bytes())):
                judge(f"in TensorFlow, {case[0]}", results, case[3])
    print(f"{len(cases)} programs, {len(failures)} failures")
    return bool(failures)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--in-tensorflow"]:
        run_in_tensorflow(Path(sys.argv[2]))
    else:
        sys.exit(main())
