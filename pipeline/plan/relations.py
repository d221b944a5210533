"""FCM's runs for a relation task: on static word vectors, and on the text side's encoder."""

from functools import partial
from pathlib import Path
from typing import Any

from pipeline.cells import Cell
from pipeline.fcm.templates import template_names
from pipeline.plan.artifact import Artifact, Upstream
from pipeline.plan.files import model_files, model_location
from pipeline.plan.text import TextPlan


class RelationPlan:
    def __init__(self, text: TextPlan) -> None:
        self._text, self._own, self._seeds = text, text.settings.relations, text.settings.seeds

    def runs(self, task: str) -> list[Artifact]:
        static = [run for variant in self._own.variants for run in self._static(task, variant)]
        return static + [run for cell in self._own.cells for run in self._contextual(task, cell)]

    def _provided(self, stage: str, name: str | None, label: str) -> Artifact:
        name = name and model_location(name)
        return Artifact(stage, label, {"name": name}, files=partial(model_files, name) if name else dict)

    def _sentences(self, task: str, features: str) -> tuple[dict[str, Any], Upstream]:
        shards = self._text.inputs(task)["shards"]
        upstream = {"rows": shards[0].upstream["rows"], "shards": shards}
        if features == "dep+wordnet":
            upstream["wordnet"] = [self._provided("wordnet", self._own.wordnet, "wordnet")]
        return {"task": task, "features": features, "templates": template_names(features)}, upstream

    def _static(self, task: str, variant: str) -> list[Artifact]:
        model, features = variant.split("/")
        own, source = self._own.static, Path(self._own.vectors).name
        settings, upstream = self._sentences(task, features)
        upstream["vectors"] = [self._provided("vectors", self._own.vectors, source)]
        settings |= {
            "model": model,
            "factor_words": own.hidden_words if model == "hidden" else ["word"],
            "hidden": own.hidden_width if model == "hidden" else None,
            **own.model_dump(include={"batch_size", "dropout"}),
        }
        search = {
            **own.model_dump(include={"folds", "epochs", "patience"}),
            "rates": own.frozen_rates if model == "log-linear" else own.rates,
            "vector_rates": [0.0] if model == "log-linear" else own.vector_rates,
        }
        name = f"{task}.{model}.{features}"
        upstream["tuning"] = [Artifact("tunings", name, settings | search, dict(upstream))]
        settings |= {"cell": variant, "vectors": source}
        return [
            Artifact("fcm", f"{name}.seed{seed}", settings | {"seed": seed}, upstream) for seed in self._seeds
        ]

    def _contextual(self, task: str, name: str) -> list[Artifact]:
        cell, own = Cell.parse(name), self._own.contextual
        settings, upstream = self._sentences(task, own.features)
        # A frozen encoder has never seen the markers, so only one that trains gets them.
        start = self._text.start_of(task, name, marked=own.markers and cell.trains_encoder)
        model = "log-linear" if cell.head_only else "log-quadratic"
        source = self._text.encoder().name
        settings |= start.settings | {
            "cell": f"{model}/{own.features}/{name}",
            "model": model,
            "vectors": source if name.startswith("none-fm") else f"{source} ({name})",
            "factor_words": ["word"],
            "dropout": own.frozen_dropout if cell.head_only else own.dropout,
            "rate_factors": own.frozen_rate_factors if cell.head_only else own.rate_factors,
        }
        return [
            Artifact(
                "fcm",
                f"{task}.{name}.seed{seed}",
                settings | {"seed": seed},
                upstream | start.upstream,
                start.caches,
                self._text.training_options(task, name),
            )
            for seed in self._seeds
        ]
