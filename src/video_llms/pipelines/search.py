"""The `video-search` pipeline."""

import os
from collections.abc import Sequence
from numbers import Real
from pathlib import Path
from typing import Any

from transformers import AutoConfig, AutoModel, PreTrainedModel

from ..data import Segment, find_videos
from ..defaults import DEFAULT_SEARCH_RESULTS
from ..hardware import best_device, best_dtype
from ..inference import Stretch, check_count
from ..media import EncodedVideo, ImageFiles, is_frame_folder
from ..media.sources import is_path
from ..models.mvgpt.heads import MVGPTForRetrieval, saved_head_class
from ..search import FOUND, DualEncoder, Match, VideoIndex
from ..search.retrieval import RetrievalHeadEncoder
from ..text import check_text
from .arguments import checked_transcript
from .base import VideoPipeline
from .task import is_list_of_videos

SEARCH_DEFAULTS: dict[str, Any] = {"top_k": DEFAULT_SEARCH_RESULTS, "min_score": FOUND}
SEARCH_DEFAULTS |= dict.fromkeys(("transcript", "start", "end", "frame_rate"))


class DualEncoderLoader:
    """Loads in the hardware's best precision unless told one."""

    @classmethod
    def from_pretrained(cls, name: str, dtype: Any = "auto", **kwargs: Any) -> PreTrainedModel:
        dtype = best_dtype(best_device()) if dtype == "auto" else dtype
        config = kwargs.get("config") or AutoConfig.from_pretrained(name)
        return (saved_head_class(config) or AutoModel).from_pretrained(name, dtype=dtype, **kwargs)


class VideoSearchPipeline(VideoPipeline):
    """Finds the stretches of videos that show something, or in which it is said.

    A video is read once, into an index on disk. The model is any dual encoder of pictures and text, or a trained
    `MVGPTForRetrieval`.

    Args:
        index: The folder in which the index is kept. By default, it is in the Hugging Face cache.

    Example:
        >>> pipeline("video-search")("clip.mp4", "a giraffe eats leaves")
        []
    """

    def __init__(self, *args: Any, index: str | os.PathLike | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        encoder_class = RetrievalHeadEncoder if isinstance(self.model, MVGPTForRetrieval) else DualEncoder
        encoder = encoder_class.from_loaded(self.model, self.processor)
        self.index = VideoIndex(index, encoder)

    def __call__(self, videos: Any, query: str | Sequence[str], **options: Any) -> Any:
        """
        Args:
            videos: Anything that `load_video` takes, a folder of videos, or a list of either. A broken file in a folder
                or a list is named in a warning, and skipped.
            query: What to find, or a list of such queries.
            top_k: The most results for a query. 5 by default.
            min_score: The lowest score that counts as found. 0.5 by default. With 0, there is always a result.
            transcript: For one video, its speech as `load_transcript` gives it. False searches only the picture. By
                default, the speech is looked up.
            start, end: The window to search, in seconds.
            frame_rate: As for `load_video`.

        Returns:
            A list of `{"video", "start", "end", "score"}`, best first, or one such list for each of a list of queries.
            A result that was found by its speech has the `text` too. The list is empty if nothing matches.
        """
        options = SEARCH_DEFAULTS | self._preprocess_params | self._sanitize_parameters(**options)[0]
        queries = [check_text(it, "query") for it in (query if isinstance(query, list | tuple) else [query])]
        sources = videos_in(videos)
        text, cues = checked_transcript(options["transcript"])
        if text or (cues and len(sources) > 1):
            raise ValueError("transcript must be False, or the timed cues of one video as load_transcript gives them.")

        window = {name: options[name] for name in ("start", "end", "frame_rate")}
        stretches = [Stretch(source, **window) for source in sources]
        speech = cues or text is None
        collection = self.index.collection(stretches, speech, skip_broken=sources[0] is not videos)
        results = []
        for one_query in queries:
            matches = collection.search(one_query, options["top_k"], options["min_score"])
            results.append([_as_dict(match, sources[match.video]) for match in matches])
        return results if isinstance(query, list | tuple) else results[0]

    def clear_cache(self) -> None:
        """Free the vectors that were kept in memory for later calls. The index on disk stays."""
        self.index.clear_cache()

    def _sanitize_parameters(self, **options: Any) -> tuple[dict, dict, dict]:
        if unknown := options.keys() - SEARCH_DEFAULTS:
            raise TypeError(f"Unknown argument {min(unknown)!r}. The options are {', '.join(SEARCH_DEFAULTS)}.")
        options = {name: value for name, value in options.items() if value is not None}
        check_count(options.get("top_k"), "top_k")
        min_score = options.get("min_score", FOUND)
        if not (isinstance(min_score, Real) and 0 <= float(min_score) <= 1):
            raise ValueError(f"min_score must be a number from 0 to 1, got {min_score!r}.")
        return options, {}, {}

    # transformers asks for these three steps, but a search is not one pass of one input through a model.
    preprocess = _forward = postprocess = None


def videos_in(videos: Any) -> list[Any]:
    """Each video once. A folder stands for every video under it."""
    found = []
    for item in videos if is_list_of_videos(videos) else [videos]:
        folder = Path(item).expanduser() if is_path(item) else None
        if folder and folder.is_dir() and not is_frame_folder(folder):
            inside = find_videos(folder)
            if not inside:
                raise ValueError(f"{item}: holds no videos.")
            found += inside
        else:
            found.append(item)
    if not found:
        raise ValueError("The list of videos is empty.")
    return list({Segment(video).key: video for video in found}.values())


def video_name(video: Any) -> str:
    """What a result calls its video: the path as it was given, or a URL without its password."""
    return video.name if isinstance(video, EncodedVideo | ImageFiles) else Segment(video).name


def _as_dict(match: Match, video: Any) -> dict[str, Any]:
    result = {"video": video_name(video), "start": round(match.start, 3), "end": round(match.end, 3)}
    result["score"] = match.score
    if match.text is not None:
        result["text"] = match.text
    return result
