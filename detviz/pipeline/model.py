"""What a detector says about itself, before it has seen a photo."""

from dataclasses import dataclass, replace
from functools import cached_property

from detviz.ops.alignment import AlignmentRule
from detviz.ops.assignment import IouRule
from detviz.pipeline.architecture import STAGES, Architecture
from detviz.pipeline.postprocess import Postprocess
from detviz.pipeline.priors import PriorKind
from detviz.pipeline.settings import INPUT_SIZE, MARGIN_RANGE, PARAMETERS, Parameter, Settings
from detviz.pipeline.steps import StepInfo


@dataclass(frozen=True, kw_only=True)
class ModelInfo:
    title: str
    architecture: Architecture
    prior: PriorKind
    head_steps: tuple[StepInfo, ...]
    """From the priors to the scores: what `dense_steps`, `rpn_steps` or `search_steps` gives."""
    class_names: tuple[str, ...]
    """By label number, as the model numbers them."""
    first_label: int = 0
    """1 where label 0 is the background and is never detected, else 0."""
    defaults: Settings
    input_size: int
    input_parameter: Parameter | None = INPUT_SIZE
    """What the input size means, and how far it may move. None where it is fixed."""
    confidence: float = 0.5
    """The operating point to open at."""
    scores_are_margins: bool = False
    anchor_rule: IouRule | None = None
    """How training labels the anchors."""
    alignment_rule: AlignmentRule | None = None
    """How training picks the points, where it goes by what they predict."""
    tile: int | None = None
    """The side, in photo pixels, of the tiles that it is run on."""

    @cached_property
    def stages(self) -> tuple[str, ...]:
        return self.architecture.stages

    def adopting(self, settings: Settings, other: "ModelInfo") -> Settings:
        """Its own settings, with those that are off another model's defaults and need no new run."""
        changed = {name: value for name, value in vars(settings).items() if value != getattr(other.defaults, name)}
        return replace(self.defaults, **{name: changed[name] for name in changed if not PARAMETERS[name].reruns})

    def stages_at(self, settings: Settings) -> tuple[str, ...]:
        """With NMS's too, where the settings give it to a detector that has none of its own."""
        return tuple(stage for stage in STAGES if stage in self.stages or (stage == "nms" and settings.nms != "none"))

    @cached_property
    def steps(self) -> tuple[StepInfo, ...]:
        """All of them, at the model's own settings."""
        return self.head_steps + Postprocess.of(self.defaults).steps

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        """The settings that this detector heeds, by name and in pipeline order."""
        return {parameter.name: parameter for step in self.steps for parameter in step.parameters}

    @property
    def score_range(self) -> tuple[float, float]:
        return MARGIN_RANGE if self.scores_are_margins else (0, 1)
