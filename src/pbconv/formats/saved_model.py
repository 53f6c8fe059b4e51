"""What a MetaGraphDef says about its graph: signatures, assets and initializers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from google.protobuf.message import DecodeError

from pbconv.base.errors import PbconvError, printable
from pbconv.proto.saved_model_pb2 import AssetFileDef, MetaGraphDef, SavedModel, TensorInfo

_INIT_SIGNATURE = "__saved_model_init_op"
_TRAIN_SIGNATURE = "__saved_model_train_op"
_INIT_COLLECTIONS = ("saved_model_main_op", "legacy_init_op")


def choose_meta_graph(
    message: SavedModel | MetaGraphDef, tags: Sequence[str] | None
) -> MetaGraphDef:
    """The graph with just these tags.

    Without any: the only graph, the one for serving, or the untagged one of a TF1 Hub module.
    """
    metas = list(message.meta_graphs) if isinstance(message, SavedModel) else [message]
    if tags is None and len(metas) == 1:
        return metas[0]
    choices = [{"serve"}, set()] if tags is None else [set(tags)]
    for wanted in choices:
        for meta in metas:
            if set(meta.meta_info_def.tags) == wanted:
                return meta
    offered = " or ".join(repr(",".join(meta.meta_info_def.tags)) for meta in metas)
    missing = ",".join(sorted(choices[0]))
    raise PbconvError(printable(f"no graph has the tags {missing!r}; choose {offered} (--tags)"))


def signatures(meta: MetaGraphDef) -> Iterator[tuple[str, dict[str, str], dict[str, str]]]:
    """Each signature's key, and the tensor names of its inputs and outputs by key."""
    for key, signature in sorted(meta.signature_def.items()):
        if key not in (_INIT_SIGNATURE, _TRAIN_SIGNATURE):
            yield key, dict(_tensors(signature.inputs)), dict(_tensors(signature.outputs))


def _tensors(infos: Mapping[str, TensorInfo], prefix: str = "") -> Iterator[tuple[str, str]]:
    """A sparse or ragged tensor has a key for each of its parts."""
    for key, info in sorted(infos.items()):
        if info.HasField("coo_sparse"):
            for part in ("indices", "values", "dense_shape"):
                yield f"{prefix}{key}/{part}", getattr(info.coo_sparse, f"{part}_tensor_name")
        elif info.HasField("composite_tensor"):
            parts = {str(i): part for i, part in enumerate(info.composite_tensor.components)}
            yield from _tensors(parts, f"{prefix}{key}/")
        else:
            yield prefix + key, info.name


def init_ops(meta: MetaGraphDef) -> list[str]:
    """The nodes to run once the variables are restored."""
    if _INIT_SIGNATURE in meta.signature_def:
        return [info.name for info in meta.signature_def[_INIT_SIGNATURE].outputs.values()]
    for key in (*_INIT_COLLECTIONS, "table_initializer"):
        if key in meta.collection_def:
            return list(meta.collection_def[key].node_list.value)
    return []


def asset_files(meta: MetaGraphDef) -> dict[str, str]:
    """File names within the assets folder, by the tensor that is to be fed the path."""
    assets = list(meta.asset_file_def)
    if not assets and "saved_model_assets" in meta.collection_def:
        try:
            packed = meta.collection_def["saved_model_assets"].any_list.value
            assets = [AssetFileDef.FromString(item.value) for item in packed]
        except (DecodeError, UnicodeDecodeError):
            raise PbconvError("the model's list of assets is damaged; export it again") from None
    return {asset.tensor_info.name: asset.filename for asset in assets}
