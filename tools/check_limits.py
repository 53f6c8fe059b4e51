"""Give the command line hostile and large graphs under a 2 GB cap, and time it. Linux only."""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import textwrap
from functools import partial
from pathlib import Path

import hostile

import pbconv

CAP_BYTES = 2 * 10**9
CAP_SECONDS = 120
COMMANDS = {"inspect": [], "check": [], "optimize": ["out.pb"], "run": ["--random"]}
# What makes each graph, and words of the refusal to run it, if it is refused. They are made late
# because a child's peak memory includes what its parent held.
GRAPHS = {
    **{n: (make, "--max-tensor-bytes") for n, make in hostile.BOMBS.items()},
    "endless While": (hostile.endless_while, "--max-loop-steps"),
    "endless TF1 loop": (hostile.endless_tf1_loop, "--max-loop-steps"),
    "recursion": (hostile.recursion, "--max-call-depth"),
    "2^40 calls": (partial(hostile.doubling_calls, 40), "--max-"),
    "100,000 braces": (partial(hostile.braces, 100_000), "nest 101 deep"),
    **{
        f"{make.__name__} of {size:,}": (partial(make, size), None)
        for size in (10_000, 100_000)
        for make in (hostile.chain, hostile.concat)
    },
}


def write(graph: object, path: Path) -> int:
    if isinstance(graph, bytes):
        return path.write_bytes(graph)
    pbconv.write_graph(graph, path)
    return path.stat().st_size


def cap() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (CAP_BYTES, CAP_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CAP_SECONDS, CAP_SECONDS))


def is_sound(command: str, refusal: str | None, folder: str) -> bool:
    args = [sys.executable, "-m", "pbconv", command, "graph.pbtxt", *COMMANDS[command]]
    with tempfile.TemporaryFile("w+") as output:
        child = subprocess.Popen(args, cwd=folder, stdout=output, stderr=output, preexec_fn=cap)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = code = os.waitstatus_to_exitcode(status)
        output.seek(0)
        said = output.read()
    seconds, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6
    print(f"  {command:9}{seconds:6.1f} s{megabytes:6.0f} MB  exit {code}", flush=True)
    if code:
        print(textwrap.indent(said.strip()[:400], "    "))
    if refusal is None:
        return code == 0
    if command == "run":
        return code == 1 and refusal in said
    return code in (0, 1) and "out of memory" not in said


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", default="", help="only graphs with this in their name")
    part, failed = parser.parse_args().part, []
    with tempfile.TemporaryDirectory() as folder:
        for name, (make, refusal) in GRAPHS.items():
            if part in name:
                print(f"{name}, {write(make(), Path(folder, 'graph.pbtxt')):,} bytes")
                failed += [f"{c} of {name}" for c in COMMANDS if not is_sound(c, refusal, folder)]
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
