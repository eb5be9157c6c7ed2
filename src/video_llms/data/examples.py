"""Turn a row of a table into training examples."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from .rows import Table, iterate_rows, question_and_references


class Example(NamedTuple):
    """One input and target for training.

    Attributes:
        question: The prompt, or None for a caption.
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
    """One example for each answer, caption or label."""
    question, references = question_and_references(row)
    if not references:
        raise ValueError("There is no answer, caption or label to learn from.")
    return [Example(question, reference, row.get("transcript")) for reference in references]


def transcript_completion(row: Mapping[str, Any]) -> list[Example]:
    """An example whose prompt is the first half of the transcript, and whose target is the second half."""
    first, second = _halves(row.get("transcript") or "")
    return [Example(first, second, task="forward")] if first else []


def bidirectional_generation(row: Mapping[str, Any]) -> list[Example]:
    """Two examples: the next utterance from the present one, and the present one from the next.

    An utterance with no next one is split in half, and the halves play those two parts.
    """
    present = row.get("transcript") or ""
    future = row.get("next_transcript")
    if not future:
        present, future = _halves(present)
    if not present:
        return []
    return [
        Example(question=None, answer=future, transcript=present, task="forward"),
        Example(question=None, answer=present, transcript=future, task="backward"),
    ]


def forward_generation(row: Mapping[str, Any]) -> list[Example]:
    """Only the forward example of `bidirectional_generation`."""
    return bidirectional_generation(row)[:1]


def table_texts(table: Table) -> Iterator[str]:
    """The texts on which a new tokenizer is trained. A question counts once for each of its answers."""
    for row in iterate_rows(table):
        question, references = question_and_references(row)
        questions = [question] * max(len(references), 1)
        for text in [*questions, *references, row.get("transcript")]:
            if text:
                yield text


def _halves(text: str) -> tuple[str, str]:
    """Split text at its middle word, or at its middle character in a script without spaces."""
    if " " in text or text.isascii():
        words = text.split()
        middle = len(words) // 2
        return " ".join(words[:middle]), " ".join(words[middle:])
    middle = len(text) // 2
    return text[:middle], text[middle:]
