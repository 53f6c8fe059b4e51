"""Run pbconv's files and those of TensorFlow's converters in OpenCV, OpenVINO and TFLite Micro.

FOLDER comes from ordinary_networks.py. It prints a table, and fails if a runtime gets the right
result from fewer of pbconv's files than of the converter's.
"""

import argparse
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np

TOLERANCE = 1e-3  # As a share of the largest value.
MOST_SECONDS = 10


def opencv(path, x):
    import cv2

    network = cv2.dnn.readNet(path)
    network.setInput(cv2.Mat(x, wrap_channels=False))
    return network.forward()


def openvino(path, x):
    import openvino

    settings = {"INFERENCE_PRECISION_HINT": "f32"}
    return openvino.Core().compile_model(path, "CPU", settings)(x)[0]


def micro(path, x):
    from tflite_micro import runtime

    interpreter = runtime.Interpreter.from_file(path, arena_size=2**25)
    interpreter.set_input(x, 0)
    interpreter.invoke()
    return interpreter.get_output(0)


COLUMNS = {
    "OpenCV, ONNX": (opencv, "onnx"),
    "OpenVINO, ONNX": (openvino, "onnx"),
    "OpenVINO, TFLite": (openvino, "tflite"),
    "TFLite Micro": (micro, "tflite"),
}


def run_files(column, paths):
    """In the runtimes' own environment. It prints a verdict for each file."""
    for path in paths:
        signal.alarm(MOST_SECONDS)  # It ends the process.
        case, verdict = np.load(Path(path).with_name("case.npz")), "fails"
        try:
            found, y = COLUMNS[column][0](path, case["x"]), case["y"]
            is_near = abs(found.reshape(y.shape) - y).max() <= TOLERANCE * abs(y).max()
            verdict = "right" if is_near else "wrong"
        except Exception as error:
            print(f"{column}: {path}: {' '.join(str(error).split())[:400]}", file=sys.stderr)
        print(f"\nverdict {verdict}", flush=True)


def verdicts(python, column, paths):
    """A file that crashes or hangs its runtime fails, and a new process takes the rest."""
    found = []
    while len(found) < len(paths):
        command = [python, __file__, "--run", column, *paths[len(found) :]]
        lines = subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout.splitlines()
        found += [line.split()[1] for line in lines if line.startswith("verdict ")] + ["fails"]
    return found[: len(paths)]


def export(folder, suffix):
    import pbconv

    target = folder / f"ours.{suffix}"
    target.unlink(missing_ok=True)
    shapes = {"x": np.load(folder / "case.npz")["x"].shape} if suffix == "tflite" else None
    try:
        pbconv.export(folder / "frozen.pb", target, input_shapes=shapes, verify=False)
    except pbconv.PbconvError as error:
        print(f"{target} was not written: {error}", file=sys.stderr)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runtimes", required=True, help="a Python that has the three runtimes")
    parser.add_argument("--only", default="", help="part of the title of the columns to fill")
    args = parser.parse_args()
    folders = sorted(args.folder.iterdir())
    titles = [title for title in COLUMNS if args.only in title]
    for suffix in {COLUMNS[title][1] for title in titles}:
        for folder in folders:
            export(folder, suffix)
    columns = []
    for title in titles:
        names = (f"{whose}.{COLUMNS[title][1]}" for whose in ("ours", "theirs"))
        paths = [folder / name for name in names for folder in folders]
        found = verdicts(args.runtimes, title, paths)
        columns.append((found[: len(folders)], found[len(folders) :]))
    print("Each cell is pbconv / tf2onnx or TFLiteConverter.\n")
    print(f"| Network | {' | '.join(titles)} |\n|{'---|' * (len(titles) + 1)}")
    for at, folder in enumerate(folders):
        print(f"| {folder.name} | {' | '.join(f'{a[at]} / {b[at]}' for a, b in columns)} |")
    totals = [(ours.count("right"), theirs.count("right")) for ours, theirs in columns]
    print(f"| Right, of {len(folders)} | {' | '.join(f'{a} / {b}' for a, b in totals)} |")
    leads = Counter()  # By runtime, over all the formats that it reads.
    for title, (ours, theirs) in zip(titles, totals):
        leads[COLUMNS[title][0]] += ours - theirs
    sys.exit(any(lead < 0 for lead in leads.values()))


if __name__ == "__main__":
    run_files(sys.argv[2], sys.argv[3:]) if sys.argv[1:2] == ["--run"] else main()
