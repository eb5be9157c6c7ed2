"""BLEU and CIDEr-D, from one count of the n-grams in the whole corpus.

Everything is vectorised. Words and n-grams get integer ids, and a pair of ids `(a, b)` is packed into one integer as
`a * number_of_b + b`, so that `np.unique` and `np.bincount` can group by it.
"""

from dataclasses import dataclass
from itertools import chain

import numpy as np

MAX_ORDER = 4
CIDER_SIGMA = 6.0  # of the Gaussian penalty on a difference in length
# coco-caption adds these to the numerators and denominators of BLEU, and has no other smoothing.
NUMERATOR_EPSILON = 1e-15
DENOMINATOR_EPSILON = 1e-9


@dataclass(frozen=True)
class Counts:
    """The n-grams of one order. Each array has an entry for every distinct pair of a sentence and an n-gram in it.

    Attributes:
        sentence: The sentence's number in the corpus.
        count: How often the n-gram occurs in that sentence.
        candidate_count: How often it occurs in the candidate for that sentence's clip.
        clip_ngram_id: An id that is shared by the entries with the same clip and n-gram.
        document_frequency: How many clips have the n-gram in a reference.
    """

    sentence: np.ndarray
    count: np.ndarray
    candidate_count: np.ndarray
    clip_ngram_id: np.ndarray
    document_frequency: np.ndarray


@dataclass(frozen=True)
class Corpus:
    """All sentences, numbered with the candidates first, so that clip `i` has sentence `i`. The references follow.

    Attributes:
        sentence_clip: The clip that each sentence belongs to.
        lengths: The number of words in each sentence.
        counts_by_order: The counts of unigrams, of bigrams, and so on.
    """

    num_clips: int
    sentence_clip: np.ndarray
    lengths: np.ndarray
    counts_by_order: list[Counts]

    @classmethod
    def of(cls, candidates: list[list[str]], references: list[list[list[str]]]) -> Corpus:
        num_clips = len(candidates)
        clips = np.arange(num_clips)
        references_per_clip = [len(clip_references) for clip_references in references]
        sentence_clip = np.concatenate([clips, np.repeat(clips, references_per_clip)])

        sentences = [*candidates, *chain.from_iterable(references)]
        # A token such as "1 1/2" holds a no-break space, on which coco-caption's n-grams split.
        sentences = [" ".join(words).split() for words in sentences]
        lengths = np.array([len(words) for words in sentences])

        # These three arrays have an entry for each word of the corpus.
        vocabulary: dict[str, int] = {}
        words = chain.from_iterable(sentences)
        word_ids = np.array([vocabulary.setdefault(word, len(vocabulary)) for word in words], int)
        word_sentence = np.repeat(np.arange(len(sentences)), lengths)
        words_to_sentence_end = np.repeat(lengths.cumsum(), lengths) - np.arange(len(word_ids))

        counts_by_order = []
        starts = np.arange(len(word_ids))  # where each n-gram begins
        ngram_ids = np.zeros_like(word_ids)
        for order in range(1, MAX_ORDER + 1):
            # Extend each n-gram of the last order by one word, if its sentence has one more.
            fits = words_to_sentence_end[starts] >= order
            starts = starts[fits]
            extended = ngram_ids[fits] * len(vocabulary) + word_ids[starts + order - 1]
            _, ngram_ids = np.unique(extended, return_inverse=True)
            counts_by_order.append(_count(word_sentence[starts], ngram_ids, sentence_clip, num_clips))
        return cls(num_clips, sentence_clip, lengths, counts_by_order)


