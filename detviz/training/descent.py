"""Gradient descent on one or more networks that share a ResNet, with checkpoints."""

import io
import math
import os
import pickle
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.utils.data import DataLoader
from torchvision.transforms.functional import normalize

from detviz.datasets.files import write_atomically
from detviz.detectors.torchvision.devices import has_fast_bfloat16
from detviz.detectors.torchvision.resnet import IMAGE_MEAN, IMAGE_STD
from detviz.detectors.weights import TRUNK_PREFIX, Family
from detviz.errors import InputError
from detviz.training.augment import Plan, Planner, draw
from detviz.training.objectives import OBJECTIVES, Batch
from detviz.training.photos import Progress, TrainingSet

CHECKPOINT_FORMAT = 1
CHECKPOINT_SECONDS = 60
FROZEN = tuple(f"{TRUNK_PREFIX}{part}." for part in ("conv1", "bn1", "layer1"))
# Rates at a batch of 32. This ResNet's kernels are ten times the usual size, and its rate is high to match.
HEAD_RATE, TRUNK_RATE, TRUNK_NORM_RATE = 1e-3, 6e-4, 2e-4
HEAD_DECAY, TRUNK_DECAY = 0.1, 0.005
LARGEST_GRADIENT = 10.0


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch_size: int
    seed: int
    canvas: tuple[int, int]  # width, height

    def rate_factor(self, step: int) -> float:
        """A linear warm-up into a cosine decay, scaled by the root of the batch size."""
        warmth = min(1, (step + 1) / min(300, self.steps / 10))
        return warmth * (1 + math.cos(math.pi * step / self.steps)) / 2 * math.sqrt(self.batch_size / 32)


def _optimiser(networks: nn.ModuleDict) -> torch.optim.AdamW:
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for name, parameter in networks.named_parameters():
        name = name.partition(".")[2]
        if name.startswith(FROZEN):
            parameter.requires_grad_(False)
        elif name.startswith(TRUNK_PREFIX):
            key = (TRUNK_RATE, TRUNK_DECAY) if parameter.ndim > 1 else (TRUNK_NORM_RATE, 0)
            groups.setdefault(key, []).append(parameter)
        else:
            groups.setdefault((HEAD_RATE, HEAD_DECAY if parameter.ndim > 1 else 0), []).append(parameter)
    return torch.optim.AdamW(
        [{"params": group, "peak": rate, "weight_decay": decay} for (rate, decay), group in groups.items()], fused=True
    )


class Descent:
    """A run that can stop at any step and continue as if it had not."""

    def __init__(
        self, networks: dict[Family, nn.Module], photos: TrainingSet, schedule: Schedule, device: torch.device
    ) -> None:
        self.families = [family for family in OBJECTIVES if family in networks]
        self.networks = nn.ModuleDict({family: networks[family] for family in self.families}).to(device)
        self.photos, self.schedule, self.device = photos, schedule, device
        self.optimiser = _optimiser(self.networks)
        self.step = 0
        self.identity = {
            "format": CHECKPOINT_FORMAT,
            "families": self.families,
            "labels": photos.fingerprint(),
            **asdict(schedule),
        }

    def save(self, path: Path) -> None:
        state = {"networks": self.networks.state_dict(), "optimiser": self.optimiser.state_dict()}
        torch.save({"identity": self.identity, "step": self.step, **state}, content := io.BytesIO())
        write_atomically(path, content.getvalue())

    def restore(self, path: Path) -> None:
        try:
            state: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
            changed = [key for key, value in self.identity.items() if state["identity"].get(key) != value]
        except (OSError, RuntimeError, EOFError, KeyError, pickle.UnpicklingError) as error:
            raise InputError(f"{path}: not a checkpoint of `detviz train`, or a damaged one") from error
        if changed:
            raise InputError(f"{path}: cannot resume, since that run had other {', '.join(changed)}")
        self.networks.load_state_dict(state["networks"])
        self.optimiser.load_state_dict(state["optimiser"])
        self.step = state["step"]

    def run(self, checkpoint: Path, progress: Progress) -> None:
        """Take the remaining steps, saving a checkpoint every minute and at the end."""
        schedule, on_gpu = self.schedule, self.device.type == "cuda"
        planner = Planner(self.photos.layouts, schedule.canvas, schedule.batch_size, schedule.steps, schedule.seed)
        plans = DataLoader(
            planner,
            batch_size=None,
            sampler=range(self.step, schedule.steps),
            num_workers=min(3, (os.cpu_count() or 1) // 2) if on_gpu else 0,
            pin_memory=on_gpu,
        )
        saved, note = time.monotonic(), ""
        for plan in plans:
            losses = self._descend(Plan(*(part.to(self.device, non_blocking=True) for part in plan)))
            self.step += 1
            due = self.step == schedule.steps or time.monotonic() - saved > CHECKPOINT_SECONDS
            if due or not on_gpu or self.step % 20 == 1:  # reading a loss waits for the GPU
                values = losses.tolist()
                if not all(map(math.isfinite, values)):
                    raise InputError(f"training diverged at step {self.step}; try another --seed or --batch-size")
                note = "loss " + " ".join(f"{value:.2f}" for value in values)
            if due:
                self.save(checkpoint)
                saved = time.monotonic()
            progress("Training", self.step, schedule.steps, note)

    def _descend(self, plan: Plan) -> torch.Tensor:
        torch.manual_seed(self.schedule.seed * 1_000_003 + self.step)
        images = draw(plan, self.photos.pixels, self.schedule.canvas)
        inputs = normalize(images, list(IMAGE_MEAN), list(IMAGE_STD)).contiguous(memory_format=torch.channels_last)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=has_fast_bfloat16(self.device)):
            first = self.families[0]
            stages = {} if first == "rcnn" else self.networks[first].get_submodule("backbone.body")(inputs)
            batch = Batch(images, stages, plan.boxes, plan.classes, plan.regions)
            terms = [OBJECTIVES[family](self.networks[family], batch) for family in self.families]
        losses = torch.stack([torch.stack(list(family_terms.values())).sum() for family_terms in terms])
        self.optimiser.zero_grad()
        losses.sum().backward()
        nn.utils.clip_grad_norm_(
            [p for group in self.optimiser.param_groups for p in group["params"]], LARGEST_GRADIENT
        )
        for group in self.optimiser.param_groups:
            group["lr"] = group["peak"] * self.schedule.rate_factor(self.step)
        self.optimiser.step()
        return losses.detach()
