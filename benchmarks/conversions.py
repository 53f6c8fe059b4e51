"""Convert frozen models for the peers that need it, with their usual tools: FOLDER [NAME...]

A conversion that fails leaves an empty file, so that it is not tried again.
"""

import sys
from pathlib import Path

import tensorflow as tf
import tf2onnx
import workloads


def graph_of(path):
    return tf.compat.v1.GraphDef.FromString(path.read_bytes())


def to_onnx(path):
    model, _ = tf2onnx.convert.from_graph_def(
        graph_of(path), input_names=["x:0"], output_names=["Identity:0"]
    )
    return model.SerializeToString()


def to_tflite(path):
    def imported():
        tf.import_graph_def(graph_of(path), name="")

    function = tf.compat.v1.wrap_function(imported, []).prune("x:0", "Identity:0")
    return tf.lite.TFLiteConverter.from_concrete_functions([function]).convert()


if __name__ == "__main__":
    for name in sys.argv[2:] or workloads.NETWORKS:
        source = Path(sys.argv[1], f"{name}.pb")
        for suffix, convert in ((".onnx", to_onnx), (".tflite", to_tflite)):
            if not (target := source.with_suffix(suffix)).exists():
                try:
                    target.write_bytes(convert(source))
                except Exception as error:
                    print(f"no {target.name}: {str(error)[:200]}", file=sys.stderr)
                    target.touch()
