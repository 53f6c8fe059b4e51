"""Run every fuzzer. Each input must give a result or a PbconvError."""

import argparse
import os
import sys
import tempfile
import time
import traceback
import warnings

import fuzz_checkpoint
import fuzz_containers
import fuzz_editing
import fuzz_graphs
import fuzz_mlir
import fuzz_text
import fuzz_values
import fuzz_wav

# Each takes a count and a seed. Its share of the inputs is in percent.
FUZZERS = {
    "graphs": (fuzz_graphs.fuzz_graphs, 5),
    "text": (fuzz_text.fuzz, 20),
    "editing": (fuzz_editing.fuzz, 2),
    "mlir": (fuzz_mlir.fuzz, 3),
    "tensors": (fuzz_graphs.fuzz_tensors, 20),
    "checkpoints": (fuzz_checkpoint.fuzz, 15),
    "v1": (fuzz_checkpoint.fuzz_v1, 3),
    "archives": (fuzz_containers.fuzz_archives, 1),
    "events": (fuzz_containers.fuzz_events, 2),
    "tfjs": (fuzz_containers.fuzz_tfjs, 3),
    "objects": (fuzz_containers.fuzz_objects, 1),
    "wav": (fuzz_wav.fuzz, 15),
    "values": (fuzz_values.fuzz, 10),
}
BATCH = 1000


def run(name: str, count: int, seed: int) -> int:
    """Gives the number of faults. A fault ends only its batch, so one run finds many."""
    fuzzer, passed, faults, start = FUZZERS[name][0], 0, 0, time.perf_counter()
    for first in range(0, count, BATCH):
        size = min(BATCH, count - first)
        try:
            fuzzer(size, seed + first)
            passed += size
        except Exception:
            faults += 1
            traceback.print_exc()
            print(f"To repeat: tools/fuzz.py {size} --only {name} --seed {seed + first}")
    seconds = time.perf_counter() - start
    print(f"{name:12}{passed:10,} inputs passed, {faults} faults, {seconds:.0f} s", flush=True)
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, help="inputs in all")
    parser.add_argument("--only", choices=FUZZERS, help="give them all to one fuzzer")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    shares = {args.only: 100} if args.only else {name: s for name, (_, s) in FUZZERS.items()}
    warnings.simplefilter("error", RuntimeWarning)
    start = os.getcwd()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)  # The fuzzer of values writes there.
        try:
            faults = sum(run(n, args.count * s // 100, args.seed) for n, s in shares.items())
        finally:
            os.chdir(start)
    sys.exit(1 if faults else 0)


if __name__ == "__main__":
    main()
