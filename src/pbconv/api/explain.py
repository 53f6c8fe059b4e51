"""`explain`: what one of `check`'s codes means."""

from __future__ import annotations

from pbconv.base.errors import PbconvError, did_you_mean, printable
from pbconv.checks.rules import RULES


def explain(code: str) -> str:
    """The reason for a rule, an example that breaks it, and what `fix` does about it."""
    if code not in RULES:
        hint = did_you_mean(code, RULES) or f"; the codes are {', '.join(sorted(RULES))}"
        raise PbconvError(printable(f"check has no code {code!r}{hint}"))
    return RULES[code].explanation()
