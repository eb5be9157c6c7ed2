"""What the demo's buttons do. Each action runs as a job, and shows its result as it grows."""

import json
import math
from functools import cached_property
from pathlib import PurePath
from typing import Any

from ..inference import Stretch, answering_parts
from ..media import Cue, draw_tracks, encode_video, format_captions
from ..pipelines import GroundedVideoQuestionAnsweringPipeline, VideoCaptioningPipeline, VideoQuestionAnsweringPipeline
from ..pipelines.captioning import MIN_WINDOW_SECONDS
from ..pipelines.downloads import reporting_failed_downloads
from ..pipelines.explanation import explain_answers
from ..text import check_text
from .jobs import Job, Kind, State
from .partial_answers import AnswerWatcher
from .results import Moment, Result
from .visits import Visit

MAX_CAPTIONS = 720
MAX_MATCHES = 5
SUBTITLE_FORMATS = {".vtt": "WebVTT", ".srt": "SRT"}
FIRST_USE = "The first time, this may download models"


class Actions:
    def __init__(self, qa: VideoQuestionAnsweringPipeline) -> None:
        self.qa = qa
        self._answerer, self._answerer_processor = answering_parts(qa.model, qa.processor)
        self._model: dict[str, Any] = {"model": qa.model, "processor": qa.processor, "device": qa.device}
        # With a cache of its own, so that a timeline's windows do not push out the videos that people ask about.
        self._captioner = VideoCaptioningPipeline(**self._model, cache_bytes=1)

    @property
    def model_name(self) -> str:
        """Without the folders that lead to it, which are no business of a visitor's."""
        return PurePath(self.qa.model.name_or_path).name or type(self.qa.model).__name__

    @property
    def can_converse(self) -> bool:
        """A model that was trained on single questions is asked each question alone."""
        return not self.qa.engine.is_specialist

    @property
    def can_explain(self) -> bool:
        return hasattr(self._answerer, "explain")

    def check(self, visit: Visit, job: Job) -> None:
        """Raise ValueError for a mistake in the typing, so that it need not wait its turn to be reported."""
        if job.kind is Kind.CAPTION:
            _seconds_per_caption(job.text, visit.duration)
        elif job.kind is Kind.EXPLAIN and not self.can_explain:
            raise ValueError("This needs an IterCoTok model.")
        elif job.kind is not Kind.CONVERT:
            check_text(job.text, "search" if job.kind is Kind.SEARCH else "question")

    def run(self, visit: Visit, job: Job) -> None:
        actions = {
            Kind.ASK: self._ask,
            Kind.SEARCH: self._search,
            Kind.CAPTION: self._caption,
            Kind.TRACK: self._track,
            Kind.EXPLAIN: self._explain,
            Kind.CONVERT: self._convert,
        }
        with reporting_failed_downloads("A model that this needs"):
            actions[job.kind](visit, job)

    def _ask(self, visit: Visit, job: Job) -> None:
        history = _earlier_turns(visit) if self.can_converse else []
        watcher = AnswerWatcher(self._answerer_processor.tokenizer, lambda text: job.show(Result(text)))
        with job.step("Answering"):
            best = self.qa(visit.video, job.text, history=history, generate_kwargs={"stopping_criteria": [watcher]})[0]
        moments = tuple(Moment(moment["start"], moment["end"]) for moment in best["moments"])
        note = ""
        if best["finish_reason"] == "length":
            note = "The answer was cut at the token limit."
        elif not best["answer"]:
            note = "The model wrote nothing."
        job.show(Result(best["answer"], note, moments))

    def _search(self, visit: Visit, job: Job) -> None:
        # Questions use the same index, so the video is read once for both.
        with job.step(f"Searching. {FIRST_USE}"):
            matches = self.qa.index.collection([Stretch(visit.video)]).search(job.text, MAX_MATCHES)
        moments = []
        for match in matches:
            evidence = "Seen" if match.text is None else f"Said: “{match.text}”"
            moments.append(Moment(match.start, match.end, f"{evidence} (score {match.score:.2f})"))
        job.show(Result(note="" if moments else "That was not found in the video.", moments=tuple(moments)))

    def _caption(self, visit: Visit, job: Job) -> None:
        every = _seconds_per_caption(job.text, visit.duration)
        captions: list[Moment] = []
        with job.step("Captioning", "second", visit.duration) as step:
            for window in self._captioner.windows(visit.video, every):
                captions.append(Moment(window["start"], window["end"], window["caption"]))
                job.show(Result(moments=tuple(captions)))
                step.done = window["end"]

        cues = [Cue(caption.start, caption.end, caption.text) for caption in captions]
        downloads = []
        for suffix, label in SUBTITLE_FORMATS.items():
            path = visit.file_of(job, suffix)
            path.write_text("".join(format_captions(cues, suffix)), encoding="utf-8")
            downloads.append(visit.download(label, path, "captions"))
        job.show(Result(moments=tuple(captions), downloads=tuple(downloads)))

    def _track(self, visit: Visit, job: Job) -> None:
        with job.step(f"Following the target. {FIRST_USE}"):
            (result,) = self._tracker(visit.video, job.text)
        if not result["tracks"]:
            missing = f"no “{result['answer']}”" if result["answer"] else "nothing to track"
            job.show(Result(note=f"Found {missing} in the video."))
            return

        video_path = visit.file_of(job, ".mp4")
        with job.step("Drawing the boxes"):
            draw_tracks(visit.video, result["tracks"], video_path)
        boxes_path = visit.file_of(job, ".json")
        boxes_path.write_text(json.dumps([result], ensure_ascii=False), encoding="utf-8")
        downloads = (visit.download("video", video_path, "tracked"), visit.download("boxes", boxes_path, "tracks"))
        job.show(Result(result["answer"], video_url=visit.url(video_path), downloads=downloads))

    def _explain(self, visit: Visit, job: Job) -> None:
        with job.step("Answering"):
            # The picture shows frames of the whole video, so the answer must come from those.
            answer = self.qa(visit.video, job.text, search=False)[0]["answer"]
            picture = explain_answers(self._answerer, self._answerer_processor, visit.video, [job.text], [answer])
        path = visit.file_of(job, ".png")
        picture.save(path)
        download = visit.download("picture", path, "where-it-looked")
        job.show(Result(answer, picture_url=visit.url(path), downloads=(download,)))

    def _convert(self, visit: Visit, job: Job) -> None:
        path = visit.file_of(job, ".mp4")
        with job.step("Converting the video for your browser. You can ask about it meanwhile"):
            encode_video(visit.video, path)
        visit.player_url = visit.url(path)

    @cached_property
    def _tracker(self) -> GroundedVideoQuestionAnsweringPipeline:
        """Made on first use, as it may download a detector."""
        tracker = GroundedVideoQuestionAnsweringPipeline(**self._model, index=self.qa.index.store.path.parent)
        tracker.qa = self.qa
        return tracker


def _earlier_turns(visit: Visit) -> list[dict[str, str]]:
    """Questions that failed or were stopped are left out."""
    turns = []
    for job in visit.jobs:
        if job.kind is Kind.ASK and job.state is State.DONE:
            turns.append({"role": "user", "content": job.text})
            turns.append({"role": "assistant", "content": job.result.text})
    return turns


def _seconds_per_caption(text: str, duration: float) -> float:
    # Rounded up to a tenth, so that the number in the message is itself allowed.
    shortest = max(math.ceil(10 * duration / MAX_CAPTIONS) / 10, MIN_WINDOW_SECONDS)
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not shortest <= seconds < math.inf:
        raise ValueError(f"Give a number of seconds, {shortest:g} or more for this video.")
    return seconds
