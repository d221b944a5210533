"""Which results no longer match the data or the code, judged from their manifests alone.

Snakemake's own triggers would miss a file that is replaced by an older one, would rebuild everything when one
is merely touched, and forget all when `.snakemake/` is left behind.
"""

import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from pipeline.jobs.atomic import atomic_file
from pipeline.jobs.fingerprint import digest, file_digest, fingerprint
from pipeline.jobs.manifest import read_manifest, restore_manifest
from pipeline.jobs.stages import code_digest
from pipeline.plan.artifact import Artifact
from pipeline.plan.table_rules import table_changed

_STAMP = Path(".snakemake/outdated.stamp")
_DIGESTS = Path(".snakemake/digests")
_LARGE_BYTES = 16 << 20


def restore_manifests(artifacts: Iterable[Artifact]) -> None:
    for artifact in artifacts:
        restore_manifest(Path(artifact.folder))


def _remembered_digest(file: Path) -> str:
    """A large file is read again only if its inode has changed, which old time stamps cannot hide."""
    status = file.stat()
    if status.st_size < _LARGE_BYTES:
        return file_digest(file)
    note = _DIGESTS / digest(
        [str(file), status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns]
    )
    if not note.exists():
        with atomic_file(note) as partial:
            partial.write_text(file_digest(file))
    return note.read_text()


class Freshness:
    def __init__(self) -> None:
        self._fingerprints: dict[str, str | None] = {}
        self._file_digest = cache(_remembered_digest)
        self._stamped = False

    def fingerprint(self, artifact: Artifact) -> str | None:
        """None while a file upstream is still to be downloaded."""
        if artifact.folder not in self._fingerprints:
            files = [file for files in artifact.files().values() for file in files]
            upstream = [self.fingerprint(each) for each in artifact.needs()]
            known = None not in upstream and all(file.exists() for file in files)
            found = fingerprint(map(self._file_digest, files), filter(None, upstream)) if known else None
            self._fingerprints[artifact.folder] = found
        return self._fingerprints[artifact.folder]

    def data_changed(self, artifact: Artifact) -> bool:
        if not os.path.exists(artifact.manifest):
            return False
        return self.fingerprint(artifact) not in (None, read_manifest(Path(artifact.folder))["fingerprint"])

    def code_changed(self, artifact: Artifact) -> bool:
        if not os.path.exists(artifact.manifest):
            return False
        return read_manifest(Path(artifact.folder))["code"] != code_digest(artifact.stage)

    def table_changed(self, csv_file: Path, inputs: list[Artifact], comparisons: object = None) -> bool:
        return table_changed(self, csv_file, inputs, comparisons)

    def stamp(self) -> str:
        """A file that is newer than every result. As an input, it makes Snakemake run a job again."""
        if not self._stamped:
            _STAMP.parent.mkdir(exist_ok=True)
            _STAMP.write_text(os.urandom(8).hex())
            self._stamped = True
        return str(_STAMP)
