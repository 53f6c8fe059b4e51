"""The one type of pass, and the object that takes a function through a list of them."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from pbconv.graph import Function
from pbconv.infer.forward import Inference, Inferred
from pbconv.kernel.facts import Fact
from pbconv.rewrite.editor import Editor, Rule
from pbconv.schema.functions import Functions

DUMP_VARIABLE = "PBCONV_DUMP"


class Pass(NamedTuple):
    """One step of a pipeline. It takes a sorted, normalized function, and leaves one."""

    name: str
    run: Callable[[Rewriter], None]


def graph_pass(run: Callable[[Rewriter], None]) -> Pass:
    """A decorator for a pass that needs the whole function at once."""
    return Pass(run.__name__, run)


def sweep(name: str, *rules: Rule) -> Pass:
    """A pass that visits each node once, in order, and tries `rules` on it."""
    return Pass(name, lambda rewriter: rewriter.sweep(rules))


class Rewriter:
    """A normalized function on its way through the passes, with what is inferred about it."""

    def __init__(
        self,
        function: Function,
        functions: Functions | None = None,
        args: Sequence[Fact] = (),
        *,
        keep: Collection[str] = (),
        skip: Collection[str] = (),
        compact: bool = False,
    ) -> None:
        """The nodes named in `keep` stay. The passes and rules named in `skip` do not run.

        With `compact`, no rewrite is made that would make the graph's file much larger.
        """
        self.function = function
        self.functions = functions or Functions(function.body.functions)
        self.args = args
        self.keep = keep
        self.skip = skip
        self.applied: Counter[str] = Counter()
        self._compact = compact
        self._inference = Inference(self.functions)
        self._inferred: Inferred | None = None

    @property
    def inferred(self) -> Inferred:
        if self._inferred is None:
            given = dict(zip(self.function.args, self.args))
            self._inferred = self._inference.graph(self.function.body, given)
        return self._inferred

    def run(self, *passes: Pass) -> None:
        for step in passes:
            if step.name not in self.skip:
                step.run(self)
                if folder := os.environ.get(DUMP_VARIABLE):
                    from pbconv.rewrite.dumps import dump

                    dump(self.function, step.name, folder)

    def replace(self, function: Function, functions: Functions | None = None) -> None:
        """Go on with `function`, which is inferred anew. `functions` may bring its new library.

        A pass that keeps `inferred` up to date, and adds no function, assigns `self.function`.
        """
        if function is self.function:
            return
        if function.body.functions is not self.function.body.functions:
            self.functions = functions or Functions(function.body.functions)
            self._inference = Inference(self.functions)
        self.function, self._inferred = function, None

    def sweep(self, rules: Sequence[Rule]) -> None:
        editor = Editor(
            self.function,
            self._inference,
            self.inferred,
            [rule for rule in rules if rule.name not in self.skip],
            keep=self.keep,
            drop_identities="drop_identities" not in self.skip,
            compact=self._compact,
        )
        self.function = editor.run()
        self.applied += editor.applied
