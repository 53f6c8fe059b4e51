"""Export a real DistilBERT SavedModel to ONNX, and compare it with TensorFlow: FOLDER

It needs TensorFlow, tf_keras, transformers 4.49, onnx and onnxruntime, and downloads 270 MB once.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

os.environ["TF_USE_LEGACY_KERAS"] = "1"

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
SIZES = ((1, 1), (1, 8), (3, 17), (2, 128), (8, 32), (1, 512))
TOLERANCE = 1e-4


def download(folder):
    from transformers import TFDistilBertForSequenceClassification

    TFDistilBertForSequenceClassification.from_pretrained(MODEL).save_pretrained(
        folder, saved_model=True
    )


def export(source, target):
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "pbconv", "export", source, target])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("the export failed")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(
        f"{time.perf_counter() - start:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s of CPU and "
        f"{megabytes:.0f} MB, for a file of {target.stat().st_size / 2**20:.0f} MB"
    )


def largest_differences(source, target):
    """By batch size and length. Each row is padded from a random place on."""
    import numpy as np
    import onnxruntime
    import tensorflow as tf

    loaded = tf.saved_model.load(str(source))
    session, rng = onnxruntime.InferenceSession(target), np.random.default_rng(0)
    for batch, length in SIZES:
        mask = np.arange(length) < rng.integers(1, length + 1, (batch, 1))
        ids = rng.integers(1000, 30000, (batch, length)) * mask
        feeds = {"input_ids": ids.astype(np.int32), "attention_mask": mask.astype(np.int32)}
        expected = loaded.signatures["serving_default"](**feeds)["logits"].numpy()
        yield batch, length, np.abs(session.run(["logits"], feeds)[0] - expected).max()


def main(folder, step=None):
    source, target = folder / "saved_model" / "1", folder / "distilbert.onnx"
    if step == "download":
        return download(folder)
    if not source.exists():  # In a process of its own, whose memory the export's does not count.
        subprocess.run([sys.executable, __file__, folder, "download"], check=True)
    export(source, target)
    found = list(largest_differences(source, target))
    for batch, length, difference in found:
        print(f"batch {batch}, length {length}: the logits differ by {difference:.1e}")
    if not all(difference <= TOLERANCE for _, _, difference in found):
        sys.exit(f"they must agree within {TOLERANCE}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
