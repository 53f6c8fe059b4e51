"""What ONNX's elementwise ops give for constants. Lowerings compute with sizes through these."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pbconv.base.dtypes import Array


def _divide(x: Array, y: Array) -> Array:
    return np.asarray((x - np.fmod(x, y)) // y if x.dtype.kind in "iu" else x / y)


PREDICATES: dict[str, Callable[..., Any]] = {
    **{"Equal": np.equal, "Less": np.less, "LessOrEqual": np.less_equal, "Greater": np.greater},
    **{"GreaterOrEqual": np.greater_equal, "IsNaN": np.isnan},
}
FOLDS: dict[str, Callable[..., Any]] = {
    **PREDICATES,
    **{"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": _divide, "Mod": np.mod},
    **{"Neg": np.negative, "Abs": np.abs, "Max": np.maximum, "Min": np.minimum, "Sign": np.sign},
    **{"Floor": np.floor, "Ceil": np.ceil, "Round": np.rint, "Clip": np.clip, "Sqrt": np.sqrt},
    **{"And": np.logical_and, "Or": np.logical_or, "Xor": np.logical_xor, "Not": np.logical_not},
    "Where": np.where,
}
ELEMENTWISE = frozenset(FOLDS) | frozenset(
    """
    Acos Acosh Asin Asinh Atan Atanh BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Cast Cos
    Cosh Elu Erf Exp Gelu HardSigmoid HardSwish IsInf LeakyRelu Log PRelu Pow Reciprocal Relu Selu
    Sigmoid Sin Sinh Softplus Softsign StringConcat Tan Tanh
    """.split()  # noqa: SIM905
)
