"""What reading and writing add to a model's own time in `run --each`, and the memory that it takes.

Times are CPU times of the whole process. The model's is taken around each of its runs.
"""

import argparse
import json
import resource
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import tabular

import pbconv
from pbconv.formats.checkpoint.sorted_table import masked_crc
from pbconv.proto.example_pb2 import Example

DISTINCT_ROWS = 50_000
CASES = [
    ("csv", "csv", "serving_default"),
    ("parquet", "parquet", "serving_default"),
    ("jsonl", "jsonl", "serving_default"),
    ("npz", "npz", "serving_default"),
    ("tfrecord", "csv", "serving_default"),
    ("tfrecord", "csv", "examples"),
    ("csv", "csv", "examples"),
]


def write_data(folder: Path, rows: int) -> None:
    distinct = min(rows, DISTINCT_ROWS)
    copies = rows // distinct
    columns = tabular.columns(np.random.default_rng(0), distinct)
    columns = {
        k: x.ravel().astype(str if x.dtype == object else x.dtype) for k, x in columns.items()
    }
    table = pa.table(columns)
    whole = pa.concat_tables([table] * copies)
    pyarrow.csv.write_csv(whole, folder / "rows.csv")
    pyarrow.parquet.write_table(whole, folder / "rows.parquet")
    lines = "".join(json.dumps(row) + "\n" for row in table.to_pylist())
    (folder / "rows.jsonl").write_text(lines * copies)
    arrays = {k: x.astype(bytes) if x.dtype.kind == "U" else x for k, x in columns.items()}
    np.savez(folder / "rows.npz", **{name: np.tile(x, copies) for name, x in arrays.items()})
    records = b"".join(
        part + struct.pack("<I", masked_crc([part]))
        for record in tabular.examples(np.random.default_rng(0), distinct, Example)
        for part in (struct.pack("<Q", len(record)), record)
    )
    (folder / "rows.tfrecord").write_bytes(records * copies)


def measure(model: str, data: str, out: str, signature: str) -> None:
    """The clock starts at the model's first run, so loading is on neither side."""
    run, starts, inside = pbconv.Model.run, [], 0.0

    def timed(*args):
        nonlocal inside
        starts.append(time.process_time())
        results = run(*args)
        inside += time.process_time() - starts[-1]
        return results

    pbconv.Model.run = timed
    rows = pbconv.run_each(model, data, out, signature=signature, threads=1).rows
    rest = time.process_time() - starts[0] - inside
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
    names = " | ".join([Path(data).suffix, Path(out).suffix, signature])
    print(f"| {names} | {rows:,} | {inside:.1f} s | {rest / inside:.0%} | {megabytes:.0f} MB |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="the Tabular model of benchmarks/models.py")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--write", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--measure", nargs=3, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.write:
        return write_data(args.write, args.rows)
    if args.measure:
        return measure(args.model, *args.measure)
    print("| From | To | Signature | Rows | The model | Added | Peak memory |")
    print("|---|---|---|---|---|---|---|", flush=True)
    # Each step has a process of its own, since a child starts with its parent's peak of memory.
    again = [sys.executable, __file__, args.model, "--rows", str(args.rows)]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*again, "--write", folder], check=True)
        for source, target, signature in CASES:
            files = [f"{folder}/rows.{source}", f"{folder}/out.{target}"]
            subprocess.run([*again, "--measure", *files, signature], check=True)


if __name__ == "__main__":
    main()
