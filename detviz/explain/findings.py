"""All that is worth knowing about one run: what the report, the Advice page and `detviz.advise` show."""

from dataclasses import dataclass, replace
from functools import cached_property

from detviz.datasets.miniatures import Miniatures, read_miniatures
from detviz.datasets.splits import one_split
from detviz.datasets.tables import Labels, Results
from detviz.evaluation.calibration import Reliability, reliability
from detviz.evaluation.confidence import ClassConfidences
from detviz.evaluation.matching import Matches, match
from detviz.evaluation.protocols import Rules
from detviz.evaluation.report import Report, evaluate
from detviz.evaluation.slices import Slice, slices
from detviz.explain.advice import input_actions, quick_actions, ranked_actions
from detviz.explain.audit import Suspect, ranked, suspect_labels, suspect_photos
from detviz.explain.runs import Run, Tracer, detector_run
from detviz.explain.trial import Recommendation, Trial
from detviz.pipeline.head import Progress


@dataclass(frozen=True, eq=False)
class Findings:
    """Each part is worked out when first asked for."""

    labels: Labels
    run: Run
    rules: Rules
    miniatures: Miniatures | None = None
    """Of the photos, if they have been read: they give the slices by brightness, and the leaks."""
    rerun_actions: tuple[Recommendation, ...] = ()
    whole_labels: Labels | None = None
    """With the splits that are not scored, which a photo may have leaked from."""

    def with_photos_read(self, progress: Progress | None = None) -> "Findings":
        known: Miniatures = {}
        read_miniatures([image.path for image in self._all_labels.images], progress, known)
        return replace(self, miniatures=known)

    @property
    def _all_labels(self) -> Labels:
        return self.labels if self.whole_labels is None else self.whole_labels

    def with_reruns(self, progress: Progress | None = None) -> "Findings":
        """With the actions that need the network to run again."""
        if not (self.run.model and self.run.made):
            return self
        return replace(self, rerun_actions=tuple(input_actions(self.trial, self.run.made, self.run.model, progress)))

    @cached_property
    def trial(self) -> Trial:
        return Trial(self.labels, self.run.results, self.rules, self.run.confidence)

    @property
    def matches(self) -> Matches:
        return self.trial.whole.matches

    @cached_property
    def report(self) -> Report:
        return evaluate(self.matches.labels, self.run.results, *self.rules.arguments, after=self.matches)

    @cached_property
    def suspects(self) -> list[Suspect]:
        matches = match(self.matches.labels, self.run.results, self.labels.usual_protocol, after=self.matches)
        leaks = () if self.miniatures is None else suspect_photos(self._all_labels, known=self.miniatures)
        return ranked([*suspect_labels(matches), *leaks])

    @cached_property
    def actions(self) -> list[Recommendation]:
        """What to do, the surest and largest gain first."""
        return ranked_actions([*quick_actions(self.trial, self.suspects, self.run.made), *self.rerun_actions])

    @property
    def class_confidences(self) -> dict[str, float]:
        """For every class, as advised or as already set; empty where there are too few objects to choose them."""
        offered = (*(action.changes.get("confidence") for action in self.actions), self.run.confidence)
        own = next((each for each in offered if isinstance(each, ClassConfidences)), None)
        return dict.fromkeys(self.labels.class_names, float(own)) | dict(own.by_class) if own is not None else {}

    @cached_property
    def slices(self) -> list[Slice]:
        paths, known = [image.path for image in self.labels.images], self.miniatures
        brightness = None if known is None else read_miniatures(paths, known=known).mean(axis=(1, 2))
        return slices(replace(self.matches, labels=self.labels), self.run.confidence, brightness)

    @cached_property
    def reliability(self) -> Reliability:
        return reliability(self.matches)


def advise(
    labels: Labels,
    source: Results | Tracer,
    protocol: str | None = None,
    iou: float | None = None,
    max_detections: int | None = None,
    confidence: float | None = None,
) -> Findings:
    """What to do about some detections, or about a detector, which is run. The protocol is chosen as in `compare`."""
    rules, whole = Rules.of(protocol or labels.usual_protocol, iou, max_detections), labels
    if isinstance(source, Results):
        labels, source = one_split(labels, source)
        run = Run.of_file(source.source.name if source.source else "Detections", source)
    else:
        run = detector_run(labels, source)
    return (
        Findings(labels, run if confidence is None else run.at(confidence), rules, whole_labels=whole)
        .with_photos_read()
        .with_reruns()
    )
