"""Errors that a user can mend, which are shown without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class PipelineError(Exception):
    """A fault in the input or the settings. The message says where it is and what to do."""


def suggest(value: object, choices: Iterable[str]) -> str:
    """A sentence with the valid name nearest to `value`, and all valid names."""
    names = list(choices)
    nearest = get_close_matches(str(value).lower(), names, n=1, cutoff=0.3)
    guess = f"Did you mean {nearest[0]!r}? " if nearest else ""
    return f"{guess}Valid: {', '.join(names)}."
