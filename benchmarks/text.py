"""Time the text reader against protobuf's two parsers, and print a Markdown table.

Every figure is the first read in a fresh process, imports not counted. FOLDER holds what
text_graphs.py builds.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from importlib.resources import files
from pathlib import Path

import numpy as np

import pbconv
import pbconv.formats.text.reader
from pbconv.proto.graph_pb2 import GraphDef

PROTOS = Path(__file__).resolve().parent.parent / "proto"
LARGE_MB = (100, 400)


def stock_reader():
    from google.protobuf import text_format

    return lambda path: text_format.Parse(path.read_text(encoding="utf-8"), GraphDef())


def protoc_reader():
    from grpc_tools import protoc

    includes = [f"-I{PROTOS}", f"-I{files('grpc_tools') / '_proto'}"]
    command = ["protoc", *includes, "--encode=pbconv.GraphDef", "pbconv/proto/graph.proto"]

    def read(path):
        with open(path, "rb") as source, open(os.devnull, "wb") as sink:
            os.dup2(source.fileno(), 0)
            os.dup2(sink.fileno(), 1)
            if protoc.main(command):
                sys.exit("protoc failed")

    return read


READERS = {
    "pbconv": lambda: pbconv.read_graph,
    "fmt": lambda: pbconv.fmt,
    "stock": stock_reader,
    "protoc": protoc_reader,
}


def peak_bytes():
    """Known on Linux only. getrusage would count the memory of the parent process."""
    status = Path("/proc/self/status")
    if not status.exists():
        return float("nan")
    return int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024


def read_once(reader, path, clock):
    read, now = READERS[reader](), getattr(time, clock)
    peak, start = peak_bytes(), now()
    read(Path(path))
    print(json.dumps([now() - start, peak_bytes() - peak]), file=sys.stderr)


def measure(reader, path, clock, runs):
    """The seconds and the memory of the fastest run."""
    command = [sys.executable, __file__, "--once", reader, str(path), clock]
    done = [subprocess.run(command, capture_output=True, check=True) for _ in range(runs)]
    return min(json.loads(run.stderr.splitlines()[-1]) for run in done)


def hand_formatted(graph):
    """One attr a line, with comments and lists, as people write graphs."""
    from google.protobuf.text_format import MessageToString

    lines = []
    for index, node in enumerate(graph.node):
        lines.append(f"# Step {index}\nnode {{ name: '{node.name}' op: '{node.op}'")
        lines.append(f"\tinput: {list(node.input)}")
        for key in sorted(node.attr):
            value = MessageToString(node.attr[key], as_one_line=True)
            lines.append(f"\tattr {{ key: '{key}', value: {{ {value} }} }}")
        rest = type(node)()
        rest.CopyFrom(node)
        for field in ("name", "op", "input", "attr"):
            rest.ClearField(field)
        lines.append(f"{MessageToString(rest, as_one_line=True)}}}")
    return "\n".join(lines)


def float_lists():
    graph, rng = GraphDef(), np.random.default_rng(0)
    for index in range(4):
        tensor = graph.node.add(name=f"w{index}", op="Const").attr["value"].tensor
        tensor.float_val.extend(rng.standard_normal(50_000))
    return graph


def samples(folder, scratch):
    """Yield a title, a file, and whether the slower readers are to read it too."""
    training, frozen = (
        pbconv.read_graph(folder / f"{name}.pb") for name in ("InceptionV3-training", "MobileNetV2")
    )
    path, nodes = scratch / "graph.pbtxt", {}
    for title, graph in [
        (f"InceptionV3 training, {len(training.node):,} nodes", training),
        ("MobileNetV2, frozen", frozen),
        ("float_val lists", float_lists()),
    ]:
        pbconv.write_graph(graph, path)
        assert pbconv.read_graph(path) == graph
        nodes[title] = re.split(rb"\n(?:library|versions) {", path.read_bytes())[0] + b"\n"
        yield title, path, True
    path.write_text(hand_formatted(training), encoding="utf-8")
    assert pbconv.read_graph(path).node == training.node
    yield "InceptionV3 training, hand-formatted", path, True
    for title, text in list(nodes.items())[:2]:
        for megabytes in LARGE_MB:
            copies = round(megabytes * 1e6 / len(text))
            with open(path, "wb") as stream:
                stream.writelines([text] * copies)
            yield f"{title.split(',')[0]} x {copies}", path, False


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cpu", action="store_true", help="measure CPU time, on a busy machine")
    options = parser.parse_args()
    clock = "process_time" if options.cpu else "perf_counter"
    print(
        "| File | MB | pbconv, s | MB/s | Peak memory | fmt, s | text_format.Parse, s | protoc, s |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        for title, path, with_peers in samples(options.folder, Path(scratch)):
            size = path.stat().st_size
            seconds, memory = measure("pbconv", path, clock, 3 if with_peers else 1)
            cells = [title, f"{size / 1e6:.0f}", f"{seconds:.3f}", f"{size / 1e6 / seconds:.0f}"]
            cells.append(f"{memory / size:.1f}x")
            for peer, runs in (("fmt", 1), ("stock", 1), ("protoc", 3)):
                is_timed = with_peers or peer == "fmt"
                other = measure(peer, path, clock, runs)[0] if is_timed else None
                cells.append(f"{other:.2f} ({other / seconds:.1f}x)" if other else "")
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--once"]:
        read_once(*sys.argv[2:])
    else:
        main()
