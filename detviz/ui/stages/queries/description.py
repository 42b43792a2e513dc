"""The inspector's words and arithmetic for one query."""

from collections.abc import Sequence

import numpy as np

from detviz.ops.boxes import iou
from detviz.pipeline.hungarian import QueryMatching
from detviz.pipeline.queries import Attention, QueryOutput, Sampling
from detviz.pipeline.trace import Replay
from detviz.ui import theme
from detviz.ui.stages import formulas
from detviz.ui.stages.queries.looks import share_inside
from detviz.ui.widgets.prose import Markup, box_text, heading, inked, join, link, note, paragraph, strong, table


def answer(replay: Replay, index: int, query: int, label: int) -> Markup:
    """What a query says after the layer at `index`."""
    assert replay.trace.queries is not None
    layers, names, source = replay.trace.queries.layers, replay.trace.model.class_names, np.array([query])
    layer, is_last = layers[index], index == len(layers) - 1
    scores, box = layer.scores(source, replay.settings)[0], layer.boxes(source, source)[0]
    said = [(names[each], scores[each]) for each in dict.fromkeys([label, *np.argsort(-scores)[:2].tolist()])][:2]
    if (nothing := layer.no_object(query)) is not None:
        said.append(("no object", nothing))
    (best, score), *others = sorted(said, key=lambda pair: -pair[1])
    rows: list[tuple[str, object]] = [
        (
            "Says",
            join(strong(f"{best} {score:.2f}"), *(f", {name} {value:.2f}" for name, value in others if value >= 0.005)),
        ),
        ("Box", box_text(box)),
    ]
    if not is_last:
        rows.append(("To its final box", f"IoU {iou(box, replay.box(query, label)):.2f}"))
    ending = note("Only the last layer's answer counts.")
    return join(
        heading(f"Query {query}, after layer {index + 1} of {len(layers)}"),
        table(rows),
        formulas.fate_line(replay.fate(query, label), replay.nms) if is_last else ending,
    )


def looks(layer: QueryOutput, query: int, head: int | None, pointer: np.ndarray | None) -> Markup:
    record, inside = layer.looks, share_inside(layer, query, head)
    if record is None or inside is None:
        return note("This model's attention could not be recorded, so only its boxes are shown.")
    heads = f"the mean of {record.heads} heads" if head is None else f"head {head + 1}"
    place = None if pointer is None else layer.transform.to_input(pointer)
    if isinstance(record, Attention):
        weights = record.weights(query, head)
        text = f"It weighs all {weights.size:,} cells of the map “{record.level.name}”, here by {heads}. "
        if record.first_cell:
            text += f"Together they get {weights.sum():.0%}, and the other tokens the rest. "
        probed = _cell_weight(record, weights, place)
    else:
        maps = ", ".join(dict.fromkeys(level.name for level in record.levels))
        text = f"It reads only {len(record.samples(query, head)[1])} points of {maps}, here by {heads}. "
        probed = _point_weight(record, query, head, place)
    return join(heading("Where it looks"), paragraph(text, strong(f"{inside:.0%}"), " falls inside its box."), probed)


def _cell_weight(attention: Attention, weights: np.ndarray, place: np.ndarray | None) -> Markup:
    if place is None:
        return Markup()
    column, row = np.round(attention.level.to_cells(place)).astype(int).tolist()
    if not (0 <= row < weights.shape[0] and 0 <= column < weights.shape[1]):
        return Markup()
    weight = weights[row, column]
    return note(f"Cell ({column}, {row}) gets {weight:.2%}, or {weight * weights.size:.1f} times an even share.")


def _point_weight(sampling: Sampling, query: int, head: int | None, place: np.ndarray | None) -> Markup:
    if place is None:
        return Markup()
    points, weights = sampling.samples(query, head)
    nearest = int(np.hypot(*(points - place).T).argmin())
    its_head, point = divmod(nearest, len(sampling.levels))
    return note(
        f"The nearest point is head {(head or its_head) + 1}'s, on {sampling.levels[point].name}, "
        f"and weighs {weights[nearest]:.1%}."
    )


