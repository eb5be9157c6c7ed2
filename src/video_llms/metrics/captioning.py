"""The COCO caption metrics."""

import shutil
import unicodedata
import warnings
from collections.abc import Sequence
from itertools import groupby
from statistics import fmean
from typing import Any

from ..extras import require
from ..feedback import VideoWarning
from ..media.transcripts import UNSPACED_SCRIPT
from .base import TextMetric
from .ngrams import Corpus, bleu, cider_d
from .treebank import tokenize

ROUGE_BETA = 1.2
NO_CIDER = (
    "There is no CIDEr score. It weighs words by how few clips have them, so it needs clips whose captions differ."
)


class Captioning(TextMetric):
    """BLEU-1 to 4, ROUGE-L and CIDEr-D on raw sentences, as pycocoevalcap computes them.

    CIDEr weighs words by how rare they are among the given clips, so score a whole test set at once. In scripts that
    have no spaces, such as Chinese, each character counts as a word.

    Args:
        predictions: One caption for each clip.
        references: A caption or a list of captions for each clip.
        meteor: Also compute METEOR 1.5, which needs Java and the `meteor` extra.
        per_row: Also give each clip's `cider` and `rouge_l`, under `per_row`.

    Returns:
        `bleu1` to `bleu4`, `rouge_l` and `meteor` from 0 to 1, and `cider` from 0 to 10. `cider` is None unless two
        clips have different references.
    """

    def _compute(
        self, predictions: list[str], references: list[list[str]], meteor: bool = False, per_row: bool = False
    ) -> dict[str, Any]:
        candidates = _words(predictions)
        # All references are tokenised as one text, as in coco-caption, and then regrouped by clip.
        sentences = iter(_words([text for texts in references for text in texts]))
        targets = [[next(sentences) for _ in texts] for texts in references]
        corpus = Corpus.of(candidates, targets)

        scores = {}
        distinct_reference_sets = {frozenset(map(tuple, clip)) for clip in targets}
        if len(distinct_reference_sets) > 1:
            scores["cider"] = cider_d(corpus)
        else:
            warnings.warn(NO_CIDER, VideoWarning, stacklevel=1)
        scores["rouge_l"] = [_rouge_l(*clip) for clip in zip(candidates, targets, strict=True)]

        result: dict[str, Any] = {f"bleu{order}": score for order, score in enumerate(bleu(corpus), 1)}
        result["rouge_l"] = fmean(scores["rouge_l"])
        result["cider"] = fmean(scores["cider"]) if "cider" in scores else None
        if meteor:
            result["meteor"] = _meteor(candidates, targets)
        if per_row:
            result["per_row"] = scores
        return result


def _words(sentences: list[str]) -> list[list[str]]:
    """coco-caption's tokens, except for scripts without spaces, where it would see a sentence as one word."""
    words = tokenize(sentences)
    for index, sentence in enumerate(sentences):
        if UNSPACED_SCRIPT.search(sentence):
            words[index] = _unspaced_words(sentence)
    return words


def _unspaced_words(sentence: str) -> list[str]:
    """Each grapheme of a script without spaces is a word. Other text, such as a number, is tokenised as usual."""
    words: list[str] = []
    characters = map(str, unicodedata.iter_graphemes(unicodedata.normalize("NFKC", sentence)))
    for is_unspaced, run in groupby(characters, key=lambda character: bool(UNSPACED_SCRIPT.match(character))):
        if is_unspaced:
            words += run
        else:
            words += tokenize(["".join(run)])[0]
    return [word for word in words if not _is_punctuation(word)]


def _is_punctuation(word: str) -> bool:
    """coco-caption drops only English punctuation. It writes brackets as `-lrb-` and `-rrb-`, which also count here."""
    return unicodedata.category(word[0]).startswith("P") and not word[-1].isalnum()


def require_meteor() -> type:
    """pycocoevalcap's METEOR scorer. Raises ImportError if it or Java is missing."""
    meteor = require("pycocoevalcap.meteor.meteor", "meteor")
    if shutil.which("java") is None:
        raise ImportError("METEOR 1.5 is a Java program, and `java` is not on the PATH.")
    return meteor.Meteor


def _meteor(candidates: list[list[str]], targets: list[list[list[str]]]) -> float:
    references = {clip: [" ".join(words) for words in sentences] for clip, sentences in enumerate(targets)}
    predictions = {clip: [" ".join(words)] for clip, words in enumerate(candidates)}
    scorer = require_meteor()()
    corpus_score, _ = scorer.compute_score(references, predictions)
    return corpus_score


def _rouge_l(candidate: list[str], references: list[list[str]]) -> float:
    """ROUGE-L as in coco-caption, where the best precision and the best recall may come from different references."""
    candidate = candidate or [""]  # coco-caption reads an empty sentence as one empty word
    position_masks: dict[str, int] = {}
    for position, word in enumerate(candidate):
        position_masks[word] = position_masks.get(word, 0) | (1 << position)

    precision = 0.0
    recall = 0.0
    for reference in references:
        reference = reference or [""]
        common = _longest_common_subsequence(position_masks, len(candidate), reference)
        precision = max(precision, common / len(candidate))
        recall = max(recall, common / len(reference))
    if not precision:
        return 0.0
    return (1 + ROUGE_BETA**2) * precision * recall / (recall + ROUGE_BETA**2 * precision)


def _longest_common_subsequence(position_masks: dict[str, int], candidate_length: int, words: Sequence[str]) -> int:
    """Its length, by the bit-parallel form of the usual dynamic programme.

    Each row of the table is one integer, with a 0 bit wherever the row's value goes up by one.

    Args:
        position_masks: For each word of the candidate, an integer with a bit set at each of its positions.
    """
    all_ones = (1 << candidate_length) - 1
    row = all_ones
    for word in words:
        matches = row & position_masks.get(word, 0)
        if matches:
            row = ((row + matches) | (row - matches)) & all_ones
    return candidate_length - row.bit_count()
