"""One engine with one model, in a process of its own: ENGINE MODEL.pb [SHAPE].

With a shape it answers once and exits. Otherwise it takes requests, a line of JSON each.
"""

import json
import os
import sys
import time

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


def pbconv_engine(path):
    import pbconv

    model = pbconv.load(path)
    return lambda x: model.run({"x": x}, ["Identity"])["Identity"]


def tensorflow_engine(path):
    import tensorflow.compat.v1 as tf

    with open(path, "rb") as file, tf.Graph().as_default() as graph:
        tf.import_graph_def(tf.GraphDef.FromString(file.read()), name="")
    session = tf.Session(graph=graph)
    return lambda x: session.run("Identity:0", {"x:0": x})


def onnxruntime_engine(path):
    import subprocess

    import onnxruntime

    converted = path.removesuffix(".pb") + ".onnx"
    if not os.path.exists(converted):
        names = ["--inputs", "x:0", "--outputs", "Identity:0", "--output", converted]
        command = [sys.executable, "-m", "tf2onnx.convert", "--graphdef", path, *names]
        subprocess.run(command, check=True, capture_output=True)
    session = onnxruntime.InferenceSession(converted)
    return lambda x: session.run(None, {"x:0": x})[0]


def opencv_engine(path):
    import cv2

    net = cv2.dnn.readNetFromTensorflow(path)

    def run(x):
        net.setInput(x.transpose(0, 3, 1, 2).copy() if x.ndim == 4 else x)
        return net.forward()

    return run


ENGINES = {
    "pbconv": pbconv_engine,
    "TensorFlow": tensorflow_engine,
    "ONNX Runtime": onnxruntime_engine,
    "OpenCV": opencv_engine,
}


def peak_megabytes():
    """Known on Linux only. getrusage would count the memory of the parent process."""
    if not os.path.exists("/proc/self/status"):
        return float("nan")
    with open("/proc/self/status") as status:
        return int(status.read().split("VmHWM:")[1].split()[0]) / 1024


def serve(run, request):
    """Time `runs` runs, each on a new input that depends only on the seed."""
    import numpy as np

    rng = np.random.default_rng(request["seed"])
    seconds = []
    for _ in range(request["runs"]):
        x = rng.random(request["shape"], np.float32)
        start = time.perf_counter()
        result = run(x)
        seconds.append(time.perf_counter() - start)
    return {"seconds": seconds, "result": result.ravel()[:4096].tolist(), "peak": peak_megabytes()}


def main(engine, path, shape=None):
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    run = ENGINES[engine](path)
    once = [json.dumps({"shape": json.loads(shape), "runs": 1, "seed": 0})] if shape else None
    for line in once or sys.stdin:
        print(json.dumps(serve(run, json.loads(line))), file=replies, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
