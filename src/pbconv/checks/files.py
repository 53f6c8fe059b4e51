"""Rules about a model's files, its versions and its signatures."""

from __future__ import annotations

from collections.abc import Iterator

from pbconv.base.errors import Diagnostic, LimitError, PbconvError, UnsupportedError
from pbconv.base.phrases import abridged
from pbconv.checks.rule import Rule
from pbconv.checks.subject import Subject
from pbconv.graph import Ref
from pbconv.graph.attrs import to_bytes
from pbconv.loading.opening import Opened

_TENSORFLOW, _GRAPH_VERSION = "2.21", 2474


def _find_bad_versions(subject: Subject) -> Iterator[Diagnostic]:
    versions = subject.opened.graph_def.versions
    ours = f"TensorFlow {_TENSORFLOW} reads graph version {_GRAPH_VERSION}"
    if versions.min_consumer > _GRAPH_VERSION:
        message = f"min_consumer asks for version {versions.min_consumer} or later, and {ours}"
        yield Diagnostic("version", message)
    if _GRAPH_VERSION in versions.bad_consumers:
        yield Diagnostic("version", f"{ours}, which bad_consumers rules out")
    elif versions.bad_consumers:
        listed = abridged(list(map(str, versions.bad_consumers)), 5)
        message = f"a TensorFlow that reads graph version {listed} refuses it (bad_consumers)"
        yield Diagnostic("version", message, severity="warning")
    if versions.producer < 0:
        yield Diagnostic("version", f"the producer version is negative: {versions.producer}")


def _find_bad_signatures(subject: Subject) -> Iterator[Diagnostic]:
    opened = subject.opened
    for signature in opened.signatures.values():
        for key, tensor in (*signature.inputs.items(), *signature.outputs.items()):
            if Ref.parse(tensor).node not in opened.graph.nodes:
                message = (
                    f"{key} of signature {signature.key} is {tensor!r}, which is not in the graph"
                )
                yield Diagnostic("signature", message)


def checkpoint_problems(opened: Opened) -> Iterator[Diagnostic]:
    """Apart from the rules' own `find`, because a SavedModel's graphs share one checkpoint."""
    if opened.missing_checkpoint:
        yield Diagnostic("missing-checkpoint", opened.missing_checkpoint, severity="warning")
    try:
        bundle, variables = opened.bundle, opened.variables()
    except PbconvError as error:
        yield Diagnostic("bad-checkpoint", str(error))
        return
    faults: dict[Diagnostic, None] = {}
    for key, dtype, _ in variables:
        try:
            if bundle and dtype.kind != "handle":
                bundle.read(to_bytes(key), dtype)
        except (UnsupportedError, LimitError):
            continue
        except PbconvError as error:
            faults[Diagnostic("bad-checkpoint", str(error))] = None
    yield from faults


RULES = [
    Rule(
        "unreadable",
        "error",
        "The file is missing, damaged or not a graph.",
        """The message says what the file seems to be. Nothing else in it can be checked, so the
        library raises a PbconvError, unless the fault is in one of several MLIR modules.""",
        "A Git LFS pointer that was checked out in place of model.pb.",
    ),
    Rule(
        "syntax",
        "error",
        "The text does not parse.",
        """Reading stops at the first such fault, and the library raises a PbconvError. Field
        names and the values of enums are case-sensitive, and comments start with #.""",
        'node { name: "y" op: "NoOp" attr { key: "_t" value { type: dt_float } } }',
        fixes="corrects the letter case of a value such as DT_FLOAT or true.",
    ),
    Rule(
        "declared-type",
        "error",
        "In MLIR, a type disagrees with the value's own, or with what its op gives.",
        "MLIR writes out the type of every operand and result, and each must be right.",
        '%y = "tf.Relu"(%a) : (tensor<2xf32>) -> tensor<3xf32>',
    ),
    Rule(
        "elided",
        "error",
        "In MLIR, a constant was printed without its values.",
        "Print the module again without --mlir-elide-elementsattrs-if-larger.",
        "value = dense_resource<__elided__> : tensor<1000xf32>",
    ),
    Rule(
        "version",
        "error",
        "`min_consumer` or `bad_consumers` rules out TensorFlow 2.21.",
        """A graph says which versions of the GraphDef format may read it. If it rules out only
        other versions, this is a warning.""",
        "versions { min_consumer: 9999 }",
        find=_find_bad_versions,
    ),
    Rule(
        "signature",
        "error",
        "A signature names a tensor that is not in the graph.",
        "When you rename or remove a node of a SavedModel, change its signature_def too.",
        'outputs { key: "scores" value { name: "gone:0" } }',
        find=_find_bad_signatures,
    ),
    Rule(
        "bad-checkpoint",
        "error",
        "The checkpoint is damaged, or matches none of the variables.",
        "Every variable is read, and its checksum is verified. Copy or export the model again.",
        "A variables.data-00000-of-00001 whose download was cut short.",
    ),
    Rule(
        "missing-checkpoint",
        "warning",
        "The model has a saver or variables, but its checkpoint is not there.",
        "The graph can be inspected, but not run. Name the checkpoint with --checkpoint.",
        "A saved_model.pb that was copied without its variables folder.",
    ),
]
