"""What text and molecules share: the path from shards to pretrained models and runs."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.cells import Cell
from pipeline.locations import portable
from pipeline.plan.artifact import Artifact, Upstream
from pipeline.plan.files import DataFolder, are_trees, own_corpus, own_file
from pipeline.settings.schema import DomainSettings, Settings, Training
from pipeline.tasks import PRETRAINING, TASKS


class Start(NamedTuple):
    settings: dict[str, Any]
    upstream: Upstream
    caches: Upstream


def schedule(training: Training, *parts: str) -> dict[str, Any]:
    """The loop's settings with the learning rates of the parts that train. A part without one is frozen."""
    shared = set(Training.model_fields) - {"encoder_lr"}
    return training.model_dump(include=shared | {f"{part}_lr" for part in parts})


def _controlled(control: str | None) -> dict[str, str]:
    return {"control": control} if control else {}


def _at_rates(settings: dict[str, Any], factor: float) -> dict[str, Any]:
    if factor == 1:
        return settings
    rates = {
        key: float(f"{value * factor:.12g}")
        for key, value in settings["schedule"].items()
        if key.endswith("_lr")
    }
    return settings | {"schedule": settings["schedule"] | rates, "rate_factor": factor}


def most_rows(settings: dict[str, Any]) -> int:
    """How many rows the read job with these settings should give."""
    if settings["data"] not in TASKS:
        return int(settings["train_rows"] + settings["valid_rows"])
    return sum(
        min(rows, settings["train_rows" if split == "train" else "eval_rows"] or rows)
        for split, rows in TASKS[settings["data"]].published.items()
    )


