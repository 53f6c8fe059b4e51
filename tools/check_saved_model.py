"""Export models as SavedModels, and run those in TensorFlow against pbconv's run of the original.

Each is loaded by `tf.saved_model.load`, and by the session loader, which works as Serving's does.
By default the models are those in testdata/.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
from oracle import tf, tf1
from recordings import assert_close

import pbconv
from pbconv.analysis.needs import Needs
from pbconv.analysis.survey import Survey
from pbconv.data.values import complete_feeds
from pbconv.loading.opening import open_model
from pbconv.model.model import restored_state

TESTDATA = Path(__file__).resolve().parent.parent / "testdata"
SAVED = ("same_names", "loops", "tables", "keras_model", "keras_saved_directly", "tf1_text")
MODELS = [
    TESTDATA / "digits/model.pbtxt",
    *(TESTDATA / "saved" / name for name in (*SAVED, "checkpoint", "frozen_table")),
]


def in_a_session(folder, feeds):
    with tf1.Session(graph=tf.Graph()) as session:
        signature = tf1.saved_model.load(session, ["serve"], folder).signature_def
        inputs, outputs = signature["serving_default"].inputs, signature["serving_default"].outputs
        fetches = {key: info.name for key, info in outputs.items()}
        fed = {inputs[key].name: value for key, value in feeds.items()}
        session.run(fetches, fed)  # A table must bear being filled by every run.
        return session.run(fetches, fed)


def as_a_function(folder, feeds):
    loaded = tf.saved_model.load(folder)
    results = loaded.signatures["serving_default"](**{k: tf.constant(x) for k, x in feeds.items()})
    return {key: value.numpy() for key, value in results.items()}


def check(source, folder):
    done = pbconv.export(source, folder, to="saved-model")
    opened = open_model(source)
    survey = Survey(opened)
    fetched = [survey.ref(name, is_output=True) for name in done.outputs]
    survey = Survey(opened, Needs(survey, done.inputs, fetched).sizes({}))
    feeds = complete_feeds({}, fetched, survey, 0, lambda: restored_state(opened))
    expected = pbconv.load(source).run(feeds, done.outputs)
    for run in (in_a_session, as_a_function):
        results = run(folder, feeds)
        assert results.keys() == expected.keys()
        for key, value in expected.items():
            assert_close(np.asarray(results[key], value.dtype), value, name=key)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    failures = 0
    for source in parser.parse_args().models:
        with tempfile.TemporaryDirectory() as folder:
            try:
                check(source, folder)
                print(f"agrees  {source}")
            except Exception as error:
                failures += 1
                print(f"FAILS   {source}: {type(error).__name__}: {str(error)[:600]}")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
