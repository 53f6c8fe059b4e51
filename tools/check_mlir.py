"""Put pbconv's MLIR through TensorFlow's standard pipeline, and run what comes out in pbconv.

By default for the recorded cases, which must then give their recorded results. Given models are run
on generated inputs, against the originals.
"""

import argparse
import random
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import get_context

import recordings
from check_functional import given_cases
from oracle import tf, tf1
from tensorflow.python import pywrap_mlir

import pbconv
from pbconv.exporters.mlir.tf_dialect import to_mlir
from pbconv.loading.opening import Signature, open_model

PIPELINE = "tf-standard-pipeline"
FAILURES = (AssertionError, pbconv.PbconvError, tf.errors.OpError)


def recorded_cases(families):
    for family in families or recordings.families():
        for case in recordings.load(family):
            if case.results:
                case.name = f"{family}/{case.name}"
                yield case


def written(case, way):
    """The MLIR, and the feeds that it takes. With constants, TensorFlow folds the most."""
    graph, feeds = recordings.variant(case, way, random.Random(case.name))
    opened = open_model(graph)
    inputs, outputs = ({name: name for name in names} for names in (feeds, case.fetches))
    opened.signature = Signature("", inputs, outputs)
    return to_mlir(opened), feeds


def assert_agrees(compiled, feeds, case):
    results = pbconv.load(compiled.encode()).run(feeds)
    for name, expected in zip(case.fetches, case.results, strict=True):
        recordings.assert_close(results[name.removesuffix(":0")], expected, case.tolerance, name)


def is_tensorflows_fault(case):
    """Whether its pipeline also goes wrong on what its own importer makes of the constant graph."""
    graph, _ = recordings.variant(case, "constant", None)
    try:
        wire = str(tf1.GraphDef.FromString(graph.SerializeToString()))
        imported = pywrap_mlir.import_graphdef(wire, "", False, [], [], [], case.fetches)
    except tf.errors.OpError:
        return False
    try:
        assert_agrees(tf.mlir.experimental.run_pass_pipeline(imported, PIPELINE), {}, case)
    except FAILURES:
        return True
    return False


def outcome_of(case, way):
    try:
        text, feeds = written(case, way)
    except pbconv.PbconvError as error:
        return "refused by pbconv", str(error)
    try:
        tf.mlir.experimental.run_pass_pipeline(text, "")
    except tf.errors.OpError as error:
        return "invalid", error.message
    try:
        assert_agrees(tf.mlir.experimental.run_pass_pipeline(text, PIPELINE), feeds, case)
    except pbconv.UnsupportedError as error:
        return "accepted, but not run", str(error)
    except FAILURES as error:
        if is_tensorflows_fault(case):
            return "wrong from TensorFlow's own import too", str(error)
        return "wrong", str(error)
    return "agree", None


class Apart:
    """Judges cases in another process, since some crash TensorFlow's compiler."""

    def __init__(self):
        self.pool = None

    def outcome_of(self, case, way):
        self.pool = self.pool or ProcessPoolExecutor(1, get_context("spawn"))
        try:
            return self.pool.submit(outcome_of, case, way).result()
        except BrokenProcessPool:
            self.pool = None
            return "crash TensorFlow", "its process died"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*")
    parser.add_argument("--family", action="append", help="only this module of tools/cases")
    parser.add_argument("--every", type=int, default=1, help="only each n-th case")
    args = parser.parse_args()
    cases = list(given_cases(args.models) if args.models else recorded_cases(args.family))
    counts, judge = Counter(), Apart()
    for case in cases[:: args.every]:
        for way in ("plain",) if args.models else ("fed", "constant"):
            outcome, cause = judge.outcome_of(case, way)
            counts[outcome] += 1
            if cause:
                shown = " ".join(cause.split())[:300]
                print(f"{outcome}: {case.name}, with {way} inputs: {shown}", flush=True)
    print(", ".join(f"{count} {outcome}" for outcome, count in counts.items()))
    return bool(counts["invalid"] or counts["wrong"])


if __name__ == "__main__":
    sys.exit(main())
