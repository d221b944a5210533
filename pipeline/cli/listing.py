"""`sae ls`."""

import json
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import Any

from rich.filesize import decimal

from pipeline.cli.terminal import bytes_in, flatten, print_table
from pipeline.errors import PipelineError
from pipeline.jobs.manifest import MANIFEST, input_folders, read_manifest
from pipeline.jobs.stages import STAGES


def list_artifacts(results: Path) -> list[dict[str, Any]]:
    """`settings` has those, its own or upstream, in which an artifact differs from others of its name."""

    @cache
    def settings(folder: Path) -> dict[str, Any]:
        """An upstream setting is named after its stage and its artifact."""
        try:
            manifest = read_manifest(folder)
        except PipelineError:
            return {}
        name = f"{folder.parent.name}/{_name(folder)}:"
        found = {name + key: value for key, value in flatten(manifest["settings"])}
        for role in manifest["inputs"]:
            for upstream in input_folders(folder, role)[:1]:
                found = settings(upstream) | found
        return found

    groups = defaultdict(list)
    for stage in STAGES:
        for manifest in sorted((results / stage).glob(f"[!.]*/{MANIFEST}")):
            groups[stage, _name(manifest.parent)].append(manifest.parent)
    listed = []
    for (stage, name), folders in groups.items():
        for folder in folders:
            differing = {
                key.removeprefix(f"{stage}/{name}:"): value
                for key, value in settings(folder).items()
                if any(settings(other).get(key) != value for other in folders if settings(other))
            }
            entry = {"kind": stage, "name": name, "path": str(folder), "size": bytes_in(folder)}
            listed.append(entry | {"settings": differing, "damaged": not settings(folder)})
    return listed


def _name(folder: Path) -> str:
    return folder.name.rpartition("-")[0]


def show_artifacts(results: Path, as_json: bool) -> None:
    listed = list_artifacts(results)
    if as_json:
        print(json.dumps(listed, indent=2))
    elif not listed:
        print(f"{results.absolute()} holds no artifacts.")
    else:
        rows = [
            [each["kind"], each["name"], decimal(each["size"]), each["path"], _differences(each)]
            for each in listed
        ]
        print_table([["KIND", "NAME", "SIZE", "PATH", "DIFFERS IN"], *rows])


def _differences(entry: dict[str, Any], shown: int = 4) -> str:
    pairs = [f"{key}={value}" for key, value in reversed(entry["settings"].items())]
    more = [f"and {len(pairs) - shown} more"] if len(pairs) > shown else []
    return "(damaged manifest)" if entry["damaged"] else " ".join(pairs[:shown] + more)
