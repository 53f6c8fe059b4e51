"""Freeze each stateless model in testdata/saved, and run the result in TensorFlow."""

import os
import sys
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))

import tensorflow as tf
from recordings import assert_close
from saved import SAVED, STATELESS, recorded

import pbconv


def main():
    for name in STATELESS:
        frozen = pbconv.freeze(SAVED / name)
        feeds = {f"{key}:0": value for key, value in recorded(name, "in").items()}
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            graph_def = tf.compat.v1.GraphDef.FromString(frozen.graph_def.SerializeToString())
            tf.import_graph_def(graph_def, name="")
            for output, (key, value) in zip(frozen.outputs, sorted(recorded(name, "out").items())):
                assert_close(session.run(f"{output}:0", feeds), value, name=f"{name}: {key}")
        print(f"{name}: TensorFlow gives the recorded results")


if __name__ == "__main__":
    main()
