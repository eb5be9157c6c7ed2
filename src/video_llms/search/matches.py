"""What a search finds."""

import math
from dataclasses import dataclass

from ..defaults import FOUND as FOUND


@dataclass(frozen=True)
class Match:
    """A stretch of one video that fits a query. Times are in seconds.

    Attributes:
        video: Its place among the videos that were searched.
        log_odds: 0 on the line between found and not found. Pictures and speech share this scale.
        peak: When it fits best.
        text: What is said, if it was found by that.
    """

    video: int
    start: float
    end: float
    log_odds: float
    peak: float
    text: str | None = None

    @property
    def score(self) -> float:
        return (1 + math.tanh(self.log_odds / 2)) / 2  # the sigmoid, in a form that cannot overflow

    def overlaps(self, other: Match) -> bool:
        return self.video == other.video and self.start < other.end and other.start < self.end
