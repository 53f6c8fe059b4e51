"""All the rules, and what they find in one graph."""

from __future__ import annotations

from collections.abc import Iterable

from pbconv.base.errors import Diagnostic
from pbconv.checks import attrs, edges, files, hazards, ops, releases, shapes, unrestored
from pbconv.checks.rule import Rule
from pbconv.checks.subject import Subject

RULES: dict[str, Rule] = {
    rule.code: rule
    for module in (files, ops, edges, attrs, shapes, unrestored, hazards, releases)
    for rule in module.RULES
}


def problems_of(subject: Subject, rules: Iterable[Rule] = RULES.values()) -> list[Diagnostic]:
    """In the order of the nodes, and then of the functions."""
    problems = list(subject.graph_problems())
    for rule in rules:
        problems += rule.find(subject) if rule.find else ()
    if source := subject.opened.document.mlir:
        from pbconv.checks.declared_types import with_declared_problems

        problems = with_declared_problems(problems, subject.graph, source)
    order = {name: index for index, name in enumerate(subject.graph.nodes)} if problems else {}
    return sorted(
        problems,
        key=lambda found: (
            found.function or "",
            0 if found.function else order.get(found.node or "", -1),
        ),
    )
