"""One picture of a training run: its curves, its held-out scores and its worst mistakes."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from datasets import Dataset
from PIL import Image
lazy from matplotlib.figure import Figure

from ..data import select_rows
from ..media.contact_sheet import CELL_WIDTH, COLUMNS, Excerpt, write_contact_sheet
from .held_out import Comparison
from .marking import marked_answers
from .prediction_rows import Prediction

MAX_MISTAKES = 4
DOTS_PER_INCH = 100
CHART_INCHES = 3


def write_training_picture(
    path: Path,
    log: Sequence[Mapping[str, Any]],
    comparison: Comparison,
    table: Dataset,
    predictions: Sequence[Prediction],
) -> None:
    """`log` is the trainer's `log_history`, and `predictions` are the model's for the held-out `table`."""
    _draw_charts(log, comparison).savefig(path, dpi=DOTS_PER_INCH)
    mistakes = _worst_mistakes(table, predictions)
    if not mistakes:
        return
    charts = Image.open(path).convert("RGB")
    write_contact_sheet(mistakes, path)
    frames = Image.open(path).convert("RGB")

    picture = Image.new("RGB", (frames.width, charts.height + frames.height), "white")
    picture.paste(charts)
    picture.paste(frames, (0, charts.height))
    picture.save(path)


def _draw_charts(log: Sequence[Mapping[str, Any]], comparison: Comparison) -> Figure:
    """Stages have losses of different kinds, so each gets its own axes."""
    stages = [(name, list(entries)) for name, entries in groupby(log, key=lambda entry: entry["stage"])]
    figure = Figure(figsize=(COLUMNS * CELL_WIDTH / DOTS_PER_INCH, CHART_INCHES), layout="constrained")
    *curves, bars = figure.subplots(1, len(stages) + 1, squeeze=False)[0]

    for axes, (name, entries) in zip(curves, stages, strict=True):
        for key, label, style in (("loss", "training", "-"), ("eval_loss", "held out", "o-")):
            points = [entry for entry in entries if key in entry]
            axes.plot([point["step"] for point in points], [point[key] for point in points], style, label=label)
        axes.set_title(f"Loss in stage {name}", parse_math=False)
        axes.set_xlabel("Step")
        axes.legend()

    drawn = bars.barh(list(comparison.scores), [100 * score for score in comparison.scores.values()])
    bars.bar_label(drawn, fmt="%.0f", padding=3)
    bars.margins(x=0.2)
    bars.invert_yaxis()
    bars.set_title(f"{comparison.metric_name}, {comparison.clips} clips")
    return figure


def _worst_mistakes(table: Dataset, predictions: Sequence[Prediction]) -> list[Excerpt]:
    """The wrong answers with the highest scores, at most one from a video."""
    wrong = [answer.prediction for answer in marked_answers(predictions) if not answer.is_right]
    by_video: dict[str, Prediction] = {}
    for mistake in sorted(wrong, key=lambda mistake: mistake["score"] or 0, reverse=True):
        by_video.setdefault(mistake["video"], mistake)

    excerpts = []
    for mistake in list(by_video.values())[:MAX_MISTAKES]:
        (row,) = select_rows(table, [mistake["row"]])
        said = f"Said: {mistake['prediction']}"
        right = f"Right: {mistake['references'][0]}"
        title = [said, right, Path(mistake["video"]).name, mistake["question"]]
        excerpts.append(Excerpt(row["video"], mistake["start"], mistake["end"], title))
    return excerpts