def _count(sentences: np.ndarray, ngram_ids: np.ndarray, sentence_clip: np.ndarray, num_clips: int) -> Counts:
    """`sentences` and `ngram_ids` have an entry for each occurrence of an n-gram."""
    num_ngrams = ngram_ids.max(initial=0) + 1
    sentence_ngrams, count = np.unique(sentences * num_ngrams + ngram_ids, return_counts=True)
    sentence, ngram = np.divmod(sentence_ngrams, num_ngrams)
    is_candidate = sentence < num_clips

    clip_ngrams, clip_ngram_id = np.unique(sentence_clip[sentence] * num_ngrams + ngram, return_inverse=True)
    candidate_count = np.bincount(clip_ngram_id, weights=count * is_candidate, minlength=len(clip_ngrams))
    is_in_reference = np.bincount(clip_ngram_id, weights=~is_candidate, minlength=len(clip_ngrams)) > 0
    document_frequency = np.bincount(clip_ngrams % num_ngrams, weights=is_in_reference, minlength=num_ngrams)
    return Counts(sentence, count, candidate_count[clip_ngram_id], clip_ngram_id, document_frequency[ngram])


def bleu(corpus: Corpus) -> list[float]:
    """Corpus-level BLEU-1 to BLEU-4."""
    precisions = []
    for counts in corpus.counts_by_order:
        is_reference = counts.sentence >= corpus.num_clips
        # A candidate's n-gram matches at most as often as it occurs in any one reference.
        matches_in_reference = np.minimum(counts.count, counts.candidate_count) * is_reference
        matches = np.zeros(len(counts.clip_ngram_id))
        np.maximum.at(matches, counts.clip_ngram_id, matches_in_reference)
        candidate_ngrams = counts.count[~is_reference].sum()
        precisions.append((matches.sum() + NUMERATOR_EPSILON) / (candidate_ngrams + DENOMINATOR_EPSILON))
    geometric_means = np.cumprod(precisions) ** (1 / np.arange(1, MAX_ORDER + 1))
    return (_brevity_penalty(corpus) * geometric_means).tolist()


def _brevity_penalty(corpus: Corpus) -> float:
    """Each candidate is compared with its reference of the closest length, or the shorter of two equally close."""
    candidate_lengths = corpus.lengths[: corpus.num_clips]
    reference_lengths = corpus.lengths[corpus.num_clips :]
    reference_clip = corpus.sentence_clip[corpus.num_clips :]

    # The smallest packed pair of distance and length is the closest reference, and among those the shortest.
    num_lengths = corpus.lengths.max() + 1
    distances = abs(reference_lengths - candidate_lengths[reference_clip])
    closest = np.full(corpus.num_clips, num_lengths**2)
    np.minimum.at(closest, reference_clip, distances * num_lengths + reference_lengths)
    closest_lengths = closest % num_lengths

    ratio = (candidate_lengths.sum() + NUMERATOR_EPSILON) / (closest_lengths.sum() + DENOMINATOR_EPSILON)
    return np.exp(min(1 - 1 / ratio, 0))


def cider_d(corpus: Corpus) -> list[float]:
    """Each clip's CIDEr-D: the mean cosine similarity of its candidate's TF-IDF vectors to those of its references."""
    num_sentences = len(corpus.sentence_clip)
    candidate_of = corpus.sentence_clip  # a clip's number is also its candidate's
    similarity = np.zeros(num_sentences)
    for counts in corpus.counts_by_order:
        squared_idf = np.log(corpus.num_clips / np.maximum(counts.document_frequency, 1)) ** 2
        norms = np.sqrt(np.bincount(counts.sentence, weights=counts.count**2 * squared_idf, minlength=num_sentences))
        # The candidate's count is clipped to the reference's, so that repeating a word gains nothing.
        products = np.minimum(counts.count, counts.candidate_count) * counts.count * squared_idf
        dot_products = np.bincount(counts.sentence, weights=products, minlength=num_sentences)
        norm_products = norms * norms[candidate_of]
        similarity += dot_products / np.where(norm_products > 0, norm_products, 1)

    bigrams = np.maximum(corpus.lengths - 1, 0)  # coco-caption measures length in bigrams
    length_differences = bigrams - bigrams[candidate_of]
    similarity *= np.exp(-(length_differences**2) / (2 * CIDER_SIGMA**2))

    reference_clip = corpus.sentence_clip[corpus.num_clips :]
    similarity_sums = np.bincount(reference_clip, weights=similarity[corpus.num_clips :])
    mean_similarity = similarity_sums / np.bincount(reference_clip)
    return (10 * mean_similarity / MAX_ORDER).tolist()
