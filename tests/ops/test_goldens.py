import pytest
import recordings

from pbconv.kernel import registry
from pbconv.kernel.parameters import parameters_of
from pbconv.schema import opdefs
from pbconv.schema.window import WINDOW_ATTRS

BY_FAMILY = {family: recordings.load(family) for family in recordings.families()}
# TensorFlow cannot run these unless they are fed, and then they do not run.
NEVER_RUN = {"PlaceholderV2"}
# These need a model's files, so tests/loading/ runs them.
NEED_FILES = {"RestoreV2", "InitializeTableFromTextFile", "InitializeTableFromTextFileV2"}


@pytest.mark.parametrize(
    "recording",
    [
        pytest.param(recording, id=f"{family}/{recording.name}")
        for family, recorded in BY_FAMILY.items()
        for recording in recorded
    ],
)
def test_agrees_with_tensorflow(recording):
    recordings.verify(recording)


def test_every_op_has_a_recorded_result():
    recorded = {
        op
        for family in BY_FAMILY.values()
        for recording in family
        if recording.results is not None
        for op in recording.ops()
    }
    registered = (registry.all_ops().keys() | registry.CONTROL_FLOW) & set(opdefs.names())
    assert sorted(registered - recorded - NEVER_RUN - NEED_FILES) == []


def test_no_op_drops_an_attr():
    dropped = {}
    for name in registry.all_ops().keys() & set(opdefs.names()):
        op, op_def = registry.find(name), opdefs.get(name)
        used = {word.name for f in (op.kernel, op.rule) for word in parameters_of(f).keywords}
        used |= WINDOW_ATTRS if "window" in used else set()
        for arg in op_def.inputs + op_def.outputs:
            used |= {arg.type_attr, arg.number_attr, arg.type_list_attr}
        if unused := op_def.attrs.keys() - used - set(op.ignores):
            dropped[name] = unused
    assert dropped == {}
