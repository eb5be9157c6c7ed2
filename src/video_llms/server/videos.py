"""Find the videos that a request's messages hold or name."""

import threading
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ..inference.backends.remote_messages import MAX_FRAMES
from ..inference.backends.served import UPLOAD_IS_GONE
from ..inference.requests import MAX_VIDEOS
from ..media import Clip, VideoError, fingerprint, video_duration
from ..media.sources import is_url
from .allowed import AllowedFiles, AllowedUrls
from .data_urls import ImageDecoder, decode_base64, decode_data_url, is_data_url
from .errors import field_error
from .protocol import ChatRequest, FilePart, FramesPart, ImagePart, TextPart, TimedFrames, VideoPart
from .settings import ServerSettings
from .store import StoredVideo, VideoStore

type AnyVideoPart = VideoPart | FilePart | FramesPart


@dataclass(frozen=True)
class SentVideo:
    """
    Attributes:
        turn: The index of its message.
        param: The field that it came in, which errors call it by.
        content: Referring to a stored video keeps its file from being deleted.
    """

    turn: int
    param: str
    content: StoredVideo | Path | Clip

    @property
    def source(self) -> Path | Clip:
        """What the pipeline is given. It is never the client's own text, which could name any file or URL."""
        return self.content.path if isinstance(self.content, StoredVideo) else self.content

    def hide_path(self, message: str) -> str:
        return message.replace(str(self.source), self.param) if isinstance(self.source, Path) else message


class VideoFinder:
    def __init__(self, store: VideoStore, settings: ServerSettings) -> None:
        self.store = store
        self.files = AllowedFiles(settings.allow_folders)
        self.urls = AllowedUrls(settings.allow_urls)
        self._clips: weakref.WeakValueDictionary[str, Clip] = weakref.WeakValueDictionary()
        self._clips_lock = threading.Lock()

    def find_all(self, chat: ChatRequest, should_stop: Callable[[], bool]) -> list[SentVideo]:
        parts = list(_video_parts(chat))
        if not parts:
            raise field_error("messages", "there is no video. Add a part of the type video_url, file or image_url.")
        if len(parts) > MAX_VIDEOS:
            raise field_error("messages", f"there are {len(parts):,} videos, and a request may have {MAX_VIDEOS}.")

        images = ImageDecoder()
        videos: list[SentVideo] = []
        for turn, param, part in parts:
            video = SentVideo(turn, param, self._find(part, param, images, should_stop))
            # Some clients attach the video to every turn. The model needs to see it only once.
            if not any(other.turn < turn and other.source == video.source for other in videos):
                _check_frame_count(video, chat)
                videos.append(video)
        return videos

    def _find(
        self, part: AnyVideoPart, param: str, images: ImageDecoder, should_stop: Callable[[], bool]
    ) -> StoredVideo | Path | Clip:
        if isinstance(part, FramesPart):
            clip = images.clip(part.frames.urls, part.frames.times, part.frames.duration, param)
            # The engine reads a clip once for the questions that have the very same object.
            digest = fingerprint(clip)
            with self._clips_lock:
                return self._clips.setdefault(digest, clip)
        if isinstance(part, FilePart):
            return self._find_file(part, param)

        url = part.video_url.url
        if is_data_url(url):
            return self.store.add([decode_data_url(url, param)], param)
        if is_url(url):
            return self.store.add(self.urls.download(url, param, should_stop), param)
        if url[:5].lower() == "file:":
            return self.files.find(url, param)
        raise field_error(param, "the URL must start with data:, or with an allowed file:, http: or https: address.")

    def _find_file(self, part: FilePart, param: str) -> StoredVideo:
        if (data := part.file.file_data) is not None:
            decode = decode_data_url if is_data_url(data) else decode_base64
            return self.store.add([decode(data, param)], param)
        video = self.store.find_upload(part.file.file_id or "")
        if video is None:
            raise field_error(param, "the server does not have that upload. Upload it again.", code=UPLOAD_IS_GONE)
        return video


def _video_parts(chat: ChatRequest) -> Iterator[tuple[int, str, AnyVideoPart]]:
    """Each video's turn, field and part. A message's images are the frames of one video, a second apart."""
    for turn, message in enumerate(chat.messages):
        param = f"messages[{turn}].content"
        urls = [part.image_url.url for part in message.content if isinstance(part, ImagePart)]
        if len(urls) > MAX_FRAMES:
            raise field_error(param, f"there are {len(urls):,} images, and a message may have {MAX_FRAMES}.")
        for index, part in enumerate(message.content):
            if not isinstance(part, TextPart | ImagePart):
                yield turn, f"{param}[{index}]", part
            elif isinstance(part, ImagePart) and urls:
                frames = TimedFrames(urls=urls, times=list(range(len(urls))), duration=len(urls))
                yield turn, param, FramesPart(type="frames", frames=frames)
                urls = []


def _check_frame_count(video: SentVideo, chat: ChatRequest) -> None:
    if chat.fps is None:
        return
    try:
        seconds = video_duration(video.source, end=chat.end or None) - (chat.start or 0)
    except VideoError as error:
        raise field_error("fps", video.hide_path(str(error)), code="invalid_video") from None
    if seconds * chat.fps > MAX_FRAMES:
        raise field_error("fps", f"it gives over {MAX_FRAMES} frames. Lower it, or set start and end.")
