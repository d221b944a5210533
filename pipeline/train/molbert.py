"""The Mol-BERT job: train a transformers BERT to recover masked atom tokens."""

from collections.abc import Sequence
from pathlib import Path
from shutil import copytree
from typing import Any

import numpy as np
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch_geometric.data import Batch

from pipeline.batch.examples import as_batch
from pipeline.encode.inputs import encoder_inputs, kept_nodes
from pipeline.encode.morgan import SPECIAL_TOKENS
from pipeline.jobs.job import Job
from pipeline.jobs.manifest import read_manifest
from pipeline.model.encoder import Encoder, transformers_library
from pipeline.shard.store import Shards
from pipeline.specs.training import MolbertSpec
from pipeline.train.loop import Trainer
from pipeline.train.start import seed_stream

_MASK_ID = list(SPECIAL_TOKENS).index("mask")


class MaskedTokens:
    """BERT's recipe: of the chosen atoms, 80% are masked, 10% replaced at random and 10% left as they are."""

    def __init__(self, pieces: Shards, share: float, vocabulary_size: int) -> None:
        self._pieces, self._share, self._size = pieces, share, vocabulary_size
        self.lengths = pieces.lengths("piece_ids")

    def batch(self, rows: Sequence[int]) -> Batch:
        return self.part(rows, 0, len(rows))

    def part(self, rows: Sequence[int], start: int, stop: int) -> Batch:
        """Some rows of a batch, with the atoms chosen that the whole batch would choose."""
        # Training batches differ from epoch to epoch, and so do their masks. Validation's stay the same.
        random = np.random.default_rng(list(rows))
        first_atoms = np.cumsum([0, *map(np.count_nonzero, kept_nodes(self._pieces, rows))])
        count = max(1, round(self._share * first_atoms[-1]))
        picks, fate = random.choice(first_atoms[-1], count, replace=False), random.random(count)
        replacements = random.integers(len(SPECIAL_TOKENS), self._size, count)

        own = (first_atoms[start] <= picks) & (picks < first_atoms[stop])
        inputs = encoder_inputs(self._pieces, rows[start:stop])
        chosen, ids = inputs["node_pieces"][picks[own] - first_atoms[start]], inputs["piece_ids"].reshape(-1)
        truth = ids[chosen]
        ids[chosen] = np.select([fate[own] < 0.8, fate[own] < 0.9], [_MASK_ID, replacements[own]], truth)
        return as_batch({**inputs, "chosen": chosen, "y": truth, "share": float(own.mean())})


class MaskedTokenModel(nn.Module):
    def __init__(self, bert: Any, tokenizer_folder: Path) -> None:
        super().__init__()
        self.encoder, self.head = Encoder(bert.bert, tokenizer_folder), bert.cls

    def logits(self, batch: Batch) -> Tensor:
        """[chosen atoms, vocabulary]"""
        return self.head(self.encoder.pieces(batch).index_select(0, batch.chosen)).float()

    def forward(self, batch: Batch) -> Tensor:
        return cross_entropy(self.logits(batch), batch.y, reduction="mean" if len(batch.y) else "sum")


def pretrain_molbert(job: Job, out: Path) -> dict[str, Any]:
    spec, trainer = MolbertSpec.of(job), Trainer(job)
    vocabulary = read_manifest(job.input("vocabulary"))
    train, valid = (
        MaskedTokens(Shards([job.input("pieces") / f"{split}.arrow"]), spec.mask_share, vocabulary["size"])
        for split in ("train", "valid")
    )
    seed_stream(spec.seed, "network")
    with transformers_library() as transformers:
        config = transformers.BertConfig(
            vocab_size=vocabulary["size"],
            hidden_size=spec.width,
            num_hidden_layers=spec.layers,
            num_attention_heads=spec.heads,
            intermediate_size=4 * spec.width,
            max_position_embeddings=vocabulary["max_pieces"],
            pad_token_id=vocabulary["pad_id"],
        )
        bert = transformers.BertForMaskedLM(config)
    model = MaskedTokenModel(bert, job.input("vocabulary") / "encoder")

    def totals(batch: Batch) -> list[float]:
        logits = model.logits(batch)
        loss, right = cross_entropy(logits, batch.y, reduction="sum"), (logits.argmax(1) == batch.y).sum()
        return [float(loss), float(right), len(batch.y)]

    def validate() -> tuple[float, dict[str, float]]:
        loss, right, count = np.sum([each for _, each in trainer.apply(totals, valid)], axis=0).tolist()
        return -loss / count, {"loss": loss / count, "masked_accuracy": right / count}

    seed_stream(spec.seed, "training")
    details = trainer.fit(model, [(model, spec.schedule.rates["encoder"])], train, validate, out)
    copytree(job.input("vocabulary") / "encoder", out / "encoder")
    bert.save_pretrained(out / "encoder")
    return {**details, "width": spec.width, "n_train": len(train.lengths)}
