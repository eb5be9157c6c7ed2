"""The COCO caption metrics."""

import shutil
from collections.abc import Sequence

import numpy as np

from ..extras import require
from .base import TextMetric
from .ngrams import Corpus, bleu, cider_d
from .treebank import tokenize

ROUGE_BETA = 1.2


class Captioning(TextMetric):
    """BLEU-1 to 4, ROUGE-L and CIDEr-D on raw sentences, as pycocoevalcap computes them.

    CIDEr weighs words by how rare they are among the given clips, so score a whole test set at once. One clip gives 0.

    Args:
        predictions: One caption for each clip.
        references: A caption or a list of captions for each clip.
        meteor: Also compute METEOR 1.5, which needs Java and the `meteor` extra.

    Returns:
        `bleu1` to `bleu4`, `rouge_l` and `meteor` from 0 to 1, and `cider` from 0 to 10.
    """

    def _compute(self, predictions: list[str], references: list[list[str]], meteor: bool = False) -> dict[str, float]:
        candidates, sentences = tokenize(predictions), iter(tokenize([text for texts in references for text in texts]))
        targets = [[next(sentences) for _ in texts] for texts in references]
        corpus = Corpus.of(candidates, targets)
        result = {f"bleu{order}": score for order, score in enumerate(bleu(corpus), 1)}
        result["rouge_l"] = float(np.mean([_rouge_l(*clip) for clip in zip(candidates, targets, strict=True)]))
        result["cider"] = cider_d(corpus)
        return result | ({"meteor": _meteor(candidates, targets)} if meteor else {})


def require_meteor() -> type:
    meteor = require("pycocoevalcap.meteor.meteor", "meteor")
    if shutil.which("java") is None:
        raise ImportError("METEOR 1.5 is a Java program, and `java` is not on the PATH.")
    return meteor.Meteor


def _meteor(candidates: list[list[str]], targets: list[list[list[str]]]) -> float:
    references = {clip: [" ".join(words) for words in sentences] for clip, sentences in enumerate(targets)}
    return require_meteor()().compute_score(references, {clip: [" ".join(it)] for clip, it in enumerate(candidates)})[0]


def _rouge_l(candidate: list[str], references: list[list[str]]) -> float:
    """The best precision and recall may come from different references. An empty sentence is one blank word."""
    candidate = candidate or [""]
    places: dict[str, int] = {}
    for place, word in enumerate(candidate):
        places[word] = places.get(word, 0) | 1 << place
    common = [(_common_subsequence(places, len(candidate), words or [""]), len(words) or 1) for words in references]
    precision, recall = max(common)[0] / len(candidate), max(shared / length for shared, length in common)
    return (1 + ROUGE_BETA**2) * precision * recall / (recall + ROUGE_BETA**2 * precision) if precision else 0.0


def _common_subsequence(places: dict[str, int], length: int, words: Sequence[str]) -> int:
    """The longest one's length. Each row of the usual table is one integer, with a 0 bit where the row steps up."""
    row = all_ones = (1 << length) - 1
    for word in words:
        if matches := row & places.get(word, 0):
            row = ((row + matches) | (row - matches)) & all_ones
    return length - row.bit_count()
