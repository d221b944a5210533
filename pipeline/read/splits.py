"""Write a data set's splits, and account for every row that is left out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa

from pipeline.errors import PipelineError
from pipeline.jobs.job import Job
from pipeline.jobs.process import log
from pipeline.read.draw import hold_out, lowest, ticket
from pipeline.read.lines import Rejected, Row, Rows
from pipeline.read.rejections import Rejections, refuse_if_mostly_bad
from pipeline.shard.store import ShardWriter

Masks = dict[str, np.ndarray]


class SplitWriter:
    def __init__(self, job: Job, out: Path, schema: pa.Schema) -> None:
        self._out, self._schema = out, schema
        self._max_rejected = job.options["max_rejected"]
        self._rejections = Rejections(out, job.folder)
        self.counts: dict[str, dict[str, int]] = {}

    def write(self, name: str, splits: Sequence[str], rows: Iterable[tuple[str, Row | Rejected]]) -> None:
        """`rows` pairs each row with its split."""
        rejected: dict[str, list[Rejected]] = {split: [] for split in splits}
        with ExitStack() as stack:
            writers = {
                split: stack.enter_context(ShardWriter(self._out / f"{split}.arrow", self._schema))
                for split in splits
            }
            for split, row in rows:
                if isinstance(row, Rejected):
                    rejected[split].append(row)
                else:
                    writers[split].add(row)
        for split, writer in writers.items():
            if not writer.rows:
                refuse_if_mostly_bad(f"the {split} split of {name}", 0, rejected[split], self._max_rejected)
            self._rejections.record(split, rejected[split])
            self.counts[split] = {"kept": writer.rows, "rejected": len(rejected[split])}

    def draw(
        self,
        name: str,
        read: Callable[[], Rows],
        content: Callable[[Row], str],
        choose: Callable[[np.ndarray], Masks],
    ) -> None:
        """Read twice, for the rows' tickets and then for the chosen rows, so that none stays in memory.

        The source's rejections count against the first split.
        """
        rejected: list[Rejected] = []

        def usable(note: bool) -> Iterator[Row]:
            for row in read():
                if not isinstance(row, Rejected):
                    yield row
                elif note:
                    rejected.append(row)

        tickets = np.fromiter((ticket(content(row)) for row in usable(note=True)), dtype=np.uint64)
        refuse_if_mostly_bad(name, len(tickets), rejected, self._max_rejected)
        masks = choose(tickets)
        for split, mask in masks.items():
            if not mask.any():
                raise PipelineError(f"{name} has too few distinct rows to fill the {split} split. Add rows.")

        def chosen() -> Iterator[tuple[str, Row | Rejected]]:
            yield from ((next(iter(masks)), row) for row in rejected)
            for index, row in enumerate(usable(note=False)):
                yield from ((split, row) for split, mask in masks.items() if mask[index])

        self.write(name, list(masks), chosen())


def corpus_masks(name: str, train_rows: int, valid_rows: int, tickets: np.ndarray) -> Masks:
    """A corpus that is too small is shared out in the proportion asked for."""
    wanted = train_rows + valid_rows
    if len(tickets) < wanted:
        log.warning("%s has %d usable rows, fewer than the %d asked for", name, len(tickets), wanted)
        valid_rows = max(1, len(tickets) * valid_rows // wanted)
    return {
        "train": lowest(tickets, train_rows, ~hold_out(tickets, valid_rows)),
        "valid": lowest(tickets, valid_rows),
    }
