"""With several `rate_factors`, the one that each row's validation scores choose."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from pipeline.controls import variant_name
from pipeline.jobs.manifest import read_manifest


def choose_rates(runs: Sequence[str]) -> tuple[list[str], list[str]]:
    """The runs at the chosen rates, in their order, and notes on the choices. Seeds choose together."""
    tried: dict[str, dict[float, dict[str, float | None]]] = defaultdict(lambda: defaultdict(dict))
    for folder in runs:
        manifest = read_manifest(Path(folder))
        settings = manifest["settings"]
        row = [
            settings["task"],
            settings.get("target"),
            variant_name(settings["cell"], settings.get("control")),
        ]
        tried[" ".join(filter(None, row))][settings.get("rate_factor", 1.0)][folder] = manifest.get(
            "best_score"
        )
    kept: set[str] = set()
    choices = []
    for name, factors in tried.items():
        means = {
            factor: fmean(-math.inf if score is None else score for score in scores.values())
            for factor, scores in factors.items()
        }
        best = max(means, key=means.__getitem__)
        kept.update(factors[best])
        if len(factors) > 1:
            choices.append(f"{name} ×{best:g}{' (edge)' if best in (min(factors), max(factors)) else ''}")
    note = f"Rates chosen on validation (past an edge there may be better): {', '.join(choices)}."
    return [folder for folder in runs if folder in kept], [note] if choices else []
