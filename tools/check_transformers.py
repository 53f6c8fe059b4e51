"""Export real pretrained models to ONNX and TFLite, and compare with TensorFlow: FOLDER [NAME...]

Each export has no flags, and must stay within the bounds below on size and memory. It needs what
hugging_face_models.py needs, onnx, onnxruntime and LiteRT, and downloads 1.2 GB once.
"""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np

TOLERANCE = 1e-4  # Of an output's largest value.
MOST_FILE_PER_WEIGHTS = 1.05
MOST_MEMORY_PER_WEIGHTS, SPARE_MEGABYTES = 5, 500
BATCHES_AND_LENGTHS = ((1, 1), (3, 17), (2, 40))
PBCONV = (sys.executable, "-m", "pbconv")

rng = np.random.default_rng(0)


def tokens(batch, length):
    return rng.integers(1000, 30000, (batch, length), np.int32)


def mask(batch, length):
    """Each row is padded from a random place on."""
    return (np.arange(length) < rng.integers(1, length + 1, (batch, 1))).astype(np.int32)


def noise(*shape):
    return rng.standard_normal(shape, np.float32)


FEEDS = {
    "distilbert": lambda *size: {"input_ids": tokens(*size), "attention_mask": mask(*size)},
    "minilm": lambda *size: {
        "input_ids": tokens(*size),
        "attention_mask": mask(*size),
        "token_type_ids": 1 - mask(*size),
    },
    "distilgpt2_step": lambda batch, length: {
        "input_ids": tokens(batch, 2),
        "attention_mask": mask(batch, length + 2),
        "past": noise(6, 2, batch, 12, length, 64),
    },
    "distilgpt2_generate": lambda batch, _: {
        "input_ids": tokens(batch, 8),
        "attention_mask": mask(batch, 8)[:, ::-1].copy(),
    },
    "whisper_tiny": lambda batch, length: {
        "input_features": noise(batch, 80, 3000),
        "decoder_input_ids": tokens(batch, length),
        "decoder_attention_mask": mask(batch, length),
    },
    "wav2vec2": lambda batch, length: {
        "input_values": noise(batch, 400 * length),
        "attention_mask": np.ones((batch, 400 * length), np.float32),
    },
}


def onnx_runner(path):
    import onnxruntime

    session = onnxruntime.InferenceSession(path)
    names = [output.name for output in session.get_outputs()]
    return lambda **feeds: dict(zip(names, session.run(names, feeds)))


def tflite_runner(path):
    from ai_edge_litert.interpreter import Interpreter

    return Interpreter(str(path)).get_signature_runner()


RUNNERS = {"onnx": onnx_runner, "tflite": tflite_runner}


def megabytes(*files):
    return sum(file.stat().st_size for file in files) / 1e6


def inspect_faults(source):
    inspected = subprocess.run(
        [*PBCONV, "inspect", source, "--json"], check=True, stdout=subprocess.PIPE
    )
    summary = json.loads(inspected.stdout)
    for tensor in summary["inputs"] + summary["outputs"]:
        print(f"  {tensor['name']}: {tensor['dims']}")
    print(f"  {summary['batch']['reason'] or 'The items are independent'}\n  {summary['run']}")
    if any(None in tensor["dims"] for tensor in summary["inputs"]):
        yield "inspect leaves an input's dimension without a name"
    line = [*PBCONV, *shlex.split(summary["run"])[1:]]
    if subprocess.run(line, check=False, stdout=subprocess.DEVNULL).returncode:
        yield "inspect's run line fails"


def export_faults(source, target):
    target.unlink(missing_ok=True)
    process = subprocess.Popen([*PBCONV, "export", source, target])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        yield f"the export of {target.name} fails"
        return
    weights, size = megabytes(*source.glob("variables/*.data-*")), megabytes(target)
    memory = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 2**10)
    print(
        f"  {target.name}: {size:.0f} MB for {weights:.0f} MB of weights; the export takes "
        f"{usage.ru_utime + usage.ru_stime:.0f} s of CPU, and its largest process {memory:.0f} MB"
    )
    if size > MOST_FILE_PER_WEIGHTS * weights:
        yield f"{target.name} is too large"
    if memory > SPARE_MEGABYTES + MOST_MEMORY_PER_WEIGHTS * weights:
        yield f"the export of {target.name} takes too much memory"


def result_faults(source, targets):
    import tensorflow as tf

    loaded = tf.saved_model.load(str(source))
    cases = [FEEDS[source.name](*size) for size in BATCHES_AND_LENGTHS]
    results = [loaded.signatures["serving_default"](**feeds) for feeds in cases]
    for target in filter(Path.exists, targets):
        run, errors = RUNNERS[target.suffix[1:]](target), []
        for feeds, expected in zip(cases, results):
            got = run(**feeds)
            for name, x in expected.items():
                is_alike = got[name].shape == x.shape
                errors.append(abs(got[name] - x.numpy()).max() / np.abs(x).max() if is_alike else 1)
        print(f"  {target.name} differs from TensorFlow by {np.max(errors):.1e}")
        if not np.max(errors) <= TOLERANCE:
            yield f"{target.name} gives other results"


def main(folder, names):
    # TensorFlow is imported last, because a child's peak memory starts from its parent's.
    targets = {name: [folder / f"{name}.{suffix}" for suffix in RUNNERS] for name in names}
    faults = []
    for name in names:
        print(name)
        if not (folder / name).exists():
            builder = Path(__file__).with_name("hugging_face_models.py")
            subprocess.run([sys.executable, builder, name, folder / name], check=True)
        faults += (f"{name}: {fault}" for fault in inspect_faults(folder / name))
        for target in targets[name]:
            faults += export_faults(folder / name, target)
    for name in names:
        faults += result_faults(folder / name, targets[name])
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or list(FEEDS))
