"""Static word vectors on disk: `vectors.h5` has the matrix, and `words.arrow` each word's row in it."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa

from pipeline.jobs.manifest import check_version, damaged
from pipeline.shard.store import Shards, ShardWriter

FORMAT_VERSION = 1
_MATRIX, _WORDS = "vectors.h5", "words.arrow"
_SCHEMA = pa.schema([("word", pa.string()), ("row", pa.int32())])


def write_vectors(
    out: Path, blocks: Iterable[np.ndarray], words: Iterable[tuple[str, int]]
) -> tuple[int, int]:
    """Returns the matrix's shape. `words` is read after `blocks`, so one pass over a file can fill both."""
    with h5py.File(out / _MATRIX, "w", locking=False) as file:
        file.attrs["format_version"] = FORMAT_VERSION
        for block in blocks:
            if "vectors" not in file:
                width = block.shape[1]
                file.create_dataset("vectors", (0, width), "f4", maxshape=(None, width), chunks=(16, width))
            matrix = file["vectors"]
            matrix.resize(len(matrix) + len(block), axis=0)
            matrix[-len(block) :] = block
        shape = file["vectors"].shape
    with ShardWriter(out / _WORDS, _SCHEMA) as writer:
        for word, row in words:
            writer.add({"word": word, "row": row})
    return shape


class WordVectors:
    def __init__(self, folder: Path) -> None:
        words = Shards([folder / _WORDS])
        # Of a word that is listed twice, the first vector counts.
        self._rows: dict[str, int] = dict(
            zip(words.values("word")[::-1], words.values("row")[::-1], strict=True)
        )
        try:
            file = h5py.File(folder / _MATRIX, "r", locking=False)
            check_version(folder / _MATRIX, int(file.attrs["format_version"]), FORMAT_VERSION)
            self._matrix = file["vectors"]
        except (OSError, KeyError) as error:
            raise damaged(folder / _MATRIX, error) from None

    def spelling(self, word: str) -> str:
        """The entry that stands for a word: itself, else its lower case, else the empty unknown word."""
        return next((form for form in (word, word.lower()) if form in self._rows), "")

    def of(self, spellings: Sequence[str]) -> np.ndarray:
        """[words, width], each of unit length. The unknown word is zero."""
        vectors = np.zeros((len(spellings), self._matrix.shape[1]), dtype=np.float32)
        for index, spelling in enumerate(spellings):
            if spelling:
                vectors[index] = self._matrix[self._rows[spelling]]
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