def most_changed(layers: Sequence[QueryOutput], names: Sequence[str], selected: int, confidence: float) -> Markup:
    """A link to the confident query that the layers do most for: the best one is often sure from the first."""
    first, last = layers[0], layers[-1]
    queries = np.flatnonzero(last.class_scores(last.best_keys) >= confidence)
    if first is last or not len(queries):
        return Markup()
    labels = last.keys[queries].argmax(axis=1)
    before, after = (layer.class_scores(layer.keys[queries, labels]) for layer in (first, last))
    overlaps = iou(first.input_boxes(queries), last.input_boxes(queries))
    row = int((after - before + 1 - overlaps).argmax())
    if queries[row] == selected:
        return Markup()
    return note(
        "The layers do most for ",
        link(f"/{queries[row]}/{labels[row]}", f"query {queries[row]}"),
        f", whose {names[labels[row]]} goes from {before[row]:.2f} to {after[row]:.2f}.",
    )


def census(layer: QueryOutput, confidence: float) -> Markup:
    confident, count = int((layer.class_scores(layer.best_keys) >= confidence).sum()), len(layer.priors)
    return join(
        heading("All queries"),
        paragraph(
            strong(f"{confident:,} of {count:,}"),
            " reach the confidence. The others give a box too, but training has taught them to score it low.",
        ),
    )


def pair(matching: QueryMatching, names: Sequence[str], query: int, target: int) -> Markup:
    """The cost of one pair, term by term, and why it was or was not chosen."""
    cost, score = matching.cost, matching.scores[query, target]
    of_class, distance, giou = cost.of_class(score), matching.distances[query, target], matching.gious[query, target]
    rows = [("Class cost", _signed(of_class)), ("L1 distance", _signed(distance)), ("GIoU", _signed(giou))]
    class_cost = f"minus its score, {score:.3f}"
    if cost.focal:
        class_cost = "the focal loss (α {:g}, γ {:g}) for yes less that for no, ".format(*cost.focal)
        class_cost += f"at its score of {score:.3f}"
    return join(
        heading(f"Query {query} with {names[target]}"),
        table([*rows, ("Cost", strong(_signed(matching.costs[query, target])))]),
        _verdict(matching, names, query, target),
        note(
            f"The class cost is {class_cost}. The distance sums the gaps in centre and size, as fractions of the "
            f"photo. No other matching has a lower total than this one's {_signed(matching.total)}."
        ),
    )


def _verdict(matching: QueryMatching, names: Sequence[str], query: int, target: int) -> Markup:
    costs, chosen, taken = matching.costs[:, target], int(matching.queries[target]), int(matching.assignment[query])
    if chosen == query:
        rival = next((int(each) for each in np.argsort(costs)[:2] if each != query), None)
        if rival is None:
            return paragraph(inked(theme.POSITIVE, "Matched."))
        other = link(f"/{rival}", f"query {rival}")
        if costs[rival] < costs[query]:
            reason = join(" At ", _signed(costs[rival]), " ", other, " is cheaper, but it goes to another object.")
        else:
            reason = join(" The next cheapest is ", other, f", at {_signed(costs[rival])}.")
        return paragraph(strong(inked(theme.POSITIVE, "Matched.")), reason)
    its_lot = f"goes to {names[taken]}" if taken >= 0 else "is trained to find nothing"
    if chosen < 0:
        return paragraph(strong("Not matched."), f" No query is left for this object, and this one {its_lot}.")
    winner = link(f"/{chosen}", f"query {chosen}")
    return paragraph(
        strong("Not matched."), " The object gets ", winner, f" at {_signed(costs[chosen])}; this query {its_lot}."
    )


def _signed(value: np.ndarray | float) -> str:
    return f"{value:.3f}".replace("-", "−")
