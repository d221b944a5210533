"""Build one artifact: call its stage's function and record what was done."""

import importlib
import platform
import shutil
import sys
import time
import uuid
from datetime import UTC, datetime
from pathlib import Path

from pipeline.jobs.atomic import atomic_folder
from pipeline.jobs.fingerprint import file_digest, fingerprint
from pipeline.jobs.job import Job
from pipeline.jobs.manifest import MANIFEST, SPARE_MANIFEST, read_manifest, weakest, write_json
from pipeline.jobs.process import pause_collector
from pipeline.jobs.stages import STAGES, code_digest

_LIBRARIES = (
    "accelerate",
    "h5py",
    "numpy",
    "pyarrow",
    "rdkit",
    "spacy",
    "tokenizers",
    "torch",
    "transformers",
)


def build(job: Job) -> None:
    stage = STAGES[job.stage]
    module, name = stage.function.split(":")
    with pause_collector():
        function = getattr(importlib.import_module(f"pipeline.{module}"), name)
    upstream = {
        folder: read_manifest(Path(folder)) for folders in job.upstream.values() for folder in folders
    }
    raw = [file_digest(Path(file)) for files in job.files.values() for file in files]
    with atomic_folder(Path(job.folder)) as out:
        start = time.perf_counter()
        details = function(job, out)
        loaded = {name: str(sys.modules[name].__version__) for name in _LIBRARIES if sys.modules.get(name)}
        manifest = {
            "stage": job.stage,
            "stage_version": stage.version,
            "code": code_digest(job.stage),
            "fingerprint": fingerprint(raw, (other["fingerprint"] for other in upstream.values())),
            "build": uuid.uuid4().hex,
            "finished": datetime.now(UTC).isoformat(timespec="seconds"),
            "seconds": round(time.perf_counter() - start, 2),
            "settings": job.settings,
            "inputs": {**job.upstream, **job.files},
            "versions": {"python": platform.python_version(), **loaded},
            **details,
            "data": weakest([details.get("data"), *(other["data"] for other in upstream.values())]),
        }
        write_json(out / MANIFEST, manifest)
        shutil.copy2(out / MANIFEST, out / SPARE_MANIFEST)
