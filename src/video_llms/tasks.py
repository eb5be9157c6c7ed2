"""The names under which the pipelines are registered."""

QA = "video-question-answering"
CAPTIONING = "video-captioning"
TRACKING = "grounded-video-question-answering"
