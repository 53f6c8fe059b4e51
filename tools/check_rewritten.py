"""Freeze and optimize the project's own models, and run the results in TensorFlow."""

from pathlib import Path

import numpy as np
from networks import Network, assert_near
from oracle import tf, tf1
from recordings import assert_close
from saved import SAVED, STATELESS, recorded

import pbconv

ROOT = Path(__file__).resolve().parent.parent
RANDOM_NETWORKS = 100


def in_tensorflow(wire, feeds, outputs):
    with tf.Graph().as_default(), tf1.Session() as session:
        tf.import_graph_def(tf1.GraphDef.FromString(wire), name="")
        feeds = {f"{name}:0": value for name, value in feeds.items()}
        return session.run([f"{name}:0" for name in outputs], feeds)


def results_of(rewritten, feeds):
    return in_tensorflow(rewritten.graph_def.SerializeToString(), feeds, rewritten.outputs)


def check_saved_models():
    for name in STATELESS:
        frozen, feeds = pbconv.freeze(SAVED / name), recorded(name, "in")
        optimized = pbconv.optimize(frozen.graph_def, outputs=frozen.outputs, feeds=feeds)
        expected = sorted(recorded(name, "out").items())
        for rewritten in (frozen, optimized):
            for found, (key, value) in zip(results_of(rewritten, feeds), expected, strict=True):
                assert_close(found, value, name=f"{name}: {key}")
        print(f"{name}, frozen and then optimized: TensorFlow gives the recorded results")


def check_digits():
    batch = np.load(ROOT / "testdata/digits/batch.npz")
    optimized = pbconv.optimize(ROOT / "testdata/digits/model.pbtxt")
    assert_near(*results_of(optimized, {"image": batch["image"]}), batch["probabilities"])
    print("digits, optimized: TensorFlow gives the recorded results")


def check_random_networks():
    for seed in range(RANDOM_NETWORKS):
        net = Network(seed).grow(8)
        y, feeds = net.tensors[-1], {"x": net.values(*net.shape)}
        optimized = pbconv.optimize(net.wire(), outputs=[y], feeds=feeds)
        expected = net.load(optimize=False).run(feeds, [y])[y]
        assert_near(*results_of(optimized, feeds), expected, 1e-4)
    print(f"{RANDOM_NETWORKS} random networks, optimized: TensorFlow gives the originals' results")


if __name__ == "__main__":
    check_saved_models()
    check_digits()
    check_random_networks()
