"""Every problem that can be found in a model without running it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pbconv.base.errors import Diagnostic
from pbconv.base.limits import Limits, applied
from pbconv.checks.files import checkpoint_problems
from pbconv.checks.fixing import with_fixes
from pbconv.checks.releases import release_problems
from pbconv.checks.rules import problems_of
from pbconv.checks.subject import Subject
from pbconv.formats.text.positions import locate
from pbconv.loading.opening import Opened, open_every_graph, open_model
from pbconv.schema.releases import Release


def check(
    source: Any,
    *,
    signature: str | None = None,
    tags: Sequence[str] | None = None,
    checkpoint: Any = None,
    for_tensorflow: str | None = None,
    limits: Limits | None = None,
) -> list[Diagnostic]:
    """List a model's errors and warnings. It takes what `load` takes, and runs nothing.

    Without `signature` or `tags`, it checks all the graphs of a SavedModel or an MLIR file.
    `for_tensorflow`, a version such as "1.15", adds what that TensorFlow lacks.
    Only a file that cannot be read at all raises a `PbconvError`.
    """
    release = Release.named(for_tensorflow)
    with applied(limits):
        graphs = chosen_graphs(source, signature, tags, checkpoint)
        found = []
        for opened in graphs:
            is_one_of_many = len(graphs) > 1 and opened.meta_graph
            which = f"in the graph tagged {','.join(opened.tags)}: " if is_one_of_many else ""
            subject = Subject(opened)
            problems = with_fixes(problems_of(subject), subject)
            problems += dict.fromkeys(release_problems(subject, release) if release else ())
            located = locate(opened.document, problems, subject.outline)
            found += [replace(problem, message=which + problem.message) for problem in located]
        faults = {fault: None for opened in graphs for fault in checkpoint_problems(opened)}
        shared = locate(graphs[0].document, faults)
        reported = set(shared)
        found = shared + [problem for problem in found if problem not in reported]
    return sorted(found, key=lambda problem: (problem.line or 0, problem.column or 0))


def chosen_graphs(
    source: Any, signature: str | None, tags: Sequence[str] | None, checkpoint: Any = None
) -> list[Opened]:
    if signature is None and tags is None:
        return open_every_graph(source, checkpoint)
    return [open_model(source, signature=signature, tags=tags, checkpoint=checkpoint)]
