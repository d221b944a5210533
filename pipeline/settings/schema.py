"""Every setting, with its type, default and meaning. docs/settings.md is generated from this file."""

from collections.abc import Collection
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    create_model,
    model_validator,
)

from pipeline.cells import CELLS, PAPER_CELLS
from pipeline.errors import suggest
from pipeline.tasks import TASKS


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("it should be a number.")
    return value


def _null_from_text(value: Any) -> Any:
    # Nested --config values arrive as strings.
    return None if isinstance(value, str) and value.lower() in ("null", "none") else value


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _distinct(values: list[Any]) -> list[Any]:
    if not values:
        raise ValueError("the list is empty. Name at least one, or leave the setting out.")
    for value in values:
        if values.count(value) > 1:
            raise ValueError(f"{value!r} is listed twice. List it once.")
    return values


def _one_of(kind: str, names: Collection[str]) -> AfterValidator:
    def check(value: str) -> str:
        if value not in names:
            raise ValueError(f"there is no such {kind}. {suggest(value, names)}")
        return value

    return AfterValidator(check)


NUMBER = BeforeValidator(_not_boolean)
NULLABLE = BeforeValidator(_null_from_text)
AS_LIST = BeforeValidator(_as_list)
DISTINCT = AfterValidator(_distinct)

