"""Compare the verdict of `check` with TensorFlow's importer, on graphs that are damaged at random.

Small parts are cut from the graphs in the folders, and each one that TensorFlow imports gets one
mistake at a time. An error of `check` also covers what TensorFlow imports but cannot run, so where
only `check` refuses a graph, a session is asked to prepare it. Nothing is run. Each kind of
disagreement is listed, with an example.
"""

import argparse
import random
import re
from collections import Counter, defaultdict
from pathlib import Path

import tensorflow as tf
from aborts import surviving
from damage import damaged, small_parts
from tensorflow.core.protobuf.config_pb2 import CallableOptions

import pbconv

MOST_NODES, MOST_FILE_BYTES, PARTS_OF_EACH = 40, 5 * 2**20, 4
# pbconv runs such a graph, so these are warnings, which say that TensorFlow refuses it.
REFUSING_WARNINGS = ("inferred-attr", "colocation", "node-name")


def tensorflow_refusal(graph):
    try:
        with tf.Graph().as_default():
            stored = tf.compat.v1.GraphDef.FromString(graph.SerializeToString())
            tf.import_graph_def(stored, name="")
    except (ValueError, TypeError, tf.errors.OpError) as error:
        return str(error).split("\n")[0] or type(error).__name__
    return None


def fails_before_running(graph):
    """Whether a session cannot even make the graph's kernels. The importer does not try."""
    stored = tf.compat.v1.GraphDef.FromString(graph.SerializeToString())
    for node in stored.node:
        node.ClearField("device")
    config = tf.compat.v1.ConfigProto()
    config.graph_options.optimizer_options.opt_level = tf.compat.v1.OptimizerOptions.L0
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Graph().as_default(), tf.compat.v1.Session(config=config) as session:
        tf.import_graph_def(stored, name="")
        try:
            session._make_callable_from_options(
                CallableOptions(target=[n.name for n in stored.node])
            )
        except tf.errors.OpError:
            return True
    return False


def pbconv_refusal(graph):
    problems = pbconv.check(graph)
    return next((p for p in problems if p.severity == "error" or p.code in REFUSING_WARNINGS), None)


def parts_by_file(folders, rng):
    """Those that TensorFlow imports."""
    for path in sorted(p for f in folders for p in f.rglob("*") if p.suffix in (".pb", ".pbtxt")):
        try:
            graph = path.stat().st_size <= MOST_FILE_BYTES and pbconv.read_graph(path)
        except pbconv.PbconvError:
            continue
        parts = small_parts(rng, graph, PARTS_OF_EACH, MOST_NODES) if graph else ()
        if parts := [part for part in parts if len(part.node) > 1 and not tensorflow_refusal(part)]:
            yield parts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="of .pb and .pbtxt files")
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--save", type=Path, help="a folder for the graphs that they disagree on")
    args = parser.parse_args()
    rng = random.Random(args.seed)
    files = list(parts_by_file(args.folders, rng))
    if not files:
        parser.error("TensorFlow imports no graph in these folders")
    sound = [part for parts in files for part in parts]
    doubted = [problem for problem in map(pbconv_refusal, sound) if problem]
    print(f"{len(sound):,} parts of {len(files):,} files; check refuses {len(doubted)} undamaged")
    for problem in dict.fromkeys(doubted):
        print(f"  {problem}")
    tally, kinds = Counter(), defaultdict(list)
    mistakes = [damaged(rng, rng.choice(rng.choice(files))) for _ in range(args.count)]
    graphs = [graph for _, graph in mistakes]
    refusals = list(zip(surviving(tensorflow_refusal, graphs), map(pbconv_refusal, graphs)))
    doubts = [graph for graph, (theirs, ours) in zip(graphs, refusals) if ours and not theirs]
    failures = surviving(fails_before_running, doubts)
    for index, ((name, graph), (theirs, ours)) in enumerate(zip(mistakes, refusals)):
        verdict = ("both" if ours else "only TensorFlow") if theirs else "neither"
        if ours and not theirs:
            verdict = "check and a session" if next(failures) else "only check"
        tally[verdict] += 1
        if verdict.startswith("only"):
            kind = (
                f"{ours.code} {ours.op}" if ours else re.sub(r"'.*?'|\d+|\{\{.*", "_", theirs)[:70]
            )
            kinds[verdict, kind].append(f"{index} ({name}): {theirs or ours}"[:400])
            if args.save:
                args.save.mkdir(exist_ok=True)
                pbconv.write_graph(graph, args.save / f"{index}.pb")
    for (verdict, _), cases in sorted(kinds.items()):
        print(f"{verdict}, {len(cases)} like {cases[0]}")
    print("Refused by:", ", ".join(f"{who} {count:,}" for who, count in sorted(tally.items())))
    agreed = tally["both"] + tally["neither"]
    print(f"Of {args.count:,}, check agrees with the importer on {agreed / args.count:.1%},")
    print(f"and with a session too on {(agreed + tally['check and a session']) / args.count:.1%}")


if __name__ == "__main__":
    main()
