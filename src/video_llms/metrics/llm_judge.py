"""Answers marked by a language model."""

import json
import os
import sqlite3
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from pathlib import Path
from statistics import fmean
from typing import Any

import xxhash
from tqdm.auto import tqdm

from .base import TextMetric, check_columns
from .judge_prompts import PROMPT_VERSION, RUBRICS, Prompt
from .judges import EndpointJudge, JudgeFailure, LocalJudge

KEY_VARIABLE = "VIDEO_LLMS_JUDGE_KEY"
ATTEMPTS = 3  # for a reply that cannot be read


class LLMJudge(TextMetric):
    """The Video-ChatGPT protocol. Scores depend on the judge, so compare only results with the same one.

    Args:
        predictions: One answer for each question.
        references: A right answer, or a list of them, for each question.
        questions: The questions.
        judge: A Hub id or folder of a chat model to run here, or the model's name at `url`.
        url: An OpenAI-compatible endpoint, such as `http://localhost:8000/v1`. Without it, nothing leaves the machine.
        api_key: For the endpoint. By default, the environment's `VIDEO_LLMS_JUDGE_KEY`.
        rubrics: `["qa"]` by default, or any of `correctness`, `detail`, `context`, `temporal` and `consistency`.
            `consistency` marks rows in pairs: the first with the second, the third with the fourth.
        concurrency: How many calls to the endpoint run at once.
        per_row: Also give each case's marks, under `per_row`. One that failed has None.

    Returns:
        For `qa`, `accuracy` from 0 to 1 and the mean `score` from 0 to 5; for other rubrics, their mean scores, and
        `mean` if all five ran. These cover the `judged` cases, and are None if there are none. `failed` counts the
        rest, `failures` gives the causes, and `judge` and `prompt_version` say who was asked what.
    """

    def _compute(
        self,
        predictions: list[str],
        references: list[list[str]],
        questions: Sequence[str] | None = None,
        judge: str | None = None,
        url: str | None = None,
        api_key: str | None = None,
        rubrics: Sequence[str] = ("qa",),
        concurrency: int = 8,
        per_row: bool = False,
    ) -> dict[str, Any]:
        if questions is None or judge is None:
            raise ValueError("llm_judge needs questions=[...] and judge=<a Hub id, or a model's name with url=...>.")
        check_columns(len(predictions), questions=questions)
        prompts = {rubric: _prompts(rubric, list(questions), references, predictions) for rubric in rubrics}
        marker = Marker(open_judge(judge, url, api_key, concurrency), Path(self.data_dir) / "replies.sqlite")
        all_prompts = [prompt for cases in prompts.values() for prompt in cases]
        marks = marker.mark(all_prompts)

        scores: dict[str, list[float | None]] = {}
        for rubric, cases in prompts.items():
            rubric_marks = [marks[prompt] for prompt in cases]
            if rubric == "qa":
                scores["accuracy"] = _field_of_each(rubric_marks, "correct")
                scores["score"] = _field_of_each(rubric_marks, "score")
            else:
                scores[rubric] = _field_of_each(rubric_marks, "score")

        result: dict[str, Any] = {}
        for name, values in scores.items():
            judged = [value for value in values if value is not None]
            result[name] = fmean(judged) if judged else None
        if per_row:
            result["per_row"] = scores
        failures = Counter(marks[prompt] for prompt in all_prompts if isinstance(marks[prompt], str))
        return with_rubric_mean(result) | {
            "judged": len(all_prompts) - failures.total(),
            "failed": failures.total(),
            "failures": dict(failures),
            "judge": marker.judge.name,
            "prompt_version": PROMPT_VERSION,
        }


def open_judge(
    judge: str, url: str | None, api_key: str | None = None, concurrency: int = 8
) -> EndpointJudge | LocalJudge:
    if not isinstance(concurrency, int) or concurrency < 1:
        raise ValueError(f"concurrency must be a whole number, 1 or more, got {concurrency!r}.")
    if url:
        return EndpointJudge(judge, url, api_key or os.environ.get(KEY_VARIABLE), concurrency)
    return LocalJudge(judge)


def with_rubric_mean(result: dict[str, Any]) -> dict[str, Any]:
    """The result with the `mean` of the five rubrics added, if it has all of them."""
    scores: list[Any] = [result.get(rubric) for rubric in RUBRICS]
    return result if None in scores else result | {"mean": fmean(scores)}


class Marker:
    """Asks a judge about each distinct case once. Marks are cached on disk as they arrive. Failures are not."""

    def __init__(self, judge: EndpointJudge | LocalJudge, cache_file: Path) -> None:
        self.judge = judge
        self.cache_file = cache_file

    def mark(self, prompts: Sequence[Prompt]) -> dict[Prompt, dict | str]:
        """Each case's mark, or why it has none."""
        marks: dict[Prompt, dict | str] = {}
        keys = {prompt: self._cache_key(prompt) for prompt in prompts}
        with closing(sqlite3.connect(self.cache_file, timeout=60, isolation_level=None)) as cache:
            cache.execute("CREATE TABLE IF NOT EXISTS marks (key TEXT PRIMARY KEY, mark TEXT)")
            for prompt, key in keys.items():
                if row := cache.execute("SELECT mark FROM marks WHERE key = ?", [key]).fetchone():
                    marks[prompt] = json.loads(row[0])

            pool = ThreadPoolExecutor(self.judge.concurrency)
            try:
                asked = {pool.submit(self._ask, prompt): prompt for prompt in keys if prompt not in marks}
                for future in tqdm(as_completed(asked), "Judging", len(asked), unit="case", disable=None):
                    prompt = asked[future]
                    mark = future.result()
                    marks[prompt] = mark
                    if isinstance(mark, dict):
                        cache.execute("INSERT OR REPLACE INTO marks VALUES (?, ?)", [keys[prompt], json.dumps(mark)])
            finally:
                pool.shutdown(wait=False, cancel_futures=True)
        return marks

    def _cache_key(self, prompt: Prompt) -> str:
        return xxhash.xxh3_128_hexdigest(ascii((self.judge.identity, PROMPT_VERSION, prompt)).encode())

    def _ask(self, prompt: Prompt) -> dict | str:
        for _ in range(ATTEMPTS):
            try:
                reply = self.judge.reply(prompt)
            except JudgeFailure as failure:
                return str(failure)
            try:
                return prompt.parse(reply)
            except ValueError:
                continue
        return "the reply was not a valid mark"


def _field_of_each(marks: list[dict | str], field: str) -> list[float | None]:
    """None for a case that failed, whose mark is the reason."""
    return [mark[field] if isinstance(mark, dict) else None for mark in marks]


def _prompts(rubric: str, questions: list[str], references: list[list[str]], predictions: list[str]) -> list[Prompt]:
    if rubric not in ("qa", *RUBRICS):
        raise ValueError(f"Unknown rubric {rubric!r}. Pass a list of qa, {', '.join(RUBRICS)}.")
    rows_per_case = 2 if rubric == "consistency" else 1
    if len(predictions) % rows_per_case:
        raise ValueError(f"The consistency rubric marks rows in pairs, but got {len(predictions)} rows.")
    prompts = []
    for first in range(0, len(predictions), rows_per_case):
        rows = slice(first, first + rows_per_case)
        prompts.append(Prompt.of(rubric, questions[rows], references[first], predictions[rows]))
    return prompts
