"""The examples that a row of a table gives to training."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from .rows import Table, iterate_rows, question_and_references


class Example(NamedTuple):
    """
    Attributes:
        question: None asks for a caption.
        answer: What the model learns to write.
        transcript: Speech that the model may read.
        task: `"answer"` for a label. `"forward"` or `"backward"` if the answer is speech that follows or precedes.
    """

    question: str | None
    answer: str
    transcript: str | None = None
    task: str = "answer"


ExampleMaker = Callable[[Mapping[str, Any]], list[Any]]


def labelled_examples(row: Mapping[str, Any]) -> list[Example]:
    """One for each answer, caption or label."""
    question, references = question_and_references(row)
    if not references:
        raise ValueError("There is no answer, caption or label to learn from.")
    return [Example(question, reference, row.get("transcript")) for reference in references]


def transcript_completion(row: Mapping[str, Any]) -> list[Example]:
    """The first half of the transcript asks for the second."""
    first, second = _halves(row.get("transcript") or "")
    return [Example(first, second, task="forward")] if first else []


def bidirectional_generation(row: Mapping[str, Any]) -> list[Example]:
    """The present utterance asks for the next, and the next for the present one. A lone utterance is halved."""
    present, future = row.get("transcript") or "", row.get("next_transcript")
    present, future = (present, future) if future else _halves(present)
    return [Example(None, future, present, "forward"), Example(None, present, future, "backward")] if present else []


def forward_generation(row: Mapping[str, Any]) -> list[Example]:
    return bidirectional_generation(row)[:1]


def table_texts(table: Table) -> Iterator[str]:
    """What a new tokenizer is fitted to."""
    for row in iterate_rows(table):
        question, references = question_and_references(row)
        yield from filter(None, [*[question] * max(len(references), 1), *references, row.get("transcript")])


def _halves(text: str) -> tuple[str, str]:
    """By words. A script that has no spaces is halved by its characters."""
    parts, gap = (text.split(), " ") if " " in text or text.isascii() else (list(text), "")
    return gap.join(parts[: len(parts) // 2]), gap.join(parts[len(parts) // 2 :])
