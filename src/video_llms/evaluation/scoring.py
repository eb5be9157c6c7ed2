"""Choose the metrics that fit a set of predictions, and account for every row."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from transformers import pipeline

from ..data.benchmarks import find_benchmark
from ..metrics import load_metric
from ..metrics.llm_judge import with_rubric_mean
from ..tasks import QA, TRACKING
from .predictions import Prediction
from .runner import predict_rows

# The rubrics for each type of question in the Video-ChatGPT benchmark.
GENERATIVE_RUBRICS = {
    "generic": ["correctness", "detail", "context"],
    "temporal": ["temporal"],
    "consistency": ["consistency"],
}


def score_predictions(
    predictions: Iterable[Prediction], total_rows: int = 0, meteor: bool = False, **judge: Any
) -> dict[str, Any]:
    """Exact match for questions and labels, the caption metrics for captions, and HOTA for tracks.

    Args:
        total_rows: The size of the table, so that rows a run never reached are counted too.
        judge: Arguments of `llm_judge`. If given, its result is added as `"judge"`.
    """
    rows = list(predictions)
    scored = [
        row for row in rows if not row.get("error") and (row.get("references") or row.get("true_tracks") is not None)
    ]
    if not scored:
        cause = next(
            (row["error"] for row in rows if row.get("error")), "there are no answers or captions to compare with"
        )
        raise ValueError(f"No row can be scored: {cause}")
    benchmark = find_benchmark(scored[0]["benchmark"]) if scored[0].get("benchmark") else None
    if benchmark and benchmark.needs_judge and not judge:
        raise ValueError(f"{scored[0]['benchmark']} has answers in whole sentences, which need a judge to score them.")

    result: dict[str, Any] = {}
    questions = [row for row in scored if row["question"] is not None and row.get("references")]
    if questions and not (benchmark and benchmark.needs_judge):
        columns = _columns(questions, videos="video", types="type", choices="choices")
        result |= load_metric("video_qa").compute(**columns, soft=bool(benchmark and benchmark.soft_accuracy))
    if captions := [row for row in scored if row["question"] is None]:
        result |= load_metric("captioning").compute(**_columns(_by_clip(captions)), meteor=meteor)
    if tracked := [row for row in scored if row.get("true_tracks") is not None]:
        result |= load_metric("hota").compute(**_columns(tracked, predictions="tracks", references="true_tracks"))
    if judge and questions:
        result["judge"] = _judge(questions, judge, by_rubric=scored[0].get("benchmark") == "video-chatgpt")
    return result | {"scored": len(scored), "not_scored": max(total_rows, len(rows)) - len(scored)}


def _columns(rows: list[Prediction], **extra: str) -> dict[str, list]:
    fields = {"predictions": "prediction", "references": "references", **extra}
    return {name: [row.get(field) for row in rows] for name, field in fields.items()}


def _by_clip(rows: list[Prediction]) -> list[Prediction]:
    """A table may give a clip's captions one to a row. They are references for one prediction."""
    clips: dict[tuple, Prediction] = {}
    for row in rows:
        clip = clips.setdefault((row["video"], row["start"], row["end"]), row | {"references": []})
        clip["references"] += row["references"]
    return list(clips.values())


def _judge(rows: list[Prediction], judge: dict[str, Any], by_rubric: bool) -> dict[str, Any]:
    metric = load_metric("llm_judge")
    if not by_rubric:
        return metric.compute(**_columns(rows, questions="question"), **judge)

    result: dict[str, Any] = {}
    judged = 0
    failures: Counter[str] = Counter()
    for kind, rubrics in GENERATIVE_RUBRICS.items():
        cases = defaultdict(list)
        for row in rows:
            if row["type"] == kind:
                cases[row["id"]].append(row)
        whole = [case for case in cases.values() if len(case) == (2 if kind == "consistency" else 1)]
        if halves := len(cases) - len(whole):
            failures["one answer of the pair is missing"] += halves
        if whole:
            columns = _columns([row for case in whole for row in case], questions="question")
            result |= metric.compute(**columns, rubrics=rubrics, **judge)
            judged += result["judged"]
            failures.update(result["failures"])
    return with_rubric_mean(result) | {"judged": judged, "failed": failures.total(), "failures": dict(failures)}


def score_model(model: Any, processor: Any, table: Any, device: Any = None, **options: Any) -> dict[str, Any]:
    """Predict a table with a model in memory, and score it. `options` go to the pipeline."""
    task = TRACKING if getattr(model, "can_track", False) else QA
    predictor = pipeline(task, model=model, processor=processor, device=device)
    return score_predictions(
        row for rows in predict_rows(predictor, table, instruction=None, **options) for row in rows
    )
