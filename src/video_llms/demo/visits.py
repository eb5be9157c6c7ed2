"""Each open page's video and results, in a folder that only its own browser can read."""

import secrets
import shutil
import threading
from dataclasses import dataclass, field
from pathlib import Path

from ..media import VideoError, draw_tracks, plays_in_browser, video_duration

MEDIA_ROUTE = "/media"


@dataclass
class Visit:
    """
    Attributes:
        owner: The browser's secret, from its cookie.
        name: What the visitor calls the video.
        conversation: Each question and its answer.
    """

    folder: Path
    owner: str | None
    name: str
    duration: float = 0.0
    conversation: list[tuple[str, str]] = field(default_factory=list)

    @property
    def video(self) -> Path:
        return self.folder / "video"

    def new_file(self, suffix: str) -> Path:
        """Each has a name of its own, so that a browser never shows an earlier one."""
        return self.folder / f"{secrets.token_hex(8)}{suffix}"

    def url(self, path: Path) -> str:
        return f"{MEDIA_ROUTE}/{self.folder.name}/{path.name}"

    def describe(self, error: Exception) -> str:
        """The error, with the visitor's name for the video in place of its path here."""
        return str(error).replace(str(self.video), self.name)

    def playable(self) -> Path:
        if plays_in_browser(self.video):
            return self.video
        draw_tracks(self.video, [], copy := self.new_file(".mp4"))
        return copy


class Visits:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._by_page: dict[str, Visit] = {}
        self._lock = threading.Lock()

    def begin(self, page: str, owner: str | None, upload: Path) -> Visit:
        """Take over an upload. If it is a video, it replaces the page's last one."""
        visit = Visit(self._root / secrets.token_hex(16), owner, upload.name)
        visit.folder.mkdir(parents=True)
        try:
            upload.rename(visit.video)
            visit.duration = video_duration(visit.video)
        except (VideoError, OSError) as error:
            shutil.rmtree(visit.folder)
            lost = f"{visit.name}: could not be read. Upload it again"
            raise ValueError(lost if isinstance(error, OSError) else visit.describe(error)) from None
        self.end(page)
        with self._lock:
            self._by_page[page] = visit
        return visit

    def of(self, page: str) -> Visit:
        if not (visit := self._by_page.get(page)):
            raise ValueError("Upload a video first.")
        return visit

    def end(self, page: str) -> None:
        with self._lock:
            visit = self._by_page.pop(page, None)
        if visit:
            shutil.rmtree(visit.folder, ignore_errors=True)

    def find(self, owner: str | None, folder: str, name: str) -> Path | None:
        with self._lock:
            own = [it for it in self._by_page.values() if owner and it.owner == owner and it.folder.name == folder]
        return next((path for visit in own for path in visit.folder.iterdir() if path.name == name), None)
