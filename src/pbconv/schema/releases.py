"""What older releases of TensorFlow lack: ops, attrs, attr values and CPU kernels.

`releases.tsv` has a row for each op of each release, with how it differs from `opdefs.tsv`.
"""

from __future__ import annotations

import json
import re
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any, Literal

from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Shape, compatible
from pbconv.graph import Node
from pbconv.graph.attrs import show
from pbconv.schema import opdefs

Version = tuple[int, int]
RECORDED = ((1, 13), (1, 15), (2, 3), (2, 10), (2, 15))
CURRENT = (2, 21)
"""The release that `opdefs.tsv` describes."""
# These attrs guide scheduling, gradients or shape inference. No value depends on them.
HINTS = frozenset(
    {
        *("parallel_iterations", "output_shapes", "grad_a", "grad_b", "grad_x", "grad_y"),
        *("sparse_gradient", "debug_name", "allowed_devices"),
    }
)
_CONVOLUTIONS = ("Conv2D", "Conv2DBackpropInput", "Conv3D", "Conv3DBackpropInputV2")
_DEPTHWISE = ("DepthwiseConv2dNative", "DepthwiseConv2dNativeBackpropInput")
_CHANNELS_LAST_ONLY = (
    *(*_CONVOLUTIONS, *_DEPTHWISE, "MaxPool", "AvgPool", "MaxPool3D", "AvgPool3D"),
    *("DepthToSpace", "SpaceToDepth"),
)
# The first recorded release whose kernel has none of the faults that `_kernel_limit` names.
_FIXED_IN = {
    **dict.fromkeys(("TensorScatterAdd", "TensorScatterSub", "TensorScatterUpdate"), (1, 15)),
    **dict.fromkeys(("MaxPoolWithArgmax", "LeakyRelu", "BroadcastTo"), (1, 15)),
    **dict.fromkeys(("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"), (2, 3)),
    "Conv2DBackpropInput": (2, 3),
    "MatrixTriangularSolve": (2, 3),
    "AudioSpectrogram": (2, 3),
    **dict.fromkeys(("ArgMax", "ArgMin", "GatherV2", "Mean"), (2, 3)),
    **dict.fromkeys(("BiasAdd", "ImageProjectiveTransformV2", "TensorStridedSliceUpdate"), (2, 10)),
    **dict.fromkeys(("PadV2", "LookupTableImportV2"), (2, 10)),
}


@dataclass(frozen=True)
class Lack:
    kind: Literal["definition", "spelling", "kernel"]
    """The release refuses the node; or does so only until an attr is left out or spelt out; or
    loads it, but cannot run it on a CPU."""
    message: str
    attr: str | None = None


