"""The one training loop: AdamW with warm-up and linear decay, clipping, and the best epoch kept."""

import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from torch import Tensor, nn
from torch_geometric.data import Batch

from pipeline.errors import PipelineError
from pipeline.jobs.job import Job
from pipeline.jobs.process import pause_collector
from pipeline.train.batches import evaluation_order, load_batches, training_order
from pipeline.train.curve import Curve
from pipeline.train.device import choose_device, uses_bf16
from pipeline.train.examples import Dataset

# The loss is read back this often. In between, the host never waits for a GPU.
_STEPS_BETWEEN_REPORTS = 50

# Returns a score, higher being better, and the metrics for the curve.
Validation = Callable[[], tuple[float, dict[str, float]]]


def rate_factor(step: int, total: int, warmup: float) -> float:
    """The share of the peak rate at a step counted from 0. No step has a rate of zero."""
    rising = math.ceil(warmup * total)
    return (step + 1) / rising if step < rising else (total - step) / (total - rising)


class Trainer:
    """Holds a job's device, precision and schedule."""

    def __init__(self, job: Job) -> None:
        self.schedule: dict[str, Any] = job.settings["schedule"]
        self._seed, self._workers = job.settings["seed"], job.options["loader_workers"]
        device = choose_device(job.options["device"])
        self.precision = "bf16" if uses_bf16(device, job.settings["precision"]) else "fp32"
        with pause_collector():
            AcceleratorState._reset_state(True)  # It is global, and would keep an earlier job's precision.
            self._accelerator = Accelerator(
                cpu=device.type == "cpu", mixed_precision="bf16" if self.precision == "bf16" else "no"
            )
        self.device: torch.device = self._accelerator.device

    def total_steps(self, dataset: Dataset) -> int:
        return int(self.schedule["epochs"] * math.ceil(len(dataset.lengths) / self.schedule["batch_size"]))

    def apply(
        self, function: Callable[[Batch], Any], dataset: Dataset, at_most: int | None = None
    ) -> Iterator[tuple[list[int], Any]]:
        """The rows of each batch and the function's value for it, without gradients."""
        order = evaluation_order(dataset.lengths, self.schedule["batch_size"], at_most)
        for rows, batch in zip(order, load_batches(dataset, order, self.device, self._workers), strict=True):
            with torch.no_grad(), self._accelerator.autocast():
                value = function(batch)
            yield rows, value

    def fit(
        self,
        model: nn.Module,
        parts: Sequence[tuple[nn.Module, float]],
        dataset: Dataset,
        validate: Validation,
        out: Path,
    ) -> dict[str, Any]:
        """Train `parts`, each at its rate, on the loss `model(batch)`. Ends at the best epoch."""
        size, epochs = self.schedule["batch_size"], self.schedule["epochs"]
        total = self.total_steps(dataset)
        model.to(self.device)
        optimizer = self._optimizer(parts)
        parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
        peaks = [group["lr"] for group in optimizer.param_groups]
        prepared, optimizer = self._accelerator.prepare(model, optimizer)

        curve, step = Curve(out, total), 0
        best_score, best_epoch, best_weights = -math.inf, 0, []
        for epoch in range(1, epochs + 1):
            prepared.train()
            order = training_order(
                dataset.lengths, size, self.schedule["batching"] == "length", self._seed, epoch
            )
            losses = []
            for done, batch in enumerate(load_batches(dataset, order, self.device, self._workers), start=1):
                for group, peak in zip(optimizer.param_groups, peaks, strict=True):
                    group["lr"] = peak * rate_factor(step, total, self.schedule["warmup"])
                losses.append(self.step(prepared, optimizer, parameters, batch))
                step += 1
                if len(losses) == _STEPS_BETWEEN_REPORTS or done == len(order):
                    curve.record(epoch, step, "train", {"loss": _finite_mean(losses, epoch, step)})
                    losses = []

            prepared.eval()
            score, metrics = validate()
            curve.record(epoch, step, "valid", metrics)
            score = -math.inf if math.isnan(score) else score
            # On a tie the later epoch wins: a metric that has not moved must not keep the least training.
            if score >= best_score:
                best_score, best_epoch = score, epoch
                best_weights = (
                    [] if epoch == epochs else [each.detach().to("cpu", copy=True) for each in parameters]
                )

        with torch.no_grad():
            for parameter, weights in zip(parameters, best_weights, strict=False):
                parameter.copy_(weights)
        device = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else "cpu"
        return {
            "best_epoch": best_epoch,
            "best_score": best_score if math.isfinite(best_score) else None,
            "steps": step,
            "device": device,
            "precision": self.precision,
        }

    def step(self, model: nn.Module, optimizer: Any, parameters: list[Tensor], batch: Batch) -> Tensor:
        """One update. Returns the loss, which is NaN if the gradient was not finite."""
        loss = model(batch)
        self._accelerator.backward(loss)
        norm = self._accelerator.clip_grad_norm_(parameters, self.schedule["clip_norm"])
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach() + 0 * norm

    def _optimizer(self, parts: Sequence[tuple[nn.Module, float]]) -> torch.optim.Optimizer:
        groups = []
        for part, rate in parts:
            trained = [parameter for parameter in part.parameters() if parameter.requires_grad]
            matrices, others = [p for p in trained if p.ndim > 1], [p for p in trained if p.ndim <= 1]
            groups.append({"params": matrices, "lr": rate, "weight_decay": self.schedule["weight_decay"]})
            groups.append({"params": others, "lr": rate, "weight_decay": 0.0})
        with pause_collector():
            return torch.optim.AdamW([group for group in groups if group["params"]], fused=True)


def _finite_mean(losses: list[Tensor], epoch: int, step: int) -> float:
    values = torch.stack(losses).tolist()
    for index, value in enumerate(values):
        if not math.isfinite(value):
            raise PipelineError(
                f"the loss or its gradient is not finite at step {step - len(values) + index + 1} "
                f"(epoch {epoch}). Nothing was saved. "
                "Lower this job's learning rates (the settings that end in _lr)."
            )
    return sum(values) / len(values)
