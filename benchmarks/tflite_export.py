"""Export each network to TensorFlow Lite, and compare the file with that of TensorFlow's converter.

conversions.py makes TensorFlow's files, in the same folder.
"""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import workloads
from ai_edge_litert.interpreter import Interpreter

import pbconv

SECONDS_PER_MODEL = 3


def runner(path, threads):
    model = Interpreter(str(path), num_threads=threads)
    model.allocate_tensors()
    (given,), (made,) = model.get_input_details(), model.get_output_details()
    x = np.random.default_rng(0).random(given["shape"]).astype(given["dtype"])

    def run():
        model.set_tensor(given["index"], x)
        model.invoke()
        return model.get_tensor(made["index"])

    return run


def median_seconds(runs, clock):
    """Taking turns, each after a run that brings its weights back into the cache."""
    seconds, end = [[] for _ in runs], clock() + SECONDS_PER_MODEL
    while clock() < end:
        for run, times in zip(runs, seconds):
            run()
            start = clock()
            run()
            times.append(clock() - start)
    return list(map(statistics.median, seconds))


def cell(ours, theirs=None):
    return (
        f"{ours:.2f} / none"
        if theirs is None
        else f"{ours:.2f} / {theirs:.2f} = {ours / theirs:.2f}"
    )


def time_cell(ours, theirs=None):
    return f"{1000 * ours:.2f} ms / none" if theirs is None else f"{ours / theirs:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the frozen networks are")
    parser.add_argument("models", nargs="*", default=workloads.NETWORKS)
    parser.add_argument("--threads", type=int, default=os.cpu_count(), help="1 is timed by CPU")
    args = parser.parse_args()
    clock = time.process_time if args.threads == 1 else time.perf_counter
    print("Each cell is pbconv's file / TensorFlow's.\n")
    print("| Model | Run time | Size, MB |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for model in args.models:
            ours, theirs = Path(scratch, "ours.tflite"), args.folder / f"{model}.tflite"
            done = pbconv.export(args.folder / f"{model}.pb", ours, outputs=["Identity"])
            assert not done.unverified, done.unverified
            files = [ours, theirs] if theirs.stat().st_size else [ours]
            times = median_seconds([runner(file, args.threads) for file in files], clock)
            sizes = [file.stat().st_size / 1e6 for file in files]
            print(f"| {model} | {time_cell(*times)} | {cell(*sizes)} |", flush=True)


if __name__ == "__main__":
    main()