@dataclass(frozen=True)
class Release:
    recorded: Version
    """The newest recorded release that is no newer than the user's."""

    @classmethod
    def named(cls, name: str | None) -> Release | None:
        """None for no name, and for a release as new as the one that pbconv follows."""
        if name is None:
            return None
        match = (
            re.fullmatch(r"[vr]?([12])\.(\d{1,3})(\.\S+)?", name.strip())
            if type(name) is str
            else None
        )
        if not match:
            raise PbconvError(
                f"expected a TensorFlow version such as '1.15' or '2.10.1', not {name!r}"
            )
        version = int(match[1]), int(match[2])
        if version < RECORDED[0]:
            raise PbconvError(f"the oldest TensorFlow that pbconv knows is 1.13, not {name}")
        recorded = max(known for known in RECORDED if known <= version)
        return cls(recorded) if version < CURRENT else None

    def __str__(self) -> str:
        return f"TensorFlow {_dotted(self.recorded)}"

    def lacks(
        self, node: Node, inputs: Sequence[Shape], outputs: Sequence[Shape], written: Container[str]
    ) -> Iterator[Lack]:
        """For a normalized node that is no function call. `written` holds the attrs in its file."""
        op, old = opdefs.find(node.op), self._definition(node.op)
        if old is None:
            yield Lack("definition", f"{self} has no such op")
            return
        if op is None:
            return
        if "inputs" in old:
            yield Lack("definition", f"in {self} its inputs are {', '.join(old['inputs'])}")
            return
        for name in self.attrs_lacking(node.op, node.attrs):
            value = node.attrs[name]
            if name in op.attrs and name not in HINTS and value != op.defaults.get(name):
                yield Lack("definition", f"{self} has no attr {name}, here {show(value)}", name)
            elif name in written:
                yield Lack("spelling", f"{self} has no attr {name}, which can be left out", name)
        for name in self.attrs_needed(node.op):
            if name not in written:
                yield Lack("spelling", f"{self} needs attr {name} to be set", name)
        typed = [attr.name for attr in op.attrs.values() if attr.type in ("type", "list(type)")]
        for name, allowed in (
            dict.fromkeys(typed, _types(self.recorded)) | old.get("allowed", {})
        ).items():
            if not _is_among(node.attrs.get(name), allowed):
                yield Lack(
                    "definition", f"{self} does not allow {name}={show(node.attrs[name])}", name
                )
                return
        missing = _missing_kernel(node, old["kernels"]) or self._kernel_limit(node, inputs, outputs)
        if missing:
            yield Lack("kernel", f"{self} has no CPU kernel for {missing}")

    def attrs_lacking(self, op: str, names: Iterable[str]) -> list[str]:
        """Those of a known op's `names` that this release would refuse."""
        has = opdefs.get(op).attrs.keys() - (self._definition(op) or {}).get("lacks", ())
        return [name for name in names if name not in has and not name.startswith("_")]

    def attrs_needed(self, op: str) -> list[str]:
        """The attrs for which this release has no default, or another one."""
        return list((self._definition(op) or {}).get("needs", ()))

    def _definition(self, op: str) -> dict[str, Any] | None:
        return _definitions(self.recorded).get(op)

    def _kernel_limit(
        self, node: Node, inputs: Sequence[Shape], outputs: Sequence[Shape]
    ) -> str | None:
        """What the definitions allow, but the plain CPU kernels refuse or, worse, ignore."""
        if node.op in _CHANNELS_LAST_ONLY and node.attrs["data_format"].startswith("NC"):
            return "channels-first data"
        if node.op in (*_CONVOLUTIONS[1:], *_DEPTHWISE) and max(node.attrs["dilations"]) > 1:
            return "dilations in this op"
        if node.op in _CONVOLUTIONS:
            # Newer releases run a grouped Conv2D, but not once they have fused it with a BiasAdd.
            image, filters = (inputs if node.op in ("Conv2D", "Conv3D") else outputs)[0], inputs[1]
            if image and filters and not compatible(image[-1:], filters[-2:-1]):
                return "a grouped convolution"
        if self.recorded >= _FIXED_IN.get(node.op, RECORDED[0]):
            return None
        first, second = (*inputs, None)[:2]
        match node.op:
            case "ArgMax" | "ArgMin" | "BiasAdd" | "BroadcastTo":
                if max(len(first or ()), len(outputs[0] or ())) > 5:
                    return "more than 5 dimensions"
            case "ImageProjectiveTransformV2" if node.attrs["fill_mode"] != "CONSTANT":
                return f"fill_mode={node.attrs['fill_mode']}"
            case "Conv2DBackpropInput" if first == (2,):
                return "sizes without the batch and the channels"
            case "MatrixTriangularSolve" if first and second and first[:-2] != second[:-2]:
                return "batches that broadcast"
            case "LeakyRelu" if node.attrs["alpha"] > 1:
                return "an alpha above 1"
            case "AudioSpectrogram" if first and first[-1] not in (None, 1):
                return "several channels"
            case "MaxPoolWithArgmax" if first and first[0] != 1:
                return "indices that leave out the batch"
            case "FusedBatchNorm" | "FusedBatchNormV2" | "FusedBatchNormV3":
                if node.attrs["is_training"] and inputs[3] != (0,):
                    return "training with a given mean"
                if node.attrs["data_format"] != "NHWC":
                    return "channels-first data"
            case "TensorStridedSliceUpdate" if first and (value := inputs[4]) is not None:
                if (
                    1 in value
                    or len(value) < len(first) - node.attrs["shrink_axis_mask"].bit_count()
                ):
                    return "a value that broadcasts"
            case "GatherV2" if second and node.attrs["batch_dims"] == len(second):
                return "indices that have only batch dimensions"
            case "Mean" if node.attrs["T"].is_integer and node.attrs["T"].itemsize < 4:
                return "narrow integers, whose sum overflows"
            case "PadV2" if node.attrs["Tpaddings"].name == "int64":
                return "int64 paddings"
            case "LookupTableImportV2" if len(inputs[2] or ()) > 1:
                return "values that are vectors"
            case "TensorScatterAdd" | "TensorScatterSub" | "TensorScatterUpdate":
                return "an input that no other node reads"
        return None


def _dotted(version: Version) -> str:
    return f"{version[0]}.{version[1]}"


def _is_among(value: Any, names: str) -> bool:
    values = value if isinstance(value, tuple) else [value]
    return value is None or {*map(str, values)} <= {*names.split()}


def _missing_kernel(node: Node, kernels: Sequence[dict[str, str]]) -> str | None:
    for kernel in kernels:
        if all(_is_among(node.attrs.get(name), types) for name, types in kernel.items()):
            return None
    typed = sorted({name for kernel in kernels for name in kernel} & node.attrs.keys())
    return ", ".join(f"{name}={show(node.attrs[name])}" for name in typed) or "it"


@cache
def _definitions(version: Version) -> dict[str, dict[str, Any]]:
    lines = (files("pbconv.schema") / "releases.tsv").read_text("utf-8").splitlines()
    rows = (line.split("\t") for line in lines)
    return {
        op: json.loads(spec) for op, versions, spec in rows if _dotted(version) in versions.split()
    }


@cache
def _types(version: Version) -> str:
    """All that the release has."""
    kernels = [kernel for old in _definitions(version).values() for kernel in old["kernels"]]
    return " ".join({name for kernel in kernels for name in " ".join(kernel.values()).split()})
