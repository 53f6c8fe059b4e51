"""One engine with one model, in a process of its own: ENGINE FOLDER MODEL [SHAPE].

With a shape it answers once and exits. Otherwise it takes requests, a line of JSON each.
"""

import json
import os
import sys
import time
from functools import partial

import workloads

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


def pbconv_engine(work, **options):
    import pbconv

    model = pbconv.load(work.path, signature=work.signature, **options)
    return lambda feeds: model.run(feeds, [work.output])[work.output]


def tensorflow_engine(work):
    import tensorflow.compat.v1 as tf

    session = tf.Session(graph=tf.Graph())
    with session.graph.as_default():
        if work.signature:
            found = tf.saved_model.load(session, ["serve"], work.path).signature_def[work.signature]
            names = {key: tensor.name for key, tensor in found.inputs.items()}
            output = found.outputs[work.output].name
        else:
            with open(work.path, "rb") as file:
                tf.import_graph_def(tf.GraphDef.FromString(file.read()), name="")
            names, output = {"x": "x:0"}, f"{work.output}:0"
    return lambda feeds: session.run(output, {names[key]: value for key, value in feeds.items()})


def onnxruntime_engine(work):
    import onnxruntime

    session = onnxruntime.InferenceSession(work.path.removesuffix(".pb") + ".onnx")
    return lambda feeds: session.run(None, {"x:0": feeds["x"]})[0]


def litert_engine(work):
    from ai_edge_litert.interpreter import Interpreter

    model = Interpreter(work.path.removesuffix(".pb") + ".tflite", num_threads=os.cpu_count())
    given, made = model.get_input_details()[0]["index"], model.get_output_details()[0]["index"]
    allocated = None

    def run(feeds):
        nonlocal allocated
        if feeds["x"].shape != allocated:
            allocated = feeds["x"].shape
            model.resize_tensor_input(given, allocated)
            model.allocate_tensors()
        model.set_tensor(given, feeds["x"])
        model.invoke()
        return model.get_tensor(made)

    return run


def opencv_engine(work):
    import cv2

    net = cv2.dnn.readNetFromTensorflow(work.path)

    def run(feeds):
        x = feeds["x"]
        net.setInput(x.transpose(0, 3, 1, 2).copy() if x.ndim == 4 else x)
        return net.forward()

    return run


ENGINES = {
    "pbconv": pbconv_engine,
    "pbconv on ONNX Runtime": partial(pbconv_engine, engine="onnxruntime"),
    "pbconv on one thread": partial(pbconv_engine, threads=1),
    "TensorFlow": tensorflow_engine,
    "ONNX Runtime": onnxruntime_engine,
    "LiteRT": litert_engine,
    "OpenCV": opencv_engine,
}


def peak_megabytes():
    """Known on Linux only. getrusage would count the memory of the parent process."""
    if not os.path.exists("/proc/self/status"):
        return float("nan")
    with open("/proc/self/status") as status:
        return int(status.read().split("VmHWM:")[1].split()[0]) / 1024


def serve(run, model, request):
    """Time `runs` runs, each on a new input that depends only on the seed."""
    import numpy as np

    rng = np.random.default_rng(request["seed"])
    seconds = []
    for _ in range(request["runs"]):
        feeds = workloads.feeds(model, request["shape"], rng)
        start = time.perf_counter()
        result = run(feeds)
        seconds.append(time.perf_counter() - start)
    return {"seconds": seconds, "result": result.ravel()[:4096].tolist(), "peak": peak_megabytes()}


def main(engine, folder, model, shape=None):
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    run = ENGINES[engine](workloads.workload(folder, model))
    once = [json.dumps({"shape": json.loads(shape), "runs": 1, "seed": 0})] if shape else None
    for line in once or sys.stdin:
        print(json.dumps(serve(run, model, json.loads(line))), file=replies, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
