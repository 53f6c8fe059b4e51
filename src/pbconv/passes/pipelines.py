"""The rewrites that turn standard ops into standard ops, and the order in which they are made."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Sequence

from pbconv.graph import Function
from pbconv.infer.forward import Inference, Inferred
from pbconv.kernel import registry
from pbconv.kernel.binding import is_pure
from pbconv.kernel.facts import Fact
from pbconv.passes.canonical import layout
from pbconv.passes.simplify import affine, cleanup, folding
from pbconv.passes.simplify.branches import drop_dead_branches
from pbconv.passes.simplify.inline import inline_calls
from pbconv.rewrite.editor import Editor, Rule
from pbconv.schema.functions import Functions

SIMPLIFYING = (
    folding.fold_constants,
    folding.drop_gradient_markers,
    folding.drop_no_ops,
    cleanup.drop_neutral_operands,
    cleanup.drop_idle_dropout,
    cleanup.merge_transposes,
    affine.fold_batch_norms,
    affine.fold_scales,
    affine.fold_shifts,
)
TO_CHANNELS_LAST = (layout.turn_channels_last, layout.postpone_transposes)
# Each round uncovers the branches within the branches that the last one chose.
_MOST_ROUNDS = 8


class Rewriter:
    """A normalized function on its way through the passes."""

    def __init__(
        self,
        function: Function,
        functions: Functions,
        args: Sequence[Fact] = (),
        *,
        keep: Collection[str] = (),
        skip: Collection[str] = (),
        compact: bool = False,
    ) -> None:
        """The nodes named in `keep` stay, and the passes named in `skip` are not made.

        With `compact`, no rewrite is made that would make the graph's file much larger.
        """
        self.function = function
        self.applied: Counter[str] = Counter()
        self._functions = functions
        self._inference = Inference(functions)
        self._inferred: Inferred | None = None
        self._args = dict(zip(function.args, args))
        self._keep = keep
        self._skip = skip
        self._compact = compact

    @property
    def inferred(self) -> Inferred:
        if self._inferred is None:
            self._inferred = self._inference.graph(self.function.body, self._args)
        return self._inferred

    def flatten(self, settle: Callable[[Function], Function] = lambda same: same) -> None:
        """Inline calls and drop dead branches. `settle` may put constants in the place of nodes."""
        for _ in range(_MOST_ROUNDS):
            if "inline_calls" not in self._skip:
                nodes = self.function.body.nodes.values()
                if (inlined := inline_calls(self.function, self._functions)) is not self.function:
                    self.function = inlined
                    self.applied["inline_calls"] += sum(
                        1 for n in nodes if self._functions.callee(n)
                    )
            self.function, self._inferred = settle(self.function), None
            if "drop_dead_branches" in self._skip:
                return
            self.function, count = drop_dead_branches(self.function, self.inferred, self._keep)
            if not count:
                return
            self.applied["drop_dead_branches"] += count
            self._inferred = None

    def is_pure(self) -> bool:
        """Whether the function does nothing but compute its results, and calls no other."""
        for node in self.function.body.nodes.values():
            if node.op != "_Arg":
                op = registry.find(node.op)
                if op is None or not is_pure(op, [self.inferred[ref] for ref in node.inputs]):
                    return False
        return True

    def sweep(self, rules: Sequence[Rule]) -> None:
        editor = Editor(
            self.function,
            self._inference,
            self.inferred,
            [rule for rule in rules if rule.name not in self._skip],
            keep=self._keep,
            drop_identities="drop_identities" not in self._skip,
            compact=self._compact,
        )
        self.function = editor.run()
        self.applied += editor.applied
