"""What an older TensorFlow is asked to do. It runs there, on Python 3.7 and without pbconv.

`describe FOLDER` saves its ops and kernels. `run FOLDER...` runs the graph.pb or SavedModel in each
folder on feeds.npz, and leaves results.npz, or else refused.txt or failed.txt.
"""

import json
import sys
from pathlib import Path

import numpy as np


def describe(folder):
    from tensorflow.python.framework import c_api_util, kernels

    c_api = c_api_util.c_api
    (folder / "ops.pb").write_bytes(c_api.TF_GetBuffer(c_api.TF_GetAllOpList()))
    (folder / "kernels.pb").write_bytes(kernels.get_all_registered_kernels().SerializeToString())


def run(folder):
    import tensorflow

    tf = tensorflow.compat.v1
    ends = json.loads((folder / "ends.json").read_text())
    stored = np.load(str(folder / "feeds.npz"))
    feeds = {
        name: stored[key] if key in stored else unpacked_strings(stored, key)
        for key, name in ends["inputs"].items()
    }
    outcome = "refused.txt"
    try:
        with tf.Graph().as_default(), tf.Session() as session:
            if (folder / "graph.pb").exists():
                graph = tf.GraphDef.FromString((folder / "graph.pb").read_bytes())
                tf.import_graph_def(graph, name="")
            else:
                tf.saved_model.load(session, ["serve"], str(folder))
            outcome = "failed.txt"
            save_arrays(
                folder / "results.npz", dict(enumerate(session.run(ends["outputs"], feeds)))
            )
    except Exception as error:
        (folder / outcome).write_text(str(error))


def save_arrays(path, arrays):
    """Strings go as bytes and lengths, since a pickle does not pass between versions of NumPy."""
    plain = {}
    for key, value in arrays.items():
        array = np.array(value, object) if isinstance(value, bytes) else np.asarray(value)
        if array.dtype == object:
            plain[f"{key}.bytes"] = np.frombuffer(b"".join(array.flat), np.uint8)
            plain[f"{key}.lengths"] = np.vectorize(len, [int])(array)
        else:
            plain[str(key)] = array
    np.savez(str(path), **plain)


def unpacked_strings(stored, key):
    lengths, data = stored[f"{key}.lengths"], stored[f"{key}.bytes"].tobytes()
    strings = [data[end - size : end] for size, end in zip(lengths.flat, lengths.cumsum())]
    return np.array(strings, object).reshape(lengths.shape)


if __name__ == "__main__":
    for path in sys.argv[2:]:
        {"describe": describe, "run": run}[sys.argv[1]](Path(path))
