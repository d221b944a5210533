"""The plan as Snakemake's rules ask for it: functions from wildcards to inputs and parameters."""

import logging
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pipeline.errors import PipelineError
from pipeline.jobs.manifest import MANIFEST, read_manifest
from pipeline.jobs.process import usable_cpus
from pipeline.jobs.stages import code_digest
from pipeline.locations import RESULTS
from pipeline.plan.artifact import Artifact, digest
from pipeline.plan.plan import Plan
from pipeline.settings.load import load_settings
from pipeline.tasks import SCORE_TABLES

TABLE_NAMES = (*SCORE_TABLES, "runs", "data")
# Snakemake remembers in .snakemake/ which runs a table was made from. If that folder is lost, as when results
# are copied, this file is new, and the tables are written again rather than trusted.
_MEMORY = Path(".snakemake/tables.stamp")

_log = logging.getLogger("snakemake.logging")


@contextmanager
def _stop_on_error() -> Iterator[None]:
    """Snakemake would bury the message in a traceback. No job has started, so nothing needs cleaning up."""
    try:
        yield
    except PipelineError as error:
        print(f"error: {error}", file=sys.stderr, flush=True)
        os._exit(1)


class Rules:
    def __init__(self, config: Mapping[str, Any]) -> None:
        with _stop_on_error():
            self.plan = Plan(load_settings(config))
        self.settings = self.plan.settings
        self.cpus = usable_cpus()
        self._checked: set[str] = set()
        self._outdated_stages: set[str] = set()

    def stage(self, stage: str, rule: str) -> "StageRule":
        return StageRule(self, stage, rule)

    def tables(self, wildcards: Any) -> list[str]:
        return [f"{RESULTS}/tables/{name}.csv" for name in self.plan.tables()]

    def table(self, wildcards: Any) -> dict[str, Any]:
        with _stop_on_error():
            runs, pieces = self.plan.table(wildcards.table)
        return {
            "runs": [run.folder for run in runs],
            "pieces": {name: each.folder for name, each in pieces.items()},
        }

    def table_inputs(self, wildcards: Any) -> list[str]:
        if not _MEMORY.exists():
            _MEMORY.parent.mkdir(exist_ok=True)
            _MEMORY.write_text(os.urandom(8).hex())
        table = self.table(wildcards)
        return [
            str(_MEMORY),
            *(f"{folder}/{MANIFEST}" for folder in [*table["runs"], *table["pieces"].values()]),
        ]

    def fetched(self, wildcards: Any) -> list[str]:
        """Every raw file and model that the settings need."""
        artifacts = self.plan.artifacts.values()
        models = [each.manifest for each in artifacts if each.stage in ("parsers", "encoders")]
        return models + [str(file) for each in artifacts for file in self.raw_files(each)]

    def text_sources(self, *names: str) -> Callable[[Any], dict[str, Any]]:
        """The encoder, the parser, and the raw files of these tasks or corpora."""

        def inputs(wildcards: Any) -> dict[str, Any]:
            text = self.plan.text
            files = [str(file) for name in names for file in self.raw_files(text.rows(name))]
            return {"encoder": text.encoder().manifest, "parser": text.parser().manifest, "files": files}

        return inputs

    def download_of(self, wildcards: Any) -> dict[str, Any]:
        return asdict(self.plan.folder.downloads[f"{self.plan.folder.path}/{wildcards.file}"])

    def missing_downloads(self) -> list[str]:
        """Only these can be a download's output, so that no rule can ever replace a user's own file."""
        folder = self.plan.folder
        if folder.receives_downloads:
            for artifact in self.plan.artifacts.values():
                self.raw_files(artifact)
        return [source.saved_as for source in folder.downloads.values()]

    def raw_files(self, artifact: Artifact) -> list[Path]:
        with _stop_on_error():
            return [file for files in artifact.files().values() for file in files]

    def note_other_code(self, artifact: Artifact, rule: str) -> None:
        """Snakemake does not see edits to imported modules, and changed code must never delete a result."""
        if artifact.stage in self._outdated_stages or artifact.folder in self._checked:
            return
        self._checked.add(artifact.folder)
        if os.path.exists(artifact.manifest):
            with _stop_on_error():
                built_by = read_manifest(Path(artifact.folder)).get("code")
            if built_by != code_digest(artifact.stage):
                self._outdated_stages.add(artifact.stage)
                _log.warning(
                    f"warning: reusing results that other code built, such as {artifact.folder}. "
                    f"To rebuild them, add to this command: --forcerun {rule}"
                )


class StageRule:
    """The parts of the rule that builds one stage's artifacts."""

    def __init__(self, rules: Rules, stage: str, rule: str) -> None:
        self._rules, self._stage, self._rule = rules, stage, rule
        self.output = f"{RESULTS}/{stage}/{{artifact}}/{MANIFEST}"
        self.log = f"{RESULTS}/logs/{stage}/{{artifact}}.log"

    def _artifact(self, wildcards: Any) -> Artifact:
        folder = f"{RESULTS}/{self._stage}/{wildcards.artifact}"
        with _stop_on_error():
            if folder not in self._rules.plan.artifacts:
                raise PipelineError(f"these settings do not call for {folder}. Ask for a table instead.")
        return self._rules.plan.artifacts[folder]

    def input(self, wildcards: Any) -> list[str]:
        artifact = self._artifact(wildcards)
        self._rules.note_other_code(artifact, self._rule)
        return [each.manifest for each in artifact.needs()] + [
            str(file) for file in self._rules.raw_files(artifact)
        ]

    @property
    def params(self) -> dict[str, Callable[..., Any]]:
        return {"job": self._job, "raw_files": self._fingerprint}

    def _job(self, wildcards: Any, input: Any) -> dict[str, Any]:
        # Snakemake leaves a parameter that takes `input` out of its rerun trigger. That is wanted here:
        # settings already choose the folder, and another device must not rebuild it.
        return asdict(self._artifact(wildcards).job())

    def _fingerprint(self, wildcards: Any) -> str:
        files = self._rules.raw_files(self._artifact(wildcards))
        with _stop_on_error():
            return digest([self._rules.plan.folder.fingerprint(file) for file in files])
