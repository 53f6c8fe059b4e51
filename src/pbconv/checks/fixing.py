"""Offering the rules' fixes as edits, and making them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from pbconv.base.errors import Diagnostic, Fix, TextEdit
from pbconv.checks.attrs import disputed_nodes, find_duplicates, without_duplicates
from pbconv.checks.rules import RULES, problems_of
from pbconv.checks.subject import Subject
from pbconv.formats.graphdef import decode_graph
from pbconv.formats.text.edits import Edit, merged
from pbconv.formats.text.faults import positions
from pbconv.formats.text.splicing import Splicer, fingerprint
from pbconv.graph.attrs import to_text
from pbconv.proto.graph_pb2 import NodeDef

_MOST_ROUNDS = 20
_FIXES = {code: rule.fix for code, rule in RULES.items() if rule.fix}
_KEEP_ONE = "keep one of them"


def with_fixes(problems: list[Diagnostic], subject: Subject) -> list[Diagnostic]:
    """Each fix is as it would be made alone, in the file as it is."""
    document = subject.opened.document
    if document.mlir or document.encoding == "json":
        return problems
    if any(problem.code == "duplicate-attr" for problem in problems):
        subject.disputed = disputed_nodes(subject)
    outline = subject.outline
    splicer = outline and Splicer(outline.tree)
    offers: dict[int, tuple[str, list[Edit]]] = {}
    tried: Counter[tuple[str | None, str | None]] = Counter()
    for index, problem in enumerate(problems):
        tried[problem.function, problem.node] += 1
        if tried[problem.function, problem.node] > _MOST_ROUNDS:  # Each offer reads the whole node.
            continue
        if problem.code == "duplicate-attr":
            if edits := _duplicate_edits([problem], subject)[1]:
                offers[index] = _KEEP_ONE, merged(edits)
        elif (fix := _FIXES.get(problem.code)) and (stored := subject.stored(problem)):
            (repaired := NodeDef()).CopyFrom(stored)
            if (message := fix(problem, repaired, subject)) and fingerprint(
                repaired
            ) != fingerprint(stored):
                edits = []
                if outline and splicer:
                    edits = merged(
                        splicer.edits(outline.nodes(problem)[0][1], stored, repaired, b"")
                    )
                offers[index] = message, edits
    text = outline.tree.text if outline else b""
    fixes = as_fixes(text, list(offers.values()))
    fixed = {index: replace(problems[index], fix=fix) for index, fix in zip(offers, fixes)}
    return [fixed.get(index, problem) for index, problem in enumerate(problems)]


def as_fixes(text: bytes, offers: list[tuple[str, list[Edit]]]) -> list[Fix]:
    places = positions(text, {at for _, edits in offers for edit in edits for at in edit[:2]})

    def ranged(edit: Edit) -> TextEdit:
        start, end = places[edit.start], places[edit.end]
        return TextEdit(
            start["line"], start["column"], end["line"], end["column"], to_text(edit.text)
        )

    return [Fix(message, tuple(map(ranged, edits))) for message, edits in offers]


def _duplicate_edits(problems: list[Diagnostic], subject: Subject) -> tuple[list[str], list[Edit]]:
    """For some problems of one node."""
    if not subject.outline or len(nodes := subject.outline.nodes(problems[0])) != 1:
        return [], []
    return without_duplicates(subject.outline, nodes[0][1], [p.attr or "" for p in problems])


def fix_text(subject: Subject) -> tuple[list[Diagnostic], list[Edit]]:
    """An attr that is given twice leaves no trace in the message, so its fix is an edit alone."""
    fixed, edits = [], []
    for _, group in groupby(find_duplicates(subject), lambda found: (found.function, found.node)):
        problems = {problem.attr: problem for problem in group}
        names, found = _duplicate_edits(list(problems.values()), subject)
        fixed += [replace(problems[name], fix=Fix(_KEEP_ONE)) for name in names]
        edits += found
    return fixed, edits


def fix_graph(written: Subject) -> Iterator[Diagnostic]:
    """Change the graph's message, and give each problem that was fixed.

    One fix can bring the next problem to light, as that of an op's name does those of its attrs.
    """
    rules = [rule for rule in RULES.values() if rule.fix]
    opened, disputed = written.opened, disputed_nodes(written)
    for _ in range(_MOST_ROUNDS):
        subject = Subject(
            replace(opened, graph=decode_graph(opened.graph_def)), is_as_written=False
        )
        subject.disputed = disputed
        fixed: dict[tuple[str | None, str | None], Diagnostic] = {}
        for problem in problems_of(subject, rules):
            place, fix = (problem.function, problem.node), _FIXES.get(problem.code)
            # What is known of a node is out of date after its first fix.
            if fix and place not in fixed and (stored := subject.stored(problem)):
                before = fingerprint(stored)
                if (message := fix(problem, stored, subject)) and fingerprint(stored) != before:
                    fixed[place] = replace(problem, fix=Fix(message))
        if not fixed:
            return
        yield from fixed.values()
