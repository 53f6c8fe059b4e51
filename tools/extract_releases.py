"""Write how older TensorFlows differ from today's to src/pbconv/schema/releases.tsv.

Each argument is VERSION=PYTHON, where that Python has that TensorFlow.
"""

import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from extract_opdefs import op_spec
from tensorflow.core.framework import kernel_def_pb2, op_def_pb2

from pbconv.base import dtypes

TOOLS = Path(__file__).resolve().parent
SCHEMA = TOOLS.parent / "src/pbconv/schema"


def registered(python):
    """Each op's signature, and the type constraints of each of its CPU kernels."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([python, TOOLS / "tensorflow_release.py", "describe", folder], check=True)
        ops = op_def_pb2.OpList.FromString(Path(folder, "ops.pb").read_bytes()).op
        found = kernel_def_pb2.KernelList.FromString(Path(folder, "kernels.pb").read_bytes()).kernel
    kernels = defaultdict(list)
    for kernel in found:
        if kernel.device_type in ("CPU", "DEFAULT") and not kernel.label:
            types = {
                limit.name: {dtypes.from_enum(t).name for t in limit.allowed_values.list.type}
                for limit in kernel.constraint
            }
            kernels[kernel.op].append(types)
    return {op.name: op_spec(op) for op in ops}, kernels


def joined(kernels):
    """Kernels that differ in one attr's types become one, until none do."""
    if {} in kernels:
        return [{}]
    for attr in sorted({attr for kernel in kernels for attr in kernel}):
        groups = defaultdict(set)
        for kernel in kernels:
            rest = frozenset((k, frozenset(v)) for k, v in kernel.items() if k != attr)
            groups[rest, attr in kernel] |= kernel.get(attr, set())
        kernels = [dict(rest) | ({attr: v} if has else {}) for (rest, has), v in groups.items()]
    spelt = [{k: " ".join(sorted(v)) for k, v in sorted(kernel.items())} for kernel in kernels]
    return sorted(spelt, key=str)


def difference(old, new, kernels):
    old_attrs, new_attrs = ({a["name"]: a for a in op.get("attrs", ())} for op in (old, new))
    shared = [
        (name, attr, new_attrs[name]) for name, attr in old_attrs.items() if name in new_attrs
    ]
    names = [[arg["name"] for arg in op.get("inputs", ())] for op in (old, new)]
    found = {
        "inputs": names[0] if len(names[0]) != len(names[1]) else None,
        "lacks": [name for name in new_attrs if name not in old_attrs],
        "needs": [name for name, a, b in shared if a.get("default") != b.get("default")],
        "allowed": {
            name: " ".join(sorted(set(a["allowed"])))
            for name, a, b in shared
            if "allowed" in a and not ("allowed" in b and set(b["allowed"]) <= set(a["allowed"]))
        },
    }
    return {key: value for key, value in found.items() if value} | {"kernels": joined(kernels)}


def main():
    lines = (SCHEMA / "opdefs.tsv").read_text().splitlines()
    today = {op: json.loads(spec) for op, spec in (line.split("\t") for line in lines)}
    versions = defaultdict(list)
    for version, python in (argument.split("=") for argument in sys.argv[1:]):
        ops, kernels = registered(python)
        for op, spec in ops.items():
            found = difference(spec, today.get(op, spec), kernels[op])
            versions[op, json.dumps(found, separators=(",", ":"))].append(version)
        print(f"{len(ops)} ops from TensorFlow {version}")
    rows = [f"{op}\t{' '.join(which)}\t{spec}\n" for (op, spec), which in sorted(versions.items())]
    (SCHEMA / "releases.tsv").write_text("".join(rows), newline="\n")


if __name__ == "__main__":
    main()
