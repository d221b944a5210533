"""Find a run's raw files, and notice when they change."""

import hashlib
from pathlib import Path

from pipeline.errors import PipelineError
from pipeline.fetch.sources import Source, sources
from pipeline.locations import RAW_DATA, SAMPLE_DATA, portable
from pipeline.settings.schema import Settings

# A larger file is known by its size and this many bytes from each end, besides its time stamp.
_DIGESTED_BYTES = 8 << 20


class DataFolder:
    def __init__(self, settings: Settings) -> None:
        default = SAMPLE_DATA if settings.preset == "quick" else RAW_DATA
        self.path = Path(portable(Path(settings.data_dir) if settings.data_dir else default))
        self.is_sample = self.path.resolve() == SAMPLE_DATA.resolve()
        self.receives_downloads = self.path.resolve() == RAW_DATA.resolve()
        if not self.receives_downloads and not self.path.is_dir():
            raise PipelineError(
                f"setting data_dir cannot be {settings.data_dir!r}: {self.path.absolute()} is no folder."
            )
        # What stands for the folder in a hash.
        self.identity = "<sample>" if self.is_sample else str(self.path)
        # The missing files that targets have asked for, and the places that downloads go to.
        self.downloads: dict[str, Source] = {}
        self._managed: set[Path] = set()
        self._found: dict[Source, list[Path]] = {}

    def files(self, data: str) -> dict[str, list[Path]]:
        return self.locate_all(sources(data))

    def locate_all(self, wanted: dict[str, Source]) -> dict[str, list[Path]]:
        return {role: self.locate(source) for role, source in wanted.items()}

    def locate(self, source: Source) -> list[Path]:
        if source not in self._found:
            self._found[source] = source.find(self.path) or [self._to_download(source)]
            if self.receives_downloads and source.url:
                self._managed.add(self.path / source.saved_as)
        return self._found[source]

    def _to_download(self, source: Source) -> Path:
        if not source.url:
            raise PipelineError(
                f"{self.path}/{source.by_hand} is missing, though other files of its set are there. Add it."
            )
        if not self.receives_downloads:
            raise PipelineError(
                f"{self.path}/{source.by_hand} is missing. Put it there (plain or .gz), or leave out "
                f"the tasks that need it. Nothing is downloaded into a data_dir other than {RAW_DATA}."
            )
        self.downloads[str(self.path / source.saved_as)] = source
        return self.path / source.saved_as

    def fingerprint(self, file: Path) -> str:
        """Changes with the file's content, which Snakemake misses if a file is replaced by an older one.

        A download has no content when its job is planned, so it is known by name and time stamp alone.
        """
        if file in self._managed:
            return file.name
        digest, size = hashlib.sha256(), file.stat().st_size
        try:
            with file.open("rb") as content:
                digest.update(content.read(_DIGESTED_BYTES))
                content.seek(max(content.tell(), size - _DIGESTED_BYTES))
                digest.update(content.read())
        except OSError as error:
            raise PipelineError(f"cannot read {file}: {error.strerror}.") from None
        return f"{file.name}:{size}:{digest.hexdigest()[:16]}"


def model_location(name: str) -> str:
    """A folder in its portable spelling; a hub or package name as it is."""
    return portable(Path(name)) if Path(name).expanduser().is_dir() else name


def model_files(name: str) -> dict[str, list[Path]]:
    """The files of a model that is given as a folder, so that an edited model counts as changed data."""
    folder = Path(name)
    if not folder.is_dir():
        return {}
    return {"folder": [file for file in sorted(folder.iterdir()) if file.is_file() and file.name[0] != "."]}
