"""Time pbconv beside other engines, and print Markdown tables."""

import argparse
import gc
import json
import os
import statistics
import subprocess
import sys
import time
import timeit
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import chart
import numpy as np
import workloads

import pbconv
from pbconv.base import crew

MODELS = (*workloads.FROZEN, *workloads.SAVED)
BOTH = ("pbconv", "TensorFlow")
OURS = ("pbconv", "pbconv on ONNX Runtime")
ONE_THREAD = "pbconv on one thread"
OTHERS = ("ONNX Runtime", "LiteRT", "OpenCV")
TOLERANCE, HALF_TOLERANCE = 1e-3, 3e-2
SECONDS_PER_TURN = 0.3
MOST_TABULAR_RUNS = 6
CHAIN_TURNS = 3
# Thread pools spin for a while after their work, which would slow the next engine down.
PAUSE = 0.15


class Bench:
    def __init__(self, args):
        self.args = args

    def shape(self, model, batch):
        if model in workloads.SAVED:
            return [batch]
        path = workloads.workload(self.args.folder, model).path
        return [batch, *pbconv.load(path).inputs[0].shape[1:]]

    def start(self, engine, model, *extra, env=None):
        python = sys.executable if engine.startswith("pbconv") else self.args.peers
        script = Path(__file__).with_name("engines.py")
        command = [python, script, engine, self.args.folder, model, *extra]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        quiet = None if engine.startswith("pbconv") else subprocess.DEVNULL
        return subprocess.Popen(command, **pipes, stderr=quiet, text=True, env=env)

    def warm_times(self, model, batches, engines):
        """By batch size, the seconds of each engine."""
        with ExitStack() as stack:
            workers = {name: stack.enter_context(self.start(name, model)) for name in engines}
            return {batch: self.take_turns(workers, model, batch) for batch in batches}

    def take_turns(self, workers, model, batch):
        """A peer that fails, or that disagrees with TensorFlow, gets no time."""
        shape = self.shape(model, batch)
        workers = {name: x for name, x in workers.items() if batch == 1 or name != ONE_THREAD}
        first = {name: ask(worker, shape, 2, 0) for name, worker in workers.items()}
        workers = {name: workers[name] for name in agreeing(model, first)}
        runs = max(round(SECONDS_PER_TURN / min(first["TensorFlow"]["seconds"])), 3)
        if model.startswith("Tabular"):  # Their inputs take long to make.
            runs = min(runs, MOST_TABULAR_RUNS)
        elif model == "BERT":
            runs = len(workloads.LENGTHS) // self.args.turns + 1
        seconds = {name: [] for name in workers}
        for turn in range(1, self.args.turns + 1):
            replies = {}
            for name, worker in workers.items():
                time.sleep(PAUSE)
                replies[name] = ask(worker, shape, runs, turn)
            for name in agreeing(model, replies):
                seconds[name] += replies[name]["seconds"][1:]
        # With lengths that vary, a slow request for a new one is to count.
        typical = statistics.mean if model == "BERT" else statistics.median
        return {name: typical(found) for name, found in seconds.items() if found}

    def first_answer(self, engine, model):
        """Seconds from the start of a process, and its peak memory."""
        shape = json.dumps(self.shape(model, 1))
        found = []
        for _ in range(min(self.args.turns, 3)):
            start = time.perf_counter()
            with self.start(engine, model, shape) as worker:
                reply = json.loads(worker.stdout.readline())
                found.append((time.perf_counter() - start, reply["peak"]))
        return tuple(map(statistics.median, zip(*found)))

    def alone(self, model, batch, runs=4, env=None):
        with self.start("pbconv", model, env=env) as worker:
            return ask(worker, self.shape(model, batch), runs, 0)


