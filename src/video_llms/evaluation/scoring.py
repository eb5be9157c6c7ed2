"""Choose the metrics that fit a set of predictions, and account for every row."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from transformers import pipeline

from ..data.benchmark_formats import Benchmark
from ..data.benchmarks import find_benchmark
from ..metrics import load_metric
from ..metrics.llm_judge import with_rubric_mean
from ..tasks import QA, TRACKING
from .prediction_rows import Prediction
from .protocols import PROTOCOLS, Protocol
from .runner import predict_rows

# The rubrics for each type of question in the Video-ChatGPT benchmark.
GENERATIVE_RUBRICS = {
    "generic": ["correctness", "detail", "context"],
    "temporal": ["temporal"],
    "consistency": ["consistency"],
}
JUDGE_PREFIX = "judge_"

# Some of a run's predictions, by their places in its list.
type Selection = Mapping[int, Prediction]


@dataclass
class Scores:
    """
    Attributes:
        predictions: All of them, scored or not.
        summary: What `score_predictions` returns.
        per_row: For each metric that is a mean, the score of each prediction, by its place in `predictions`.
    """

    predictions: list[Prediction]
    summary: dict[str, Any] = field(default_factory=dict)
    per_row: dict[str, dict[int, float]] = field(default_factory=dict)

    def compute(self, metric: str, places: Iterable[int], prefix: str = "", /, **inputs: Any) -> dict[str, Any]:
        """A metric's result. Its scores for the rows at `places` are kept."""
        result = load_metric(metric).compute(**inputs, per_row=True)
        places = list(places)
        for name, scores in result.pop("per_row").items():
            pairs = zip(places, scores, strict=True)
            self.per_row[prefix + name] = {place: float(score) for place, score in pairs if score is not None}
        return result


def score_predictions(
    predictions: Iterable[Prediction], total_rows: int = 0, meteor: bool = False, **judge: Any
) -> dict[str, Any]:
    """Exact match for questions and labels, the caption metrics for captions, IoU for moments, and HOTA for tracks.

    Args:
        total_rows: The size of the table, so that rows a run never reached are counted too.
        judge: Arguments of `llm_judge`. If given, its result is added as `"judge"`.
    """
    return score_each_row(predictions, total_rows, meteor, **judge).summary


def score_each_row(
    predictions: Iterable[Prediction], total_rows: int = 0, meteor: bool = False, **judge: Any
) -> Scores:
    """As `score_predictions`, and keeps each row's scores for comparisons and reports."""
    scores = Scores(list(predictions))
    scored = {place: row for place, row in enumerate(scores.predictions) if _can_be_scored(row)}
    if not scored:
        errors = (row["error"] for row in scores.predictions if row.get("error"))
        raise ValueError(f"No row can be scored: {next(errors, 'there are no answers or captions to compare with')}")
    benchmark = _benchmark_of(scored)
    needs_judge = benchmark is not None and benchmark.needs_judge
    if benchmark and needs_judge and not judge:
        raise ValueError(f"{benchmark.name} has answers in whole sentences, which need a judge to score them.")

    with_text = {place: row for place, row in scored.items() if row.get("references")}
    questions = {place: row for place, row in with_text.items() if row["question"] is not None}
    if questions and not needs_judge:
        scores.summary |= _score_answers(scores, questions, benchmark)
    if captions := {place: row for place, row in with_text.items() if row["question"] is None}:
        clips = _by_clip(captions)
        scores.summary |= scores.compute("captioning", clips, **_columns(clips), meteor=meteor)
    if searched := {place: row for place, row in scored.items() if row.get("true_moments")}:
        found = [row.get("moments") or [] for row in searched.values()]
        true_moments = [row["true_moments"] for row in searched.values()]
        scores.summary |= scores.compute("moments", searched, predictions=found, references=true_moments)
    if tracked := {place: row for place, row in scored.items() if row.get("true_tracks") is not None}:
        columns = _columns(tracked, predictions="tracks", references="true_tracks")
        scores.summary |= scores.compute("hota", tracked, **columns)

    if judge and questions and benchmark and benchmark.name == "video-chatgpt":
        scores.summary["judge"] = _judge_by_rubric(scores, questions, judge)
    elif judge and questions:
        columns = _columns(questions, questions="question")
        scores.summary["judge"] = scores.compute("llm_judge", questions, JUDGE_PREFIX, **columns, **judge)
    scores.summary |= {"scored": len(scored), "not_scored": max(total_rows, len(scores.predictions)) - len(scored)}
    return scores


