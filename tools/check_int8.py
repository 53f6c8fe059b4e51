"""Run an int8 file of each op in other runtimes, with ordinary ranges and with extreme ones.

    check_int8.py FOLDER [PYTHON...]

The files are written to FOLDER, unless they are there already. Each PYTHON has tflite-runtime or
tflite-micro. TFLite Micro has fewer ops and may refuse a file, but no runtime may abort, or give
other results than LiteRT's.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

RUN = """
import json, sys
import numpy as np
try:
    from tflite_micro.python.tflite_micro.runtime import Interpreter
    def runs(path, x):
        model = Interpreter.from_file(path, arena_size=2**18)
        model.set_input(x, 0)
        model.invoke()
        yield model.get_output(0)
except ImportError:
    try:
        from tflite_runtime.interpreter import Interpreter, OpResolverType
    except ImportError:
        from ai_edge_litert.interpreter import Interpreter, OpResolverType
    def runs(path, x):
        for kernels in (OpResolverType.AUTO, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES):
            model = Interpreter(path, experimental_op_resolver_type=kernels)
            model.allocate_tensors()
            model.set_tensor(model.get_input_details()[0]["index"], x)
            model.invoke()
            yield model.get_tensor(model.get_output_details()[0]["index"])
for path in sys.argv[1:]:
    stored = np.load(path + ".npz")
    try:
        steps = max(int(abs(y.astype(int) - stored["y"]).max()) for y in runs(path, stored["x"]))
        print(json.dumps(f"differs by {steps} steps" if steps > 8 else None), flush=True)
    except Exception as error:
        print(json.dumps(f"refused: {str(error)[:150]}"), flush=True)
"""
# TFLite Micro pads with 0 for the zero point, and its ELU rounds tiny values to 0.
MICRO_FAULTS = ("SpaceToBatchND", "Elu, tiny")
# What the first convolution's weights, and its bias, are multiplied by.
RANGES = {
    "plain": (1, 1),
    "tiny": (1e-12, 1e-12),
    "large": (1e3, 1),
    "dead": (1e-9, 1),
    "zero": (0, 0),
}


def write_files(folder):
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    import int8_layers as layers

    import pbconv
    from pbconv.verify.runtimes import RuntimeModel

    np.save(data := folder / "data.npy", x := layers.samples())
    for name, build in layers.LAYERS.items():
        for label, (factor, shift) in RANGES.items():
            first = {
                "filters": layers.weights(3, 3, 4, 4) * factor,
                "bias": layers.weights(4) * shift,
            }
            sketch = layers.graph(
                lambda s, x, build=build, first=first: build(s, layers.conv(s, x, **first)),
                (1, *layers.SHAPE[1:]),
            )
            if (path := folder / f"{name}, {label}.tflite").exists():
                yield path
                continue
            try:
                done = pbconv.export(
                    sketch.wire(), path, int8_io=True, calibrate=data, verify=False
                )
                levels = done.int8.input_scales["x"].levels(x[:1])
                with RuntimeModel(path, "tflite") as model:
                    np.savez(f"{path}.npz", x=levels, y=model.run([levels])[0])
                yield path
            except pbconv.PbconvError as error:
                print(f"pbconv: {path.stem}: {' '.join(str(error).split())[:200]}")


def faults(python, paths):
    while paths:
        done = subprocess.run(
            [python, "-c", RUN, *paths], capture_output=True, text=True, check=False
        )
        found = list(map(json.loads, done.stdout.splitlines()))
        found += ["aborts"] if done.returncode else []
        yield from ((path, fault) for path, fault in zip(paths, found) if fault)
        paths = paths[len(found) :]


def main():
    has_failed = False
    (folder := Path(sys.argv[1])).mkdir(exist_ok=True)
    paths = list(write_files(folder))
    for python in (sys.executable, *sys.argv[2:]):
        found = list(faults(python, paths))
        print(f"{python}: {len(paths) - len(found)} of {len(paths)} files agree", flush=True)
        for path, fault in found:
            print(f"  {path.stem}: {fault}", flush=True)
            is_known = path.stem.startswith(MICRO_FAULTS)
            has_failed |= not (is_known or fault.startswith("refused"))
    return has_failed


if __name__ == "__main__":
    sys.exit(main())
