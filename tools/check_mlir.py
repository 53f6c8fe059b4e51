"""Have TensorFlow parse and verify pbconv's MLIR, for the recorded op cases or the given models."""

import argparse
import sys

import recordings
from oracle import tf

import pbconv
from pbconv.exporters.mlir.tf_dialect import to_mlir
from pbconv.loading.opening import open_model


def recorded_graphs():
    for family in recordings.families():
        for recording in recordings.load(family):
            if recording.results is not None:
                yield f"{family}/{recording.name}", recording.graph


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*")
    models = parser.parse_args().models
    counts = {"accepted by TensorFlow": 0, "refused by pbconv": 0, "invalid": 0}
    for name, source in zip(models, models) if models else recorded_graphs():
        try:
            tf.mlir.experimental.run_pass_pipeline(to_mlir(open_model(source)), "")
            outcome = "accepted by TensorFlow"
        except pbconv.PbconvError:
            outcome = "refused by pbconv"
        except tf.errors.OpError as error:
            outcome = "invalid"
            print(f"{name}: {' '.join(error.message.split())[:300]}", flush=True)
        counts[outcome] += 1
    print(", ".join(f"{count} {outcome}" for outcome, count in counts.items()))
    return bool(counts["invalid"])


if __name__ == "__main__":
    sys.exit(main())