def _can_be_scored(row: Prediction) -> bool:
    has_truth = row.get("references") or row.get("true_moments") or row.get("true_tracks") is not None
    return bool(has_truth) and not row.get("error")


def _benchmark_of(rows: Selection) -> Benchmark | None:
    names = {row.get("benchmark") for row in rows.values()}
    if len(names) > 1:
        raise ValueError(f"The predictions mix benchmarks: {', '.join(sorted(map(str, names)))}. Score each alone.")
    name = names.pop()
    return find_benchmark(name) if name else None


def _score_answers(scores: Scores, rows: Selection, benchmark: Benchmark | None) -> dict[str, Any]:
    protocol = PROTOCOLS.get(benchmark.name) if benchmark else None
    group_names = dict.fromkeys(name for row in rows.values() for name in row.get("groups") or ())
    result = scores.compute(
        "video_qa",
        rows,
        **_columns(rows, videos="video", types="type", choices="choices"),
        groups={name: [(row.get("groups") or {}).get(name) for row in rows.values()] for name in group_names},
        lettered=protocol is not None,
        soft=bool(benchmark and benchmark.soft_accuracy),
    )
    if protocol and protocol.official_rule:
        result["official_accuracy"] = _official_accuracy(rows, protocol)
    return result


def _official_accuracy(rows: Selection, protocol: Protocol) -> float:
    """What the authors' script would give, with its misreadings."""
    assert protocol.official_rule is not None
    marks = []
    for row in rows.values():
        letter = protocol.official_rule(row["prediction"])
        if letter is not None or not protocol.official_skips_unread:
            marks.append(letter in row["references"])
    return fmean(marks) if marks else 0.0


def _columns(rows: Selection, **extra: str) -> dict[str, list]:
    fields = {"predictions": "prediction", "references": "references", **extra}
    return {name: [row.get(field) for row in rows.values()] for name, field in fields.items()}


def _by_clip(rows: Selection) -> Selection:
    """A table may give a clip's captions one to a row. They are references for the prediction in its first row."""
    first_places: dict[tuple, int] = {}
    clips: dict[int, Prediction] = {}
    for place, row in rows.items():
        first = first_places.setdefault((row["video"], row["start"], row["end"]), place)
        clip = clips.setdefault(first, row | {"references": []})
        clip["references"] += row["references"]
    return clips


def _judge_by_rubric(scores: Scores, rows: Selection, judge: dict[str, Any]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    judged = 0
    failures: Counter[str] = Counter()
    for kind, rubrics in GENERATIVE_RUBRICS.items():
        places_by_id = defaultdict(list)
        for place, row in rows.items():
            if row["type"] == kind:
                places_by_id[row["id"]].append(place)
        cases = [places for places in places_by_id.values() if len(places) == (2 if kind == "consistency" else 1)]
        if halves := len(places_by_id) - len(cases):
            failures["one answer of the pair is missing"] += halves
        if cases:
            columns = _columns({place: rows[place] for places in cases for place in places}, questions="question")
            first_places = [places[0] for places in cases]
            result |= scores.compute("llm_judge", first_places, JUDGE_PREFIX, **columns, rubrics=rubrics, **judge)
            judged += result["judged"]
            failures.update(result["failures"])
    return with_rubric_mean(result) | {"judged": judged, "failed": failures.total(), "failures": dict(failures)}


def score_model(model: Any, processor: Any, table: Any, device: Any = None, **options: Any) -> dict[str, Any]:
    """Predict a table with a model in memory, and score it. `options` go to the pipeline."""
    return score_predictions(predict_model(model, processor, table, device, **options))


def predict_model(model: Any, processor: Any, table: Any, device: Any = None, **options: Any) -> list[Prediction]:
    """Predict a table with a model in memory. `options` go to `predict_rows`."""
    task = TRACKING if getattr(model, "can_track", False) else QA
    predictor = pipeline(task, model=model, processor=processor, device=device)
    return [row for rows in predict_rows(predictor, table, instruction=None, **options) for row in rows]