def ask(worker, shape, runs, seed):
    try:
        # Unbuffered, so that nothing is left to flush to a peer that has died.
        request = json.dumps({"shape": shape, "runs": runs, "seed": seed})
        os.write(worker.stdin.fileno(), f"{request}\n".encode())
        return json.loads(worker.stdout.readline())
    except (OSError, ValueError):
        return None


def agreeing(model, replies):
    """The engines whose result is TensorFlow's."""
    expected = np.array(replies["TensorFlow"]["result"])
    limit = (HALF_TOLERANCE if "float16" in model.lower() else TOLERANCE) * np.abs(expected).max()
    for engine, reply in replies.items():
        found = np.array(reply["result"] if reply else [])
        if found.shape == expected.shape and np.abs(found - expected).max() <= limit:
            yield engine
        elif engine.startswith("pbconv"):
            sys.exit(f"{engine} disagrees with TensorFlow on {model}")


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def warm_table(bench):
    """Gives each engine's seconds, by model and batch size."""
    engines, found = [*OURS, ONE_THREAD, "TensorFlow", *bench.args.others], {}
    row("Model", "Batch", *(f"{name}, ms" for name in engines))
    row("---", *["---:"] * (len(engines) + 1))
    for model in bench.args.models:
        batches = workloads.SAVED[model][2:] if model in workloads.SAVED else bench.args.batches
        # The other runtimes get each network once, as Keras 3 builds it.
        taking = [x for x in engines if model in workloads.NETWORKS or x not in bench.args.others]
        for batch, times in bench.warm_times(model, batches, taking).items():
            found[model, batch] = times
            row(model, batch, *(f"{times[x] * 1e3:.1f}" if x in times else "-" for x in engines))
    return found


def kinds_table(times):
    """Gives the mean ratio of each of pbconv's engines, by kind of model and batch size."""
    print()
    row("Models", "Batch", *(f"{name} / TensorFlow" for name in OURS))
    row("---", *["---:"] * 3)
    groups, means = defaultdict(list), {}
    for (model, batch), seconds in times.items():
        ratios = [seconds[name] / seconds["TensorFlow"] for name in OURS]
        groups[workloads.kind_of(model), batch].append(ratios)
    for (kind, batch), found in groups.items():
        means[kind, batch] = list(map(statistics.geometric_mean, zip(*found)))
        row(f"{kind} ({len(found)})", batch, *map(mean_and_worst, zip(*found)))
    if ratios := [x["pbconv"] / x[ONE_THREAD] for x in times.values() if ONE_THREAD in x]:
        print(f"\nAt batch 1, the default's time over one thread's: {mean_and_worst(ratios)}")
    return means


def mean_and_worst(ratios):
    return f"{statistics.geometric_mean(ratios):.2f}, at worst {max(ratios):.2f}"


def overhead_table(bench):
    print()
    row("", *BOTH, "pbconv / TensorFlow")
    row("---", *["---:"] * 3)
    starts, peaks = zip(*(bench.first_answer(engine, "MobileNetV2") for engine in BOTH))
    saved = [bench.first_answer(engine, workloads.SAVED_NETWORK)[0] for engine in BOTH]
    on_onnx = [bench.first_answer(OURS[1], "MobileNetV2")[0], starts[1]]
    dense = bench.warm_times("Dense", [1], BOTH)[1]
    for label, (ours, theirs), form in (
        ("Process start to first answer, frozen MobileNetV2, s", starts, ".2f"),
        ("Peak memory of that process, MB", peaks, ".0f"),
        ("The same start from a SavedModel, s", saved, ".2f"),
        ("The frozen network's start with --engine onnxruntime, s", on_onnx, ".2f"),
        ("Warm run of a small dense network, µs", [dense[name] * 1e6 for name in BOTH], ".0f"),
    ):
        row(label, format(ours, form), format(theirs, form), f"{ours / theirs:.3f}")


