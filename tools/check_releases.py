"""Lower the recorded cases and the saved models for an older TensorFlow, and run them in it.

pbconv may refuse a model. Whatever it writes must load there and give the recorded results. The op
cases probe edges, such as NaN and overflow, where releases differ; those that differ are listed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from recorded_graphs import cases_with, declared
from recordings import assert_close
from saved import SAVED, STATELESS, recorded
from tensorflow_release import save_arrays, unpacked_strings

import pbconv
from pbconv.graph import Ref
from pbconv.proto.saved_model_pb2 import SavedModel

RUNNER = Path(__file__).with_name("tensorflow_release.py")
# oneDNN, where a build has it, hides what the plain CPU kernels lack.
PLAIN_KERNELS = {**os.environ, "TF_ENABLE_ONEDNN_OPTS": "0"}


def save_ends(folder, feeds, outputs):
    def tensor(name):
        return "{}:{}".format(*Ref.parse(name))

    save_arrays(folder / "feeds.npz", dict(enumerate(feeds.values())))
    ends = {"inputs": dict(enumerate(map(tensor, feeds))), "outputs": list(map(tensor, outputs))}
    (folder / "ends.json").write_text(json.dumps(ends))


def lowered_case(case, version, folder):
    graph, feeds = declared(case, "floats", is_open=len(case.name) % 2)
    done = pbconv.optimize(graph, outputs=case.fetches, feeds=feeds, for_tensorflow=version)
    pbconv.write_graph(done.graph_def, folder / "graph.pb")
    save_ends(folder, {name: x for name, x in feeds.items() if name in done.inputs}, done.outputs)
    return case.results, case.tolerance


def lowered_model(name, version, folder):
    feeds, expected = recorded(name, "in"), recorded(name, "out")
    pbconv.export(SAVED / name, folder, to="saved-model", feeds=feeds, for_tensorflow=version)
    meta = SavedModel.FromString((folder / "saved_model.pb").read_bytes()).meta_graphs[0]
    signature = meta.signature_def["serving_default"]
    fed = {signature.inputs[key].name: value for key, value in feeds.items()}
    save_ends(folder, fed, [signature.outputs[key].name for key in expected])
    return list(expected.values()), None


def outcome(folder, expected, tolerance):
    for word in ("refused", "failed"):
        if (folder / f"{word}.txt").exists():
            return f"{word} by TensorFlow", (folder / f"{word}.txt").read_text()
    if not (folder / "results.npz").exists():
        return "crashes TensorFlow", ""
    stored = np.load(folder / "results.npz")
    try:
        for key, wanted in zip(map(str, range(len(expected))), expected):
            found = stored[key] if key in stored else unpacked_strings(stored, key)
            assert_close(found, wanted, tolerance)
    except AssertionError as error:
        return "wrong", str(error)
    return "right", ""


def check(jobs, version, python, is_verbose=False):
    """Each job is a name, a function like `lowered_case`, and that one's first argument."""
    counts, written = Counter(), {}
    with tempfile.TemporaryDirectory() as root:
        for index, (name, lower, subject) in enumerate(jobs):
            (folder := Path(root, str(index))).mkdir()
            try:
                written[folder] = name, lower(subject, version, folder)
            except pbconv.PbconvError as error:
                counts["refused by pbconv"] += 1
                if is_verbose:
                    print(f"refused by pbconv: {name}:", *str(error)[:300].split())
        pending = list(written)
        while pending:  # After a crash, go on with the next.
            subprocess.run(
                [python, RUNNER, "run", *pending], capture_output=True, env=PLAIN_KERNELS
            )
            pending = [f for f in pending if not [*f.glob("*.txt"), *f.glob("results.npz")]][1:]
        for folder, (name, expected) in written.items():
            word, detail = outcome(folder, *expected)
            counts[word] += 1
            if word != "right":
                print(f"{word}: {name}:", *detail[:300].split())
    print(f"TensorFlow {version}: {dict(counts)}")
    return counts.keys() <= {"right", "refused by pbconv"}


def has_numpy_types(case):
    return all(x.dtype.isbuiltin == 1 for x in (*case.feeds.values(), *case.results))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("releases", nargs="+", metavar="VERSION=PYTHON")
    parser.add_argument("--every", type=int, default=1, help="take only every Nth recorded case")
    parser.add_argument("-v", action="store_true", help="list what pbconv refuses")
    options = parser.parse_args()
    cases = [case for case in cases_with() if case.fetches and has_numpy_types(case)]
    passed = []
    for release in options.releases:
        where = (*release.split("="), options.v)
        check([(case.name, lowered_case, case) for case in cases[:: options.every]], *where)
        passed.append(check([(name, lowered_model, name) for name in STATELESS], *where))
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
