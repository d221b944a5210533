"""Write `report.html`. It has no script and refers to no other file."""

import base64
from collections import defaultdict
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
import yaml

from pipeline.controls import variant_name
from pipeline.jobs.atomic import atomic_file
from pipeline.jobs.manifest import read_manifest
from pipeline.locations import RESULTS
from pipeline.plan.artifact import Artifact
from pipeline.plan.plan import Plan
from pipeline.read.rejections import recorded
from pipeline.report import figures
from pipeline.report.evidence import Evidence, Picture
from pipeline.report.published import published
from pipeline.settings.load import load_settings
from pipeline.tables.effects import METHOD, uncovered
from pipeline.tables.gather import Table
from pipeline.tables.rates import choose_rates
from pipeline.tables.write import gather, shown_rows
from pipeline.tasks import stored_task
from pipeline.train.curve import CURVE

_SHOWN_REJECTIONS = 5


def write_report(file: str, config: Mapping[str, Any]) -> None:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    templates = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    templates.filters |= {"address": _address, "shown": shown_rows, "as_table": Table}
    page = templates.get_template("page.html").render(_content(Plan(load_settings(config))))
    with atomic_file(Path(file)) as partial:
        partial.write_text(page, encoding="utf-8")


def _address(svg: str) -> str:
    """As an image, an SVG can run nothing, and its ids cannot clash with another's."""
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.strip().encode()).decode()}"


def _content(plan: Plan) -> dict[str, Any]:
    # What the finished runs were built from may have been deleted since.
    manifests = {
        each: read_manifest(Path(each.folder)) for each in plan.needed() if Path(each.manifest).exists()
    }
    effects, scores = _written("effects"), _written("runs")
    evidence = [_evidence(plan, task, effects, scores) for task in plan.tasks]
    examples = {each.task.domain: each for each in reversed(evidence) if each.has_graphs()}
    grades = {
        task: {manifests[run]["data"] for run in plan.runs[task] if run in manifests} for task in plan.tasks
    }
    pretrained = {
        each.name: Path(each.folder, CURVE) for each in manifests if each.stage in ("molbert", "pretrained")
    }
    versions = defaultdict(set, {"syntax-aware-embeddings": {version("syntax-aware-embeddings")}})
    for manifest in manifests.values():
        for library, number in manifest["versions"].items():
            versions[library].add(number)
    return {
        "settings": plan.settings,
        "on_sample": [task for task, found in grades.items() if "sample" in found],
        "on_subset": [task for task, found in grades.items() if "subset" in found],
        "constant": _constant_runs(plan, manifests),
        "uncovered": uncovered(len(plan.settings.seeds)),
        "method": METHOD,
        "evidence": evidence,
        "tables": [_scores(plan, name) for name in plan.tables() if name in plan.score_tables],
        "pretraining": [
            Picture(sort, figures.curves(files))
            for sort in ("text", "molbert", "molecule")
            if (files := {name: file for name, file in pretrained.items() if name.split(".")[0] == sort})
        ],
        "examples": list(examples.values()),
        "explained": [each for each in evidence if each.task.kind == "relation" and each.has_graphs()],
        "counts": gather("data", [], {name: each.folder for name, each in plan.table("data").pieces.items()}),
        "rejected": _rejected(list(manifests)),
        "run_seconds": _run_seconds(manifests, len(plan.settings.seeds)),
        "shared_seconds": _shared_seconds(manifests),
        "devices": sorted({each["device"] for each in manifests.values() if "device" in each}),
        "all_settings": yaml.safe_dump(
            plan.settings.model_dump(mode="json", exclude_none=True), sort_keys=False, allow_unicode=True
        ),
        "versions": pd.DataFrame(
            {"library": list(versions), "version": [", ".join(sorted(each)) for each in versions.values()]}
        ),
    }


def _written(table: str) -> pd.DataFrame:
    names = dict.fromkeys(("task", "metric", "control"), str)
    return pd.read_csv(RESULTS / f"tables/{table}.csv", dtype=names, keep_default_na=False, na_values=[""])


def _evidence(plan: Plan, name: str, effects: pd.DataFrame, scores: pd.DataFrame) -> Evidence:
    chosen = set(choose_rates([run.folder for run in plan.runs[name]])[0])
    first = plan.settings.seeds[0]
    runs = [
        Path(run.folder)
        for run in plan.runs[name]
        if run.folder in chosen and run.settings.get("seed") == first
    ]
    task = stored_task(name, read_manifest(runs[0]))
    return Evidence(task, effects[effects["task"] == name], runs, scores[scores["task"] == name])


def _scores(plan: Plan, name: str) -> dict[str, Any]:
    runs, pieces = plan.table(name)
    baselines = [run for task in pieces for run in plan.references[task] if run.stage == "baselines"]
    folders = [run.folder for run in (*runs, *baselines)]
    table = gather(name, folders, {task: each.folder for task, each in pieces.items()})
    return {"name": name, "table": table, "published": published(name)}


def _constant_runs(plan: Plan, manifests: dict[Artifact, Any]) -> list[str]:
    return [
        each.name
        for each, manifest in manifests.items()
        if each.stage in ("runs", "fcm")
        and plan.settings.task(each.settings["task"]).report_split in manifest["constant_on"]
    ]


def _rejected(artifacts: list[Artifact]) -> pd.DataFrame:
    rows = [
        {
            "data": each.name.partition(".")[0] if each.stage == "shards" else each.name,
            "where": row.source,
            "reason": row.reason,
        }
        for each in artifacts
        if each.stage in ("rows", "shards")
        for row in recorded(Path(each.folder))
    ]
    return (
        pd.DataFrame(rows, columns=["data", "where", "reason"])
        .groupby("data", sort=False)
        .head(_SHOWN_REJECTIONS)
    )


def _run_seconds(manifests: dict[Artifact, Any], seeds: int) -> pd.DataFrame:
    """For one seed, with all its targets and rates."""
    seconds: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for each, manifest in manifests.items():
        if each.stage in ("runs", "fcm"):
            row = variant_name(each.settings["cell"], each.settings.get("control"))
            seconds[row][each.settings["task"]] += manifest["seconds"] / seeds
    return pd.DataFrame({"row": row, **tasks} for row, tasks in seconds.items()).map(_whole)


def _shared_seconds(manifests: dict[Artifact, Any]) -> pd.DataFrame:
    seconds: dict[str, float] = defaultdict(float)
    for each, manifest in manifests.items():
        if each.stage not in ("runs", "fcm"):
            seconds[f"{each.stage}: {each.name}" if each.stage == "pretrained" else each.stage] += manifest[
                "seconds"
            ]
    return pd.DataFrame(seconds.items(), columns=["stage", "seconds"]).map(_whole)


def _whole(value: Any) -> Any:
    return (
        value if isinstance(value, str) else "" if pd.isna(value) else f"{value:,.{0 if value >= 10 else 1}f}"
    )