class DomainPlan(ABC):
    """`data` names a task or the domain's pretraining corpus."""

    name: str

    def __init__(self, settings: Settings, folder: DataFolder) -> None:
        self.settings, self.folder = settings, folder
        self.own: DomainSettings = settings.domain(self.name)
        self.options = settings.model_dump(
            include={"device", "loader_workers", "cache_gb", "compile_after", "checkpoint_minutes"}
        )
        self.tolerance = {"max_rejected": settings.max_rejected}
        self._inputs: dict[str, Upstream] = {}

    @property
    @abstractmethod
    def corpus(self) -> str: ...

    @abstractmethod
    def encoder(self) -> Artifact: ...

    @abstractmethod
    def shards(self, data: str) -> list[Artifact]: ...

    @abstractmethod
    def pieces(self, data: str, shards: list[Artifact]) -> Artifact: ...

    def training_options(self, workload: str, cell: str | None = None) -> dict[str, Any]:
        """`workload` is a task, or pretraining. A head that trains alone is too small to spread."""
        alone = cell is not None and Cell.parse(cell).head_only
        return self.options | {"devices": 1 if alone else self.settings.devices.get(workload, 1)}

    def custom_rows(self, name: str) -> Artifact:
        own = self.settings.custom[name]
        paths = {split: portable(Path(file)) for split, file in own.files.items()}
        spec = own.model_dump(exclude={"shards"}) | paths
        settings = {"domain": self.name, "data": name, "custom": spec, "trees": are_trees(paths.values())}

        def files() -> dict[str, list[Path]]:
            return {split: [own_file(f"custom.{name}.{split}", file)] for split, file in own.files.items()}

        return Artifact("rows", name, settings, options=self.tolerance, files=files)

    def own_corpus_rows(self, name: str, path: str, column: str, sizes: dict[str, Any]) -> Artifact:
        files = own_corpus("text.corpus" if self.name == "text" else "molecules.corpus", path)
        origin = {"corpus": portable(Path(path)), "column": column, "trees": are_trees(files)}
        settings = {"domain": self.name, "data": self.corpus, **origin, **sizes}
        return Artifact("rows", name, settings, options=self.tolerance, files=lambda: {"corpus": files})

    def scatter(
        self, data: str, rows: Artifact, settings: dict[str, Any], upstream: Upstream
    ) -> list[Artifact]:
        """The parsing jobs. Their number comes from the settings, so that the graph needs no checkpoint."""
        own = self.settings.custom.get(data)
        count = own.shards if own else math.ceil(most_rows(rows.settings) / self.own.shard_rows)
        return [
            Artifact(
                "shards",
                f"{data}.{index}",
                {**settings, "shard": index, "shards": count},
                {"rows": [rows], **upstream},
            )
            for index in range(count)
        ]

    def inputs(self, data: str) -> Upstream:
        """What a training job reads its examples from."""
        if data not in self._inputs:
            shards = self.shards(data)
            self._inputs[data] = {"shards": shards, "pieces": [self.pieces(data, shards)]}
        return self._inputs[data]

    def cache(self, data: str, encoder: Artifact) -> Upstream:
        upstream = {"encoder": [encoder], "pieces": self.inputs(data)["pieces"]}
        settings = {"precision": self.settings.precision}
        return {
            "cache": [Artifact("encoded", f"{data}.{encoder.name}", settings, upstream, options=self.options)]
        }

    def pretrained(self, mode: str, control: str | None = None) -> Artifact:
        pretrain, encoder = self.own.pretrain, self.encoder()
        settings = {
            "mode": mode,
            "seed": 0,
            "precision": self.settings.precision,
            "network": self.own.network.model_dump(),
            "schedule": schedule(pretrain, "network", "head", *(["encoder"] if mode == "all" else [])),
            **pretrain.model_dump(include={"l2", "mask_arcs", "node_width", "arc_width"}),
            **_controlled(control),
        }
        upstream = {"encoder": [encoder], **self.inputs(self.corpus)}
        caches = self.cache(self.corpus, encoder) if mode == "sae" else {}
        return Artifact(
            "pretrained",
            ".".join([self.name, mode, *_controlled(control).values()]),
            settings,
            upstream,
            caches,
            self.training_options(PRETRAINING),
        )

    def start_of(self, task: str, name: str, marked: bool = False, control: str | None = None) -> Start:
        """What a cell's runs on a task share. `marked` puts markers around a relation's entities."""
        cell = Cell.parse(name)
        encoder = self.pretrained("all", control) if cell.pretrain == "all" else self.encoder()
        settings: dict[str, Any] = {
            "task": task,
            "cell": name,
            **self._finetuning(task, cell),
            **_controlled(control),
        }
        upstream = {"encoder": [encoder], **self.inputs(task)}
        if marked:
            (plain,) = upstream["pieces"]
            upstream["pieces"] = [replace(plain, settings=plain.settings | {"markers": True})]
        if cell.has_network and cell.pretrain == "none":
            settings["network"] = self.own.network.model_dump()
        elif cell.has_network:
            upstream["network"] = [self.pretrained(cell.pretrain, control)]
        return Start(settings, upstream, {} if cell.trains_encoder else self.cache(task, encoder))

    def runs(self, task: str) -> list[Artifact]:
        """Those of the task's table. The SAE paper's text tables have no baseline."""
        has_baselines = task in self.settings.custom or self.name == "molecule"
        runs = [run for name in self.settings.cells for run in self.runs_of(task, name)]
        return runs + (self.baselines(task) if has_baselines else [])

    def runs_of(self, task: str, name: str, control: str | None = None) -> list[Artifact]:
        """One for each seed and factor on the rates, and for each target if they train apart."""
        start = self.start_of(task, name, control=control)
        runs = []
        for target, factor, seed in product(
            self.targets(task), self.settings.rate_factors, self.settings.seeds
        ):
            parts = [task, target.get("target"), name, control, f"x{factor:g}" if factor != 1 else None]
            label = ".".join([*filter(None, parts), f"seed{seed}"])
            settings = {**_at_rates(start.settings, factor), **target, "seed": seed}
            runs.append(
                Artifact(
                    "runs", label, settings, start.upstream, start.caches, self.training_options(task, name)
                )
            )
        return runs

    def baselines(self, task: str) -> list[Artifact]:
        shards, is_custom = self.inputs(task)["shards"], task in self.settings.custom
        names = ["training-majority"]
        if self.settings.task(task).kind == "regression":
            names = ["training-mean", *(["element-count"] if self.name == "molecule" else [])]
        upstream = {"shards": shards} | ({"rows": shards[0].upstream["rows"]} if is_custom else {})
        return [
            Artifact("baselines", f"{task}.{name}", {"task": task, "cell": name}, upstream) for name in names
        ]

    def targets(self, task: str) -> list[dict[str, str]]:
        return [{}]

    def _finetuning(self, task: str, cell: Cell) -> dict[str, Any]:
        finetune = self.settings.finetune(task)
        trained = {"encoder": cell.trains_encoder, "network": cell.trains_network, "head": True}
        steps = schedule(finetune, *(part for part, trains in trained.items() if trains))
        if cell.head_only:
            # On cached embeddings there is no padding for batching by length to save.
            steps |= {
                "epochs": finetune.head_only_epochs,
                "head_lr": finetune.head_only_lr,
                "batching": "random",
            }
        return {
            "schedule": steps,
            "selection_rows": finetune.selection_rows,
            "precision": self.settings.precision,
        }
