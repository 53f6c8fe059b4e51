"""How each op is written in ONNX. Importing this fills the table."""

from pbconv.exporters.onnx.lowerings import (  # noqa: F401
    activations,
    arithmetic,
    control,
    convolutions,
    gathering,
    images,
    lists,
    products,
    randomness,
    reductions,
    shaping,
    slicing,
    sorting,
    text,
    transcendental,
)
