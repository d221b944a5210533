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
from pipeline.jobs.locks import Lock, artifact_lock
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


def build(job: Job) -> None:
    folder, code = Path(job.folder), code_digest(job.stage)
    upstream = [read_manifest(Path(each)) for folders in job.upstream.values() for each in folders]
    raw = [file_digest(Path(file)) for files in job.files.values() for file in files]
    origin = {"code": code, "fingerprint": fingerprint(raw, (other["fingerprint"] for other in upstream))}
    lock = artifact_lock(folder)
    try:
        if lock.acquire() or not _built_meanwhile(folder, lock, origin):
            _write(job, origin, [other["data"] for other in upstream])
        remove_whole(checkpoint_folder(folder))
    finally:
        lock.release()


def _built_meanwhile(folder: Path, lock: Lock, origin: dict[str, str]) -> bool:
    """Waits for a job that has outlived its run. If that builds the same thing, its result is taken."""
    log.log(PROGRESS, "waiting for a job of an earlier run, which is still building this")
    spare = folder / SPARE_MANIFEST
    before = spare.read_bytes() if spare.exists() else None
    lock.acquire(wait=True)
    if not spare.exists() or spare.read_bytes() == before or not origin.items() <= read_json(spare).items():
        return False
    restore_manifest(folder)
    os.utime(folder / MANIFEST)
    return True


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
