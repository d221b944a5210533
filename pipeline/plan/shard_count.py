"""How many parsing jobs a data set has."""

from collections.abc import Callable

from pipeline.plan.artifact import Artifact


def settled_count(wanted: int, pieces_for: Callable[[int], Artifact]) -> int:
    """`pieces_for` gives the `pieces` artifact that the data set would have with that many parsing jobs."""
    return wanted
