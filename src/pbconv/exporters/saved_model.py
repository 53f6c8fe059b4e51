"""A frozen graph as a SavedModel, for TensorFlow Serving and `tf.saved_model.load`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from pbconv.analysis.survey import Survey
from pbconv.base.errors import UnsupportedError, printable
from pbconv.formats.tensors import encode_shape
from pbconv.graph import Ref
from pbconv.graph.order import unused_name
from pbconv.loading.initializers import constant_initializers
from pbconv.loading.opening import open_model
from pbconv.proto.graph_pb2 import GraphDef
from pbconv.proto.saved_model_pb2 import SavedModel, SignatureDef, TensorInfo
from pbconv.proto.tensor_pb2 import DataType

DEFAULT_KEY = "serving_default"
PREDICT = "tensorflow/serving/predict"


class Interface(NamedTuple):
    """What a signature says."""

    inputs: Mapping[str, Ref]
    outputs: Mapping[str, Ref]
    method: str


def _signature_def(interface: Interface, survey: Survey) -> SignatureDef:
    inputs, outputs, method = interface
    signature = SignatureDef(method_name=method)
    for infos, ends in ((signature.inputs, inputs), (signature.outputs, outputs)):
        for name, ref in ends.items():
            fact = survey.fact(ref)
            if fact.dtype is None or fact.dtype.kind == "handle":
                kind = f"is a {fact.dtype}" if fact.dtype else "has no known type"
                raise UnsupportedError(printable(f"{name} {kind}, so no signature can hold it"))
            dtype = DataType.Name(fact.dtype.enum)
            infos[name].CopyFrom(TensorInfo(name=f"{ref.node}:{ref.port}", dtype=dtype))
            infos[name].tensor_shape.SetInParent()
            encode_shape(fact.shape, infos[name].tensor_shape)
    return signature


def to_saved_model(graph_def: GraphDef, signatures: Mapping[str, Interface]) -> SavedModel:
    """It needs no other file."""
    survey = Survey(open_model(graph_def))
    saved = SavedModel(saved_model_schema_version=1)
    meta = saved.meta_graphs.add()
    meta.meta_info_def.tags.append("serve")
    meta.graph_def.CopyFrom(graph_def)
    for key, interface in signatures.items():
        meta.signature_def[key].CopyFrom(_signature_def(interface, survey))
    if initializers := constant_initializers(survey.graph):
        name = unused_name("init_tables", survey.graph.nodes)
        meta.graph_def.node.add(name=name, op="NoOp", input=[f"^{node}" for node in initializers])
        meta.collection_def["saved_model_main_op"].node_list.value.append(name)
    return saved
