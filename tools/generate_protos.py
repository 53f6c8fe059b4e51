"""Compile proto/ into src/pbconv/proto/, or with --check say whether that output is stale."""

import re
import sys
import tempfile
from importlib.resources import files
from pathlib import Path

from grpc_tools import protoc

ROOT = Path(__file__).resolve().parent.parent
TARGET = ROOT / "src/pbconv/proto"
# protoc ties its output to its own protobuf release. The rest of the file is a serialized
# descriptor, which every release since 4.25 loads; `make matrix` tests that.
VERSION_GATE = re.compile(
    r"^from google.protobuf import runtime_version .*\n"
    r"|^_runtime_version.ValidateProtobufRuntimeVersion\((?:.*\n)+?\)\n",
    re.MULTILINE,
)


def generate() -> dict[str, str]:
    with tempfile.TemporaryDirectory() as out:
        includes = [f"-I{ROOT / 'proto'}", f"-I{files('grpc_tools') / '_proto'}"]
        sources = sorted(map(str, (ROOT / "proto").rglob("*.proto")))
        if protoc.main(["protoc", *includes, f"--python_out={out}", f"--pyi_out={out}", *sources]):
            sys.exit("protoc failed")
        return {p.name: VERSION_GATE.sub("", p.read_text()) for p in Path(out).rglob("*_pb2.py*")}


def main() -> None:
    fresh = generate()
    committed = {path.name: path.read_text() for path in TARGET.glob("*_pb2.py*")}
    stale = sorted(name for name in fresh | committed if fresh.get(name) != committed.get(name))
    if stale and "--check" in sys.argv:
        sys.exit(f"stale: {', '.join(stale)}; run `make proto`")
    for name in stale:
        if name in fresh:
            (TARGET / name).write_text(fresh[name], newline="\n")
        else:
            (TARGET / name).unlink()


if __name__ == "__main__":
    main()
