"""The fingerprint that each artifact would get if it were built from the raw files as they are now."""

from functools import cache
from pathlib import Path

from pipeline.jobs.atomic import atomic_file
from pipeline.jobs.content import counted_documentation
from pipeline.jobs.fingerprint import digest, file_digest, fingerprint
from pipeline.jobs.manifest import finished_manifest
from pipeline.plan.artifact import Artifact

_DIGESTS = Path(".snakemake/digests")
_LARGE_BYTES = 16 << 20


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


class Fingerprints:
    def __init__(self) -> None:
        self._known: dict[str, str | None] = {}
        self._file_digest = cache(_remembered_digest)

    def fingerprint(self, artifact: Artifact) -> str | None:
        """None while a file upstream is still to be downloaded."""
        if artifact.folder not in self._known:
            files = [file for files in artifact.files().values() for file in files]
            upstream = [self.fingerprint(each) for each in artifact.needs()]
            found = None
            if None not in upstream and all(file.exists() for file in files):
                found = self._with_documentation(artifact, files) or fingerprint(
                    map(self._file_digest, files), filter(None, upstream)
                )
            self._known[artifact.folder] = found
        return self._known[artifact.folder]

    def _with_documentation(self, artifact: Artifact, files: list[Path]) -> str | None:
        manifest = finished_manifest(Path(artifact.folder)) if "folder" in artifact.files() else None
        if manifest and counted_documentation(manifest, files, self._file_digest):
            return str(manifest["fingerprint"])
        return None
