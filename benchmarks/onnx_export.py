"""Export each network to ONNX with pbconv and with tf2onnx, and compare the work and the files.

tf2onnx is slow, so its files and its figures are kept in the results folder and used again.
Delete that folder to measure it anew.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import workloads

SECONDS_PER_MODEL = 5
TOLERANCE, HALF_TOLERANCE = 1e-3, 3e-2


def measured(command):
    """Seconds from the start of the process, seconds of CPU and peak megabytes, if it succeeds."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        return None
    return {
        "seconds": time.perf_counter() - start,
        "cpu": usage.ru_utime + usage.ru_stime,
        "megabytes": usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10),
    }


def by_pbconv(source, target):
    return measured([sys.executable, "-m", "pbconv", "export", source, target, "-o", "Identity"])


def by_tf2onnx(source, target, python):
    kept = target.with_suffix(".json")
    if not kept.exists():
        names = ["--inputs", "x:0", "--outputs", "Identity:0", "--output", target]
        command = [python, "-m", "tf2onnx.convert", "--graphdef", source, *names]
        kept.write_text(json.dumps(measured(command)))
    return json.loads(kept.read_text())


def session_of(path, threads):
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = 4
    settings.intra_op_num_threads = threads
    # A pool that spins after its work would slow the other session down.
    settings.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(path, settings)


def run_times(ours, theirs, threads):
    """The median seconds of a run of each file, taking turns. None where theirs is of no use."""
    import numpy as np

    sessions = [session_of(ours, threads)]
    (given,) = sessions[0].get_inputs()
    x = np.random.default_rng(0).random([1, *given.shape[1:]], np.float32)
    x = x.astype(np.float16) if "float16" in given.type else x
    expected = sessions[0].run(None, {given.name: x})[0].astype(np.float64)
    try:
        other = session_of(theirs, threads)
        found = other.run(None, {"x:0": x})[0]
        tolerance = HALF_TOLERANCE if "Float16" in ours.name else TOLERANCE
        if np.abs(found - expected).max() <= tolerance * np.abs(expected).max():
            sessions.append(other)
    except Exception as error:
        print(f"{theirs}: {str(error)[:200]}", file=sys.stderr)
    clock = time.process_time if threads == 1 else time.perf_counter
    seconds, end = [[] for _ in sessions], clock() + SECONDS_PER_MODEL
    while clock() < end:
        for session, times in zip(sessions, seconds):
            feeds = {session.get_inputs()[0].name: x}
            session.run(None, feeds)  # Brings its weights back into the cache.
            start = clock()
            session.run(None, feeds)
            times.append(clock() - start)
    return [*map(statistics.median, seconds), None][:2]


def cell(ours, theirs, digits):
    if theirs is None:
        return f"{ours:.{digits}f} / none"
    return f"{ours:.{digits}f} / {theirs:.{digits}f} = {ours / theirs:.2f}"


def time_cell(ours, theirs):
    return f"{1000 * ours:.2f} ms / none" if theirs is None else f"{ours / theirs:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the frozen networks are")
    parser.add_argument("models", nargs="*", default=workloads.NETWORKS)
    parser.add_argument("--peers", required=True, help="a Python that has tf2onnx")
    parser.add_argument("--results", type=Path, help="by default, onnx/ in the folder")
    parser.add_argument("--threads", type=int, default=0, help="with 1, runs are timed by CPU")
    args = parser.parse_args()
    results = args.results or args.folder / "onnx"
    results.mkdir(parents=True, exist_ok=True)
    files = {
        model: (results / f"{model}.pbconv.onnx", results / f"{model}.tf2onnx.onnx")
        for model in args.models
    }
    # All exports come first: a child's peak memory starts from its parent's.
    work = {}
    for model, (ours, theirs) in files.items():
        source = args.folder / f"{model}.pb"
        work[model] = by_pbconv(source, ours), by_tf2onnx(source, theirs, args.peers) or {}
        if work[model][0] is None:
            sys.exit(f"pbconv cannot export {source}")
    print("Each cell is pbconv / tf2onnx.\n")
    print("| Model | Run time | Export, s | Export, s of CPU | Export, MB |\n|---|---|---|---|---|")
    for model, (ours, theirs) in work.items():
        times = run_times(*files[model], args.threads)
        figures = (("seconds", 2), ("cpu", 2), ("megabytes", 0))
        cells = [cell(ours[key], theirs.get(key), digits) for key, digits in figures]
        print(f"| {model} | {time_cell(*times)} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
