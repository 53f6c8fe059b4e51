"""What each model of the benchmark is asked: its file, its signature and its inputs."""

import os
from typing import NamedTuple

NETWORKS = (
    *("MobileNetV2", "ResNet-50", "InceptionV3", "EfficientNet-B0", "U-Net", "Transformer"),
    *("LSTM", "Float16-CNN"),
)
FROZEN = (*NETWORKS, *(f"{name}-k2" for name in NETWORKS), "Bfloat16-CNN", "Dynamic-RNN")
# Each with its folder, its signature and the one batch size at which it is run.
SAVED = {
    "BERT": ("BERT", "serving_default", 1),
    "Tabular-columns": ("Tabular", "serving_default", 1000),
    "Tabular-examples": ("Tabular", "examples", 1000),
}
SAVED_NETWORK = "MobileNetV2-saved"
FROM_JAX = ("MobileNetV2", "Transformer")
LENGTHS = range(8, 68)


class Workload(NamedTuple):
    path: str
    signature: str | None
    output: str


def workload(folder, model):
    if model == SAVED_NETWORK:
        return Workload(os.path.join(folder, model), "serving_default", "y")
    if model in SAVED:
        name, signature, _ = SAVED[model]
        return Workload(os.path.join(folder, name), signature, "y")
    return Workload(os.path.join(folder, f"{model}.pb"), None, "Identity")


def kind_of(model):
    if model.startswith("Tabular"):
        return "Tabular"
    if model.startswith(("Transformer", "BERT")):
        return "Transformer"
    return "Recurrent" if model.startswith(("LSTM", "Dynamic-RNN")) else "Convolutional"


def feeds(model, shape, rng):
    """For a SavedModel, `shape` holds only the batch size."""
    if model not in SAVED:
        return {"x": rng.random(shape, "float32")}
    if model == "BERT":
        return {"x": rng.integers(30000, size=(*shape, rng.choice(LENGTHS)), dtype="int32")}
    import tabular

    if model == "Tabular-columns":
        return tabular.columns(rng, *shape)
    from pbconv.proto.example_pb2 import Example

    return {"x": tabular.examples(rng, *shape, Example)}
