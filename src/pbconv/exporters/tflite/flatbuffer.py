"""From tapes to the file's bytes, through the schema's own classes."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from pbconv.base import extras
from pbconv.base.dtypes import STRING, Array, DType
from pbconv.base.errors import UnsupportedError
from pbconv.exporters.program import Program
from pbconv.exporters.tflite.tape import LiteTensor, Op, Tape
from pbconv.exporters.tflite.versions import version_of
from pbconv.graph.attrs import to_bytes
from pbconv.graph.order import unused_name
from pbconv.schema.foreign_ops import TFLITE_OPS

_ALIGNMENT = 16
_MOST_BYTES = 2**31 - 2**24
_SCHEMA_VERSION = 3
_METADATA_BYTES = 16
_ENUMS = {
    "padding": "Padding",
    "fusedActivationFunction": "ActivationFunctionType",
    "mode": "MirrorPadMode",
}
# Where the name of an op's options is not its own in another case. Those with none have none set.
_OPTIONS = {
    **dict.fromkeys(("MAX_POOL_2D", "AVERAGE_POOL_2D"), "Pool2D"),
    **dict.fromkeys(("SUM", "MEAN", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN"), "Reducer"),
    **dict.fromkeys(("REDUCE_ALL", "REDUCE_ANY"), "Reducer"),
    **dict.fromkeys(("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL"), "Random"),
    "DEPTHWISE_CONV_2D": "DepthwiseConv2D",
    "BATCH_MATMUL": "BatchMatMul",
}
_ALWAYS_WITH_OPTIONS = ("ADD", "SUB", "MUL", "DIV", "GATHER")


def litert(module: str) -> Any:
    return extras.require(f"ai_edge_litert.{module}", package="ai-edge-litert", extra="tflite")


def _flatbuffers(module: str) -> Any:
    return extras.require(module, package="ai-edge-litert", extra="tflite")


def subgraphs_of(*mains: Tape) -> list[Tape]:
    """Those come first."""
    found, seen = [*mains], {*mains}
    for tape in found:  # It grows as they are reached.
        called = [x for op in tape.ops for x in op.options.values() if isinstance(x, Tape)]
        found += [x for x in called if x not in seen]
        seen.update(called)
    return found


def packed(
    tapes: Sequence[Tape], programs: Sequence[Program], min_runtime_version: str
) -> memoryview:
    """Each program is a signature, whose subgraph is the tape in the same place."""
    packer = _Packer(tapes)
    schema, model = packer.schema, packer.model
    model.subgraphs = list(map(packer.subgraph, tapes))
    model.signatureDefs = []
    for index, (program, main) in enumerate(zip(programs, model.subgraphs)):
        model.signatureDefs.append(signature := schema.SignatureDefT())
        signature.signatureKey, signature.subgraphIndex = to_bytes(program.signature), index
        signature.inputs = packer.tensor_maps(program.inputs, main.inputs)
        signature.outputs = packer.tensor_maps(program.outputs, main.outputs)
    model.metadata = [packer.metadata("min_runtime_version", min_runtime_version)]
    size = sum(buffer.data.nbytes + 64 for buffer in model.buffers[1:])
    if size > _MOST_BYTES:
        raise UnsupportedError(
            f"the weights take {size:,} bytes, but pbconv writes TensorFlow Lite files of at "
            "most 2 GB; try --weights int8, or export to ONNX"
        )
    flatbuffers = _flatbuffers("flatbuffers")
    builder = flatbuffers.Builder(min(size + 400 * sum(len(t.ops) + 4 for t in tapes), 2**31 - 1))
    builder.Finish(model.Pack(builder), b"TFL3")
    return memoryview(builder.Bytes)[builder.Head() :]


class _AlignedBuffer:
    """Its data starts at a multiple of 16 bytes, so a runtime can map the file and use it."""

    def __init__(self, schema: Any, data: Array) -> None:
        self._schema = schema
        self.data = data

    def Pack(self, builder: Any) -> Any:
        buffer = self._schema.BufferT()
        buffer.data = _bytes_of(self.data)
        builder.Prep(_ALIGNMENT, self.data.nbytes)
        return buffer.Pack(builder)


def _bytes_of(data: Array) -> Array:
    return np.ascontiguousarray(data).reshape(-1).view(np.uint8)


def _packed_strings(strings: Array) -> Array:
    """Their count, where each starts, where the last ends, and their bytes."""
    starts = np.cumsum([4 * (strings.size + 2), *map(len, strings.flat)])
    header = np.array([strings.size, *starts], "<i4").tobytes()
    return np.frombuffer(b"".join([header, *strings.flat]), np.uint8)


class _Packer:
    def __init__(self, tapes: Sequence[Tape]) -> None:
        self.schema = litert("schema_py_generated")
        self.model = self.schema.ModelT()
        self.model.version, self.model.description = _SCHEMA_VERSION, "pbconv"
        self.model.buffers, self.model.operatorCodes = [self.schema.BufferT()], []
        self._tapes = {tape: index for index, tape in enumerate(tapes)}
        self._buffers: dict[bytes, int] = {}
        self._codes: dict[str, int] = {}

    def subgraph(self, tape: Tape) -> Any:
        graph = self.schema.SubGraphT()
        graph.name, graph.tensors, graph.operators = to_bytes(tape.name), [], []
        places: dict[Any, int] = {None: -1}
        names: set[str] = set()

        def place(value: LiteTensor | None) -> int:
            if value is None or value in places:
                return places[value]
            buffer = self._buffer(value)
            # Equal constants are one tensor.
            is_plain = value.data is not None and value.scales is None
            key = (buffer, value.dtype, value.shape) if is_plain else value
            if key not in places:
                places[key] = len(graph.tensors)
                names.add(name := unused_name(value.name or f"t{places[key]}", names))
                graph.tensors.append(self._tensor(value, name, buffer))
            places[value] = places[key]
            return places[value]

        graph.inputs = list(map(place, tape.inputs))
        graph.outputs = list(map(place, tape.outputs))
        for op in tape.ops:
            graph.operators.append(operator := self._operator(op))
            operator.inputs = list(map(place, op.inputs))
            operator.outputs = list(map(place, op.outputs))
        return graph

    def tensor_maps(self, names: Sequence[str], places: Sequence[int]) -> list[Any]:
        maps = [self.schema.TensorMapT() for _ in names]
        for found, name, place in zip(maps, names, places):
            found.name, found.tensorIndex = to_bytes(name), place
        return maps

    def metadata(self, name: str, text: str) -> Any:
        """As TensorFlow writes it, padded with zero bytes."""
        entry, data = self.schema.MetadataT(), text.encode().ljust(_METADATA_BYTES, b"\0")
        entry.name, entry.buffer = name, len(self.model.buffers)
        self.model.buffers.append(_AlignedBuffer(self.schema, np.frombuffer(data, np.uint8)))
        return entry

    def _buffer(self, value: LiteTensor) -> int:
        if value.data is None:
            return 0
        data = _packed_strings(value.data) if value.dtype is STRING else value.data
        if not data.size:
            return 0
        digest = hashlib.sha256(_bytes_of(data).data).digest()
        if digest not in self._buffers:
            self._buffers[digest] = len(self.model.buffers)
            self.model.buffers.append(_AlignedBuffer(self.schema, data))
        return self._buffers[digest]

    def _tensor(self, value: LiteTensor, name: str, buffer: int) -> Any:
        tensor = self.schema.TensorT()
        tensor.name, tensor.type, tensor.buffer = to_bytes(name), self._type(value.dtype), buffer
        tensor.shape = [1 if size is None else size for size in value.shape]
        tensor.hasRank = True
        if None in value.shape:
            tensor.shapeSignature = [-1 if size is None else size for size in value.shape]
        if value.scales is not None:
            tensor.quantization = self.schema.QuantizationParametersT()
            tensor.quantization.scale = value.scales
            tensor.quantization.zeroPoint = np.full(len(value.scales), value.zero_point, np.int64)
            tensor.quantization.quantizedDimension = value.scaled_axis
        return tensor

    def _type(self, dtype: DType) -> Any:
        return getattr(self.schema.TensorType, dtype.name.upper())

    def _operator(self, op: Op) -> Any:
        operator = self.schema.OperatorT()
        operator.opcodeIndex = self._code(op)
        if op.name in TFLITE_OPS:
            operator.customOptions = list(_flatbuffers("flatbuffers.flexbuffers").Dumps(op.options))
        elif op.options or op.name in _ALWAYS_WITH_OPTIONS:
            kind = f"{_OPTIONS.get(op.name) or op.name.title().replace('_', '')}Options"
            operator.builtinOptionsType = getattr(self.schema.BuiltinOptions, kind)
            operator.builtinOptions = options = getattr(self.schema, f"{kind}T")()
            for field, value in op.options.items():
                assert hasattr(options, field), f"{kind} has no {field}"
                setattr(options, field, self._option(field, value))
        return operator

    def _option(self, field: str, value: Any) -> Any:
        if isinstance(value, str):
            return getattr(getattr(self.schema, _ENUMS[field]), value)
        if isinstance(value, Tape):
            return self._tapes[value]
        return self._type(value) if isinstance(value, DType) else value

    def _code(self, op: Op) -> int:
        """All the uses of an op share one entry, with the highest version that any needs."""
        operators, codes = self.schema.BuiltinOperator, self.model.operatorCodes
        if op.name not in self._codes:
            self._codes[op.name] = len(codes)
            codes.append(code := self.schema.OperatorCodeT())
            if op.name in TFLITE_OPS:
                code.builtinCode, code.customCode = operators.CUSTOM, op.name
            else:
                code.builtinCode = getattr(operators, op.name)
            most = operators.PLACEHOLDER_FOR_GREATER_OP_CODES
            code.deprecatedBuiltinCode = min(code.builtinCode, most)
        code = codes[self._codes[op.name]]
        code.version = max(code.version, version_of(op))
        return self._codes[op.name]
