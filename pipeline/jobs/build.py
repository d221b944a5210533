"""Build one artifact: call its stage's function and record what was done."""

import os
import shutil
import uuid
from datetime import UTC, datetime
from pathlib import Path

from pipeline.jobs.atomic import atomic_folder, remove_whole
from pipeline.jobs.compute import compute
from pipeline.jobs.fingerprint import file_digest, fingerprint
from pipeline.jobs.job import Job
from pipeline.jobs.locks import artifact_lock
from pipeline.jobs.manifest import (
    MANIFEST,
    SPARE_MANIFEST,
    read_json,
    read_manifest,
    restore_manifest,
    weakest,
    write_json,
)
from pipeline.jobs.process import PROGRESS, log
from pipeline.jobs.stages import STAGES, code_digest
from pipeline.locations import checkpoint_folder


def build(job: Job, wanted_since: float | None = None) -> None:
    """A job can outlive its run. If one has built the same thing after `wanted_since`, that is taken."""
    folder, code = Path(job.folder), code_digest(job.stage)
    upstream = [read_manifest(Path(each)) for folders in job.upstream.values() for each in folders]
    raw = [file_digest(Path(file)) for files in job.files.values() for file in files]
    origin = {"code": code, "fingerprint": fingerprint(raw, (other["fingerprint"] for other in upstream))}
    if (lock := artifact_lock(folder)).is_taken():
        log.log(PROGRESS, "waiting for a job of an earlier run, which is still building this")
    with lock:
        if wanted_since is not None and _built_since(job, wanted_since, origin):
            restore_manifest(folder)
            os.utime(folder / MANIFEST)
        else:
            _write(job, origin, [other["data"] for other in upstream])
        remove_whole(checkpoint_folder(folder))


def _built_since(job: Job, moment: float, origin: dict[str, str]) -> bool:
    """Also since its inputs were. The spare manifests tell, because Snakemake touches the others."""
    own = Path(job.folder, SPARE_MANIFEST)
    inputs = [folder / SPARE_MANIFEST for role in job.upstream for folder in job.inputs(role)]
    latest = max([moment, *(each.stat().st_mtime for each in inputs if each.exists())])
    return own.exists() and own.stat().st_mtime > latest and origin.items() <= read_json(own).items()


def _write(job: Job, origin: dict[str, str], upstream_data: list[str | None]) -> None:
    with atomic_folder(Path(job.folder)) as out:
        details = compute(job, out)
        manifest = {
            "stage": job.stage,
            "stage_version": STAGES[job.stage].version,
            **origin,
            "build": uuid.uuid4().hex,
            "finished": datetime.now(UTC).isoformat(timespec="seconds"),
            "settings": job.settings,
            "inputs": {**job.upstream, **job.files},
            **details,
            "data": weakest([details.get("data"), *upstream_data]),
        }
        write_json(out / MANIFEST, manifest)
        shutil.copy2(out / MANIFEST, out / SPARE_MANIFEST)
