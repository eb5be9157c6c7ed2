"""Confidence intervals for mean scores."""

from collections.abc import Hashable, Sequence

import numpy as np

RESAMPLES = 2000
RESAMPLES_AT_ONCE = 200  # bounds memory where every video's total is different


def bootstrap_interval(scores: Sequence[float] | np.ndarray, videos: Sequence[Hashable]) -> tuple[float, float]:
    """The mean's 95% bootstrap interval. Whole videos are resampled, as rows on one video are not independent."""
    number_by_video: dict[Hashable, int] = {}
    video_numbers = [number_by_video.setdefault(video, len(number_by_video)) for video in videos]
    num_videos = len(number_by_video)
    score_sums = np.bincount(video_numbers, scores)
    row_counts = np.bincount(video_numbers)

    # Videos with the same sum and count are interchangeable. So a resample only draws how many it takes from each such
    # group, and its cost does not grow with the number of videos.
    (group_sums, group_rows), group_sizes = np.unique([score_sums, row_counts], axis=1, return_counts=True)
    generator = np.random.default_rng(0)
    means = []
    for _ in range(RESAMPLES // RESAMPLES_AT_ONCE):
        draws = generator.multinomial(num_videos, group_sizes / num_videos, RESAMPLES_AT_ONCE)
        means.append((draws @ group_sums) / (draws @ group_rows))
    low, high = np.quantile(means, [0.025, 0.975])
    return float(low), float(high)
