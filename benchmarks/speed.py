"""Time pbconv beside other engines, and print Markdown tables."""

import argparse
import gc
import json
import os
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import chart
import numpy as np
from engines import ENGINES

import pbconv

MODELS = ("MobileNetV2", "ResNet-50", "InceptionV3", "EfficientNet-B0", "Transformer", "LSTM")
TOLERANCE = 1e-3
SECONDS_PER_TURN = 0.4
CHAIN_TURNS = 5
# Thread pools spin for a while after their work, which would slow the next engine down.
PAUSE = 0.15


class Bench:
    def __init__(self, args):
        self.args = args

    def path(self, model):
        return self.args.folder / f"{model}.pb"

    def shape(self, model, batch):
        return [batch, *pbconv.load(self.path(model)).inputs[0].shape[1:]]

    def start(self, engine, model, *extra):
        python = sys.executable if engine == "pbconv" else self.args.peers
        command = [python, Path(__file__).with_name("engines.py"), engine, self.path(model), *extra]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        quiet = None if engine == "pbconv" else subprocess.DEVNULL
        return subprocess.Popen(command, **pipes, stderr=quiet, text=True)

    def warm_times(self, model, batch, engines):
        """Median seconds by engine. A peer that fails or disagrees with TensorFlow has none."""
        shape = self.shape(model, batch)
        with ExitStack() as stack:
            workers = {name: stack.enter_context(self.start(name, model)) for name in engines}
            first = {name: ask(worker, shape, 4, 0) for name, worker in workers.items()}
            workers = {n: w for n, w in workers.items() if agrees(n, first[n], first["TensorFlow"])}
            runs = max(round(SECONDS_PER_TURN / min(first["TensorFlow"]["seconds"])), 3)
            seconds = {name: [] for name in workers}
            for turn in range(1, self.args.turns + 1):
                replies = {}
                for name, worker in workers.items():
                    time.sleep(PAUSE)
                    replies[name] = ask(worker, shape, runs, turn)
                for name, reply in replies.items():
                    if agrees(name, reply, replies["TensorFlow"]):
                        seconds[name] += reply["seconds"][1:]
        return {name: statistics.median(found) for name, found in seconds.items() if found}

    def first_answer(self, engine, model, batch=1):
        """Seconds from the start of a process, and its peak memory."""
        shape = json.dumps(self.shape(model, batch))
        found = []
        for _ in range(self.args.turns):
            start = time.perf_counter()
            with self.start(engine, model, shape) as worker:
                reply = json.loads(worker.stdout.readline())
                found.append((time.perf_counter() - start, reply["peak"]))
        return tuple(map(statistics.median, zip(*found)))


def ask(worker, shape, runs, seed):
    try:
        # Unbuffered, so that nothing is left to flush to a peer that has died.
        request = json.dumps({"shape": shape, "runs": runs, "seed": seed})
        os.write(worker.stdin.fileno(), f"{request}\n".encode())
        return json.loads(worker.stdout.readline())
    except (OSError, ValueError):
        return None


def agrees(engine, reply, reference):
    expected = np.array(reference["result"])
    found = np.array(reply["result"] if reply else [])
    limit = TOLERANCE * np.abs(expected).max()
    same = found.shape == expected.shape and np.abs(found - expected).max() <= limit
    if engine == "pbconv" and not same:
        sys.exit("pbconv disagrees with TensorFlow")
    return same


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def warm_table(bench):
    engines, ratios = bench.args.engines, {}
    row("Model", "Batch", *(f"{name}, ms" for name in engines), "pbconv / TensorFlow")
    row("---", *["---:"] * (len(engines) + 2))
    for batch in bench.args.batches:
        for model in bench.args.models:
            times = bench.warm_times(model, batch, engines)
            ratio = ratios[model, batch] = times["pbconv"] / times["TensorFlow"]
            cells = (f"{times[name] * 1e3:.1f}" if name in times else "-" for name in engines)
            row(model, batch, *cells, f"{ratio:.2f}")
        mean = statistics.geometric_mean(ratios[model, batch] for model in bench.args.models)
        row("**Geometric mean**", batch, *[""] * len(engines), f"**{mean:.2f}**")
    return ratios


def overhead_table(bench):
    both = ("pbconv", "TensorFlow")
    print()
    row("", *both, "pbconv / TensorFlow")
    row("---", *["---:"] * 3)
    starts, peaks = zip(*(bench.first_answer(engine, "MobileNetV2") for engine in both))
    dense = bench.warm_times("Dense", 1, both)
    for label, (ours, theirs), form in (
        ("Process start to first answer, MobileNetV2, s", starts, ".2f"),
        ("Peak memory of that process, MB", peaks, ".0f"),
        ("Warm run of a small dense network, µs", [dense[name] * 1e6 for name in both], ".0f"),
    ):
        row(label, format(ours, form), format(theirs, form), f"{ours / theirs:.2f}")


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
    replies = []
    for batch in (8, 80):
        with bench.start("pbconv", "MobileNetV2") as worker:
            replies.append(ask(worker, bench.shape("MobileNetV2", batch), 4, 0))
    for label, (before, after) in {
        "Load, plan and run, 10,000 to 100,000 nodes, s": chain_seconds(10_000, 100_000),
        "MobileNetV2, batch 8 to 80, ms": [min(reply["seconds"]) * 1e3 for reply in replies],
        "Peak memory of the same, MB": [reply["peak"] for reply in replies],
    }.items():
        form = ".2f" if before < 10 else ".0f"
        row(label, format(before, form), format(after, form), f"{after / before:.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where models.py put the models")
    parser.add_argument("--peers", required=True, help="the Python that has the other engines")
    parser.add_argument("--models", nargs="*", default=MODELS)
    parser.add_argument("--engines", nargs="+", default=list(ENGINES), choices=ENGINES)
    parser.add_argument("--batches", nargs="*", type=int, default=[1, 8])
    parser.add_argument("--turns", type=int, default=9)
    parser.add_argument("--warm-only", action="store_true")
    parser.add_argument("--chart", type=Path, help="an SVG file to draw the ratios in")
    bench = Bench(parser.parse_args())
    ratios = warm_table(bench)
    if bench.args.chart:
        bench.args.chart.write_text(chart.svg(ratios), encoding="utf-8")
    if not bench.args.warm_only:
        overhead_table(bench)
        growth_table(bench)


if __name__ == "__main__":
    main()
