"""Time networks that Keras 3 exported on JAX beside their TensorFlow twins.

Both are run in pbconv, and as pbconv's ONNX files in ONNX Runtime. The two take turns.
"""

import argparse
import statistics
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import workloads
from onnx_export import TOLERANCE, cell, session_of

import pbconv


def in_pbconv(source, output, threads):
    model = pbconv.load(source, threads=threads or None)
    return lambda x: model.run({"x": x}, [output])[output]


def in_onnx_runtime(source, output, threads):
    path = source.parent / "onnx" / f"{source.stem}.pbconv.onnx"
    path.parent.mkdir(exist_ok=True)
    pbconv.export(source, path, outputs=[output], verify=False)
    session = session_of(path, threads)
    return lambda x: session.run(None, {session.get_inputs()[0].name: x})[0]


def milliseconds(runs, clock, seconds):
    times, end = [[] for _ in runs], clock() + seconds
    while clock() < end or len(times[0]) < 5:
        for run, taken in zip(runs, times):
            run()  # Brings its weights back into the cache.
            start = clock()
            run()
            taken.append(1000 * (clock() - start))
    return map(statistics.median, times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where models.py and jax_models.py wrote")
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 8])
    parser.add_argument("--seconds", type=float, default=4, help="for each cell")
    parser.add_argument("--threads", type=int, default=0, help="with 1, runs are timed by CPU")
    args = parser.parse_args()
    clock = time.process_time if args.threads == 1 else time.perf_counter
    print("Each cell is from JAX / from TensorFlow, in ms.\n")
    print(f"| Model | Runtime | {' | '.join(f'Batch {n}' for n in args.batches)} |")
    print("|---" * (2 + len(args.batches)) + "|")
    for name in workloads.FROM_JAX:
        with np.load(args.folder / f"{name}-jax.npz") as recorded:
            x, expected = recorded["x"], recorded["y"]
        for runtime, load in (("pbconv", in_pbconv), ("ONNX Runtime", in_onnx_runtime)):
            ours = load(args.folder / f"{name}-jax", "output_0", args.threads)
            twin = load(args.folder / f"{name}.pb", "Identity", args.threads)
            if np.abs(ours(x) - expected).max() > TOLERANCE * np.abs(expected).max():
                sys.exit(f"{name} in {runtime} does not give Keras's result")
            cells = []
            for size in args.batches:
                runs = [partial(run, x.repeat(size, 0)) for run in (ours, twin)]
                cells.append(cell(*milliseconds(runs, clock, args.seconds), 2))
            print(f"| {name} | {runtime} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