def chain(count):
    nodes = ['node { name: "0" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }']
    typed = 'attr { key: "T" value { type: DT_FLOAT } }'
    for index in range(1, count):
        op, inputs = ("Tanh", f'"{index - 1}"') if index % 2 else ("AddV2", f'["{index - 1}", "0"]')
        nodes.append(f'node {{ name: "{index}" op: "{op}" input: {inputs} {typed} }}')
    return pbconv.read_graph("\n".join(nodes).encode()).SerializeToString()


def chain_seconds(*counts):
    """The median time to load, plan and run a chain of each length, taking turns."""
    chains, seconds = [chain(count) for count in counts], [[] for _ in counts]
    for _ in range(CHAIN_TURNS):
        for count, wire, found in zip(counts, chains, seconds):
            gc.collect()
            start = time.perf_counter()
            pbconv.load(wire).run({"0": np.ones((1, 8))}, [str(count - 1)])
            found.append(time.perf_counter() - start)
    return [statistics.median(found) for found in seconds]


def growth_table(bench):
    print()
    row("pbconv, with ten times as much", "Before", "After", "Growth")
    row("---", *["---:"] * 3)
    replies = [bench.alone("MobileNetV2", batch) for batch in (8, 80)]
    for label, (before, after) in {
        "Load, plan and run, 10,000 to 100,000 nodes, s": chain_seconds(10_000, 100_000),
        "MobileNetV2, batch 8 to 80, ms": [min(reply["seconds"]) * 1e3 for reply in replies],
        "Peak memory of the same, MB": [reply["peak"] for reply in replies],
    }.items():
        form = ".2f" if before < 10 else ".0f"
        row(label, format(before, form), format(after, form), f"{after / before:.1f}")


def pool_over_crew():
    """The time for two small jobs in a standard pool, over that in pbconv's own threads."""
    jobs = [partial(np.sqrt, x, x) for x in np.ones((2, 2**16), "float32")]

    def in_pool():
        future = pool.submit(jobs[1])
        jobs[0]()
        future.result()

    with ThreadPoolExecutor(1) as pool, crew.engaged():
        ways = (in_pool, partial(crew.share, jobs))
        turns = [[timeit.timeit(way, number=200) for way in ways] for _ in range(20)]
    return statistics.median(pooled / own for pooled, own in turns)


def resources_table(bench):
    print()
    row("pbconv", "Ratio")
    row("---", "---:")
    one_core = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    for model in ("MobileNetV2", "ResNet-50"):
        slow, fast = (min(bench.alone(model, 8, env=env)["seconds"]) for env in (one_core, None))
        row(f"{model} at batch 8, time on one core / on all", f"{slow / fast:.2f}")
    files = Path(workloads.workload(bench.args.folder, "BERT").path, "variables").iterdir()
    weights = sum(file.stat().st_size for file in files) / 2**20
    peak = bench.alone("BERT", 1, len(workloads.LENGTHS))["peak"]
    row("BERT on varying lengths, peak memory / weights", f"{peak / weights:.2f}")
    row("Sharing two small jobs, time in a standard pool / in a crew", f"{pool_over_crew():.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where models.py put the models")
    parser.add_argument("--peers", required=True, help="the Python that has TensorFlow")
    parser.add_argument("--models", nargs="*", default=MODELS)
    parser.add_argument("--others", nargs="+", default=[], choices=OTHERS, help="more runtimes")
    parser.add_argument("--batches", nargs="*", type=int, default=[1, 8])
    parser.add_argument("--turns", type=int, default=2)
    parser.add_argument("--warm-only", action="store_true")
    parser.add_argument("--chart", type=Path, help="an SVG file to draw the ratios in")
    bench = Bench(parser.parse_args())
    ratios = kinds_table(warm_table(bench))
    if bench.args.chart:
        bench.args.chart.write_text(chart.svg(ratios), encoding="utf-8")
    if not bench.args.warm_only:
        overhead_table(bench)
        growth_table(bench)
        resources_table(bench)


if __name__ == "__main__":
    main()
