"""Write the files in which models come: archives, event files and TensorFlow.js models."""

import io
import json
import struct
import tarfile
import zipfile

import numpy as np
from google.protobuf import json_format

from pbconv.formats.checkpoint.sorted_table import masked_crc
from pbconv.formats.tensors import StoredTensor
from pbconv.formats.wire import varint


def files_of(folder, under=""):
    """Contents by their names in an archive."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {under + path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def tarred(files, compression="gz"):
    """A content that is a str is the target of a link."""
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode=f"w:{compression}") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return stream.getvalue()


def zipped(files):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in files.items():
            member = zipfile.ZipInfo(name)
            if isinstance(content, str):
                member.external_attr = 0o120777 << 16
            archive.writestr(member, content, zipfile.ZIP_DEFLATED)
    return stream.getvalue()


def record(data):
    size = struct.pack("<Q", len(data))
    return (
        size + struct.pack("<I", masked_crc([size])) + data + struct.pack("<I", masked_crc([data]))
    )


def event_file(*graphs):
    """Of serialized GraphDefs."""
    start = b"\x09" + bytes(8)
    events = [start + b"\x1a\x0dbrain.Event:2"]
    events += [start + b"\x22" + varint(len(graph)) + graph for graph in graphs]
    return b"".join(map(record, events))


def tfjs_parts(graph, quantize=None):
    """A graph as JSON without its constants' values, their manifest entries, and their bytes.

    `quantize` gives the stored type by a weight's name.
    """
    entries, data = [], b""
    for node in [*graph.node, *(node for f in graph.library.function for node in f.node_def)]:
        if node.op != "Const":
            continue
        proto = node.attr["value"].tensor
        entry, stored = _weight(StoredTensor(proto).array(), (quantize or {}).get(node.name))
        entries.append({"name": node.name, **entry})
        data += stored
        for field, _ in proto.ListFields():
            if field.name not in ("dtype", "tensor_shape"):
                proto.ClearField(field.name)
    return json_format.MessageToDict(graph), entries, data


def _weight(values, stored):
    dtype = {"O": "string", "f": "float32", "i": "int32", "b": "bool"}[values.dtype.kind]
    entry = {"shape": list(values.shape), "dtype": dtype}
    if dtype == "string":
        return entry, b"".join(struct.pack("<I", len(text)) + text for text in values.ravel())
    if stored:
        entry["quantization"] = {"dtype": stored}
    if stored in ("uint8", "uint16"):
        least, scale = float(values.min()), float(np.ptp(values)) / np.iinfo(stored).max
        entry["quantization"] |= {"min": least, "scale": scale}
        values = np.round((values - least) / scale)
    return entry, values.astype(stored or dtype).tobytes()


def write_tfjs(folder, graph, quantize=None, initializer=None, **fields):
    """In shards of seven bytes, which end within values. Gives the model's file."""
    topology, entries, data = tfjs_parts(graph, quantize)
    if initializer:
        fields["modelInitializer"], more_entries, more_data = tfjs_parts(initializer)
        entries, data = entries + more_entries, data + more_data
    shards = {f"shard{at}.bin": data[at : at + 7] for at in range(0, len(data), 7)}
    for name, content in shards.items():
        (folder / name).write_bytes(content)
    manifest = [{"paths": list(shards), "weights": entries}]
    model = {"modelTopology": topology, "weightsManifest": manifest, **fields}
    (folder / "model.json").write_text(json.dumps(model))
    return folder / "model.json"
