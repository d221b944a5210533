"""The order of batches, and their way to the device."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch.utils.data import DataLoader
from torch_geometric.data import Batch

from pipeline.train.examples import Dataset

# Rows are sorted within pools of this many batches: enough to remove most padding, and few enough that a
# row meets other rows in each epoch.
_POOL_BATCHES = 20


def _cut(order: np.ndarray, size: int) -> list[list[int]]:
    return [order[start : start + size].tolist() for start in range(0, len(order), size)]


def training_order(lengths: np.ndarray, size: int, by_length: bool, seed: int, epoch: int) -> list[list[int]]:
    """Every row once, in an order that depends on nothing but the arguments."""
    random = np.random.default_rng([seed, epoch])
    order = random.permutation(len(lengths))
    if not by_length:
        return _cut(order, size)
    pool = np.arange(len(order)) // (_POOL_BATCHES * size)
    batches = _cut(order[np.lexsort([lengths[order], pool])], size)
    return [batches[index] for index in random.permutation(len(batches))]


def evaluation_order(lengths: np.ndarray, size: int, at_most: int | None = None) -> list[list[int]]:
    """All rows, or a fixed draw of them, by length."""
    rows = np.sort(np.random.default_rng(0).permutation(len(lengths))[:at_most])
    return _cut(rows[np.argsort(lengths[rows], kind="stable")], size)


class _Batches(torch.utils.data.Dataset):
    def __init__(self, dataset: Dataset, order: Sequence[Sequence[int]]) -> None:
        self._dataset, self._order = dataset, order

    def __len__(self) -> int:
        return len(self._order)

    def __getitem__(self, index: int) -> Batch:
        return self._dataset.batch(self._order[index])


def _unchanged(batch: Batch) -> Batch:
    return batch


def load_batches(
    dataset: Dataset,
    order: Sequence[Sequence[int]],
    device: torch.device,
    workers: int = 0,
    start: str | None = None,
) -> Iterator[Batch]:
    """`start` is multiprocessing's start method for the workers."""
    loader = DataLoader(
        _Batches(dataset, order),
        batch_size=None,
        collate_fn=_unchanged,
        num_workers=workers,
        multiprocessing_context=start,
        generator=torch.Generator(),  # Else it would draw from the generator that dropout uses.
    )
    for batch in loader:
        # From pinned memory the copy overlaps with the previous step.
        yield batch if device.type == "cpu" else batch.pin_memory().to(device, non_blocking=True)