Count = Annotated[int, Field(ge=1), NUMBER]
Natural = Annotated[int, Field(ge=0, lt=2**32), NUMBER]
Rate = Annotated[float, Field(gt=0), NUMBER]
Amount = Annotated[float, Field(ge=0), NUMBER]
Share = Annotated[float, Field(ge=0, lt=1), NUMBER]
Cap = Annotated[Annotated[int, Field(ge=2), NUMBER] | None, NULLABLE]
Name = Annotated[str, Field(min_length=1)]
Location = Annotated[Name | None, NULLABLE]
TaskName = Annotated[str, _one_of("task", TASKS)]
CellName = Annotated[str, _one_of("cell", CELLS)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


class Training(Section):
    epochs: Count = 3
    """Passes over the training rows. The one that is best on held-out rows is kept."""
    batch_size: Count = 32
    """Rows in a step."""
    batching: Literal["length", "random"] = "length"
    """`length` puts rows of similar length in a batch, which saves padding."""
    encoder_lr: Rate = 3e-4
    """Peak learning rate of the encoder."""
    warmup: Share = 0.06
    """Share of the steps over which the rates rise from 0; they then fall linearly to 0."""
    weight_decay: Amount = 0.01
    """AdamW's decay of weight matrices."""
    clip_norm: Rate = 1.0
    """Largest gradient norm."""


class StructureTraining(Training):
    network_lr: Rate = 1e-3
    """Peak learning rate of the GVP network."""
    head_lr: Rate = 1e-3
    """Peak learning rate of a head that trains with other parts."""


class Finetune(StructureTraining):
    head_only_epochs: Count = 20
    """`epochs` for cells that train the head alone."""
    head_only_lr: Rate = 1e-2
    """`head_lr` for cells that train the head alone."""
    selection_rows: Cap = None
    """At most this many held-out rows are scored after each epoch. Final scores use them all."""


class Pretrain(StructureTraining):
    train_rows: Count = 30000
    """Corpus samples to train on."""
    valid_rows: Count = 30000
    """Further corpus samples to validate on."""
    l2: Amount = 1e-3
    """λ of the loss: the weight of the L2 norm of the network's and heads' matrices."""
    mask_arcs: Share = 0.0
    """Share of the target arcs hidden from the input graph. At 0 the task is reconstruction."""
    node_width: Count = 128
    """Width of the node head's projection."""
    arc_width: Count = 64
    """Width of the arc and label heads' projections."""


class Network(Section):
    layers: Count = 2
    """GVP layers."""
    vector_channels: Count = 2
    """Vectors at each node."""
    dropout: Share = 0.1
    """Dropout of the GVP layers."""


class DomainSettings(Section):
    train_rows: Cap = None
    """At most this many training rows a task, drawn with a fixed seed."""
    eval_rows: Cap = None
    """At most this many rows of each evaluation file, drawn with a fixed seed."""
    shard_rows: Count = 10000
    """Rows that one parsing job takes."""
    network: Network = Network()
    pretrain: Pretrain = Pretrain()
    finetune: Finetune = Finetune()


class Text(DomainSettings):
    parser: Name = "en_core_web_sm"
    """The spaCy pipeline: a package name or a folder."""
    random_encoder: bool = False
    """Start from the encoder's architecture with random weights."""
    max_pieces: Annotated[int, Field(ge=8), NUMBER] = 256
    """Longest encoder input. Longer rows are cut; in tagging and pretraining they are split into windows."""
    held_out_rows: Count = 1000
    """A task without a validation file holds out a tenth of its training file, at most this many rows."""


class MolBert(Training):
    layers: Count = 6
    """Transformer layers."""
    width: Count = 300
    """Hidden size, which is also the GVP network's."""
    heads: Count = 6
    """Attention heads. They must divide the width."""
    train_rows: Count = 200000
    """Corpus molecules to train on and to count the vocabulary from."""
    valid_rows: Count = 30000
    """Further corpus molecules to validate on."""
    mask_share: Annotated[float, Field(gt=0, lt=1), NUMBER] = 0.15
    """Share of the atoms to predict."""
    min_count: Count = 3
    """A radius-1 identifier seen fewer times is replaced by the atom's radius-0 identifier."""

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width {self.width} is no multiple of heads {self.heads}. Change one of them.")
        return self


class Molecules(DomainSettings):
    encoder: Location = None
    """A Mol-BERT folder to use instead of training one."""
    molbert: MolBert = MolBert()
    corpus: Literal["auto", "zinc", "qm9"] = "auto"
    """What to pretrain on. `auto` is `zinc/` in the data folder, or QM9's training split with the sample."""
    smp_source: Literal["auto", "qm9pack"] = "auto"
    """`auto` prefers ATOM3D's files and downloads them into `data/raw`; `qm9pack` never uses them."""
    per_target: bool = False
    """Train one model for each target rather than one for all."""
    radius: Rate = 4.5
    """Atoms within this many Å share an edge."""
    conformer_seed: Natural = 0
    """Seed of the ETKDG conformers."""
    conformer_seconds: Count = 30
    """A molecule that has no conformer after this long is rejected."""
    max_pieces: Annotated[int, Field(ge=8), NUMBER] = 128
    """Longest encoder input. A molecule with more atoms is encoded in windows, and stays one graph."""


_optional_fields: dict[str, Any] = {
    name: (Annotated[field.rebuild_annotation(), Field()], None)
    for name, field in Finetune.model_fields.items()
}
FinetuneOverride: Any = create_model("FinetuneOverride", __base__=Section, **_optional_fields)


class Settings(Section):
    preset: Literal["quick", "cpu", "paper"] = "quick"
    """The defaults of all other settings."""
    data_dir: Location = None
    """The data folder. Unset, `quick` reads the sample and the other presets use `data/raw`."""
    encoder: Name = "google/bert_uncased_L-2_H-128_A-2"
    """The text encoder: a hub name or a transformers folder."""
    tasks: Annotated[list[TaskName], AS_LIST, DISTINCT] = list(TASKS)
    """The tasks to run."""
    cells: Annotated[list[CellName], AS_LIST, DISTINCT] = list(PAPER_CELLS)
    """The rows of each score table."""
    seeds: Annotated[list[Natural], AS_LIST, DISTINCT] = [0]
    """Each seed is one fine-tune of every task and cell. Pretraining runs once."""
    overrides: dict[TaskName, FinetuneOverride] = {}
    """Fine-tuning settings for one task, such as `{conll: {epochs: 5}}`."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """`auto` is bf16 autocast on a GPU that has it, else fp32."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` is CUDA when present."""
    threads: Count = 1
    """Threads of a training or encoding job, never more than the machine's CPUs."""
    loader_workers: Natural = 0
    """Extra processes that assemble batches for a training job."""
    cache_gb: Amount = 20.0
    """Disk budget for frozen encoders' outputs; past it jobs encode live. 0 turns all such caching off."""
    compile_after: Annotated[Natural | None, NULLABLE] = None
    """Jobs of this many steps or more use `torch.compile`. Null is never: on a CPU it gains nothing."""
    max_rejected: Annotated[float, Field(ge=0, le=1), NUMBER] = 0.05
    """A run stops if more than this share of a file's rows, and more than ten, are rejected."""
    text: Text = Text()
    molecules: Molecules = Molecules()

    def domain(self, name: str) -> DomainSettings:
        return self.text if name == "text" else self.molecules

    def finetune(self, task: str) -> Finetune:
        """The fine-tuning settings of a task, with its overrides."""
        changed = self.overrides[task].model_dump(exclude_unset=True) if task in self.overrides else {}
        return self.domain(TASKS[task].domain).finetune.model_copy(update=changed)
