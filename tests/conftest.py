"""Wherever rewrites are tested, every sweep must leave a sound graph sound."""

import pytest

from pbconv.kernel import registry
from pbconv.rewrite.editor import FUSED, Editor
from pbconv.schema import opdefs
from pbconv.schema.functions import normalize_function

REWRITING = {"passes", "tuned", "api", "runtime"}
MOST_NODES = 500


def faults(function):
    """What the normalizer finds, and each node that is out of order or has wrong types."""
    nodes = function.body.nodes
    checked = normalize_function(function)
    found = [p.message for p in checked.problems if p.severity == "error" and p.op != FUSED]
    seen = set()
    for name, node in nodes.items():
        if not node.op.endswith("Merge") and not seen.issuperset(node.sources()):
            found.append(f"{name} comes before its inputs")
        if node.op != FUSED and node.dtypes != checked.function.body.nodes[name].dtypes:
            found.append(f"{name} has wrong types")
        seen.add(name)
    return found


@pytest.fixture(autouse=True)
def _validated_sweeps(request, monkeypatch):
    if REWRITING.isdisjoint(request.path.relative_to(request.config.rootpath).parts):
        return
    run = Editor.run

    def validated(editor):
        before, after = editor._function, run(editor)
        if len(before.body.nodes) <= MOST_NODES and (found := faults(after)):
            assert faults(before), found
        return after

    monkeypatch.setattr(Editor, "run", validated)


@pytest.fixture
def forget_kernels():
    yield
    while registry.USER_OPS:
        name, replaced = registry.USER_OPS.popitem()
        opdefs._parsed.pop(name, None)
        if replaced:
            registry._ops[name] = replaced
        else:
            registry._ops.pop(name, None)
