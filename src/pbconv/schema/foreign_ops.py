"""Ops of libraries that were loaded into TensorFlow, and where those that pbconv lacks come from.

The signatures are written as those of opdefs.tsv are.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any


def _signature(inputs: str, outputs: str, **attrs: dict[str, Any]) -> dict[str, Any]:
    """Each input and output is `name:type`, where the type may be an attr's name."""

    def arg(text: str) -> dict[str, str]:
        name, kind = text.split(":")
        return {"name": name, "type_attr" if kind in attrs else "dtype": kind}

    return {
        "inputs": list(map(arg, inputs.split())),
        "outputs": list(map(arg, outputs.split())),
        "attrs": [{"name": name, **spec} for name, spec in attrs.items()],
    }


_GATHER_TREE = _signature(
    "step_ids:T parent_ids:T max_sequence_lengths:int32 end_token:T",
    "beams:T",
    T={"type": "type", "allowed": ["int32"]},
)
_RESAMPLER = _signature(
    "data:T warp:T",
    "output:T",
    T={"type": "type", "allowed": ["float16", "bfloat16", "float32", "float64"]},
)
CONTRIB_OPS = {
    "GatherTree": _GATHER_TREE,
    "Addons>GatherTree": _GATHER_TREE,
    "Resampler": _RESAMPLER,
    "Addons>Resampler": _RESAMPLER,
}
"""Of tf.contrib, and of TensorFlow Addons after it. Neither is kept up."""

TEXT_OPS = {
    "CaseFoldUTF8": _signature("input:string", "output:string"),
    "NormalizeUTF8": _signature(
        "input:string", "output:string", normalization_form={"type": "string"}
    ),
    "RegexSplitWithOffsets": _signature(
        "input:string delim_regex_pattern:string keep_delim_regex_pattern:string",
        "tokens:string begin_offsets:int64 end_offsets:int64 row_splits:int64",
    ),
    "WhitespaceTokenizeWithOffsets": _signature(
        "input_values:int32 input_splits:Tsplits",
        "output_values:int32 output_values_inner_splits:Tsplits output_offset_starts:int64 "
        "output_offset_limits:int64 output_outer_splits:Tsplits",
        Tsplits={"type": "type", "default": "int64", "allowed": ["int32", "int64"]},
    ),
    "TFText>WhitespaceTokenizeWithOffsetsV2": _signature(
        "input_values:string input_config:string",
        "output_tokens:string output_row_splits:int64 output_start_offsets:int32 "
        "output_end_offsets:int32",
    ),
    "WordpieceTokenizeWithOffsets": _signature(
        "input_values:string vocab_lookup_table:resource",
        "output_values:string output_row_lengths:int64 start_values:int64 limit_values:int64",
        suffix_indicator={"type": "string"},
        max_bytes_per_word={"type": "int"},
        max_chars_per_token={"type": "int", "default": 0},
        use_unknown_token={"type": "bool"},
        unknown_token={"type": "string"},
        split_unknown_characters={"type": "bool", "default": False},
        output_row_partition_type={
            "type": "string",
            "default": "row_lengths",
            "allowed": ["row_lengths", "row_splits"],
        },
    )
    | {"stateful": True},
}

DETECTION_POSTPROCESS = "TFLite_Detection_PostProcess"
TFLITE_OPS = {
    DETECTION_POSTPROCESS: _signature(
        "box_encodings:float32 class_predictions:float32 anchors:float32",
        "boxes:float32 classes:float32 scores:float32 num_detections:float32",
        max_detections={"type": "int", "minimum": 1},
        max_classes_per_detection={"type": "int", "minimum": 1},
        detections_per_class={"type": "int", "default": 100},
        use_regular_nms={"type": "bool", "default": False},
        nms_score_threshold={"type": "float"},
        nms_iou_threshold={"type": "float"},
        num_classes={"type": "int", "minimum": 1},
        **{f"{letter}_scale": {"type": "float"} for letter in "yxhw"},
    )
}
"""Custom ops that every TensorFlow Lite runtime has, and TensorFlow has not."""
FOREIGN_OPS = CONTRIB_OPS | TEXT_OPS | TFLITE_OPS

UNTRANSLATED = "_untranslated"
"""The attr that says why opening a model has left an XlaCallModule as it is."""

_TOKENIZE_OUTSIDE = "tokenize outside the graph, and feed the ids"
_ORIGINS = {
    r"TRTEngineOp|\w*TRTResource\w*": (
        "TensorRT's converter",
        "use the model as it was before that conversion",
    ),
    r"SimpleML\w+": ("TensorFlow Decision Forests", "load the model with the ydf package"),
    r"(TFText>Fast|TF)?Sentence[pP]iece\w+": (
        "SentencePiece",
        f"use the sentencepiece package to {_TOKENIZE_OUTSIDE}",
    ),
    r"TFText>\w+|Fast(Wordpiece|Bert)\w+|\w+TokenizeWithOffsets|NormalizeUTF8\w+"
    r"|FindSourceOffsets|SentenceFragments\w*": ("the tensorflow-text package", _TOKENIZE_OUTSIDE),
    r"Addons>\w+": ("TensorFlow Addons", "export the model with the layer's pure TensorFlow form"),
    r"IO>\w+": ("the tensorflow-io package", "decode the data outside the graph, and feed it"),
    r"Scann>\w+": ("ScaNN", "export the model with a brute-force index"),
    r"Horovod\w+": ("Horovod's training code", "fetch only the model's predictions"),
    r"edgetpu-custom-op|NeuronOp|NGraphEncapsulate": (
        "a compiler for an accelerator",
        "use the model as it was before it was compiled",
    ),
    r"PyFunc(Stateless)?|EagerPyFunc": (
        "Python code that is not in the file",
        "feed what it computes",
    ),
}


def origin_of(op: str, attrs: Mapping[str, Any] | None = None) -> str:
    """Where a missing op comes from and what to do, if its name tells, or else nothing."""
    if op == "XlaCallModule" and attrs and UNTRANSLATED in attrs:
        return f"{op} holds StableHLO, which could not be translated: {attrs[UNTRANSLATED]}"
    for names, (origin, advice) in _ORIGINS.items():
        if re.fullmatch(names, op[:100]):
            return f"{op} comes from {origin}: {advice}"
    return ""
