"""Answer a question, then track the answer."""

from .pipeline import DEFAULT_DETECTOR, GroundedVideoQuestionAnsweringPipeline

__all__ = ["DEFAULT_DETECTOR", "GroundedVideoQuestionAnsweringPipeline"]
