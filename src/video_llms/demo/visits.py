"""Each open page's video, jobs and results, in a folder that only its own browser can read."""

import secrets
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from ..media import EncodedVideo, VideoError, clear_cache, open_source
from ..media.whisper import forget_speech
from ..search import IndexStore
from .jobs import Job, Kind, State
from .results import Download

# A page says when it closes, unless its browser crashes or is offline. It then counts as closed after this silence.
SILENT_SECONDS = 600
MAX_QUESTIONS = 100
MAX_WAITING_QUESTIONS = 8


@dataclass(frozen=True)
class Page:
    """One open page.

    Attributes:
        owner: Its browser's secret, from a cookie.
    """

    owner: str
    id: str


@dataclass(eq=False)
class Visit:
    """One video in one page.

    Attributes:
        name: What the visitor calls the video.
        player_url: None until there is a file that a browser can play.
        jobs: The conversation's questions, and the latest job of each other kind. The list is replaced, never changed.
    """

    page: Page
    folder: Path
    name: str
    duration: float = 0.0
    player_url: str | None = None
    jobs: list[Job] = field(default_factory=list)
    heard_at: float = field(default_factory=time.monotonic)

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def video(self) -> Path:
        return self.folder / "video"

    def file_of(self, job: Job, suffix: str) -> Path:
        """Each job's files have names of their own, so that a browser never shows an earlier one."""
        return self.folder / f"{job.id}{suffix}"

    def url(self, path: Path) -> str:
        return f"/media/{self.id}/{path.name}"

    def download(self, label: str, path: Path, content: str) -> Download:
        """It is saved under a name such as `holiday.captions.vtt`."""
        return Download(label, f"{PurePath(self.name).stem}.{content}{path.suffix}", self.url(path))

    def find_job(self, job_id: str) -> Job | None:
        return next((job for job in self.jobs if job.id == job_id), None)

    def add_job(self, job: Job) -> None:
        """A question joins the conversation. Any other job replaces the last of its kind."""
        questions = [other for other in self.jobs if other.kind is Kind.ASK]
        if job.kind is not Kind.ASK:
            self.remove_jobs(job.kind)
        elif len(questions) >= MAX_QUESTIONS:
            raise ValueError(f"A conversation may have {MAX_QUESTIONS} questions. Start a new one.")
        elif sum(question.state is State.WAITING for question in questions) >= MAX_WAITING_QUESTIONS:
            raise ValueError(f"{MAX_WAITING_QUESTIONS} questions are waiting already. Ask again when one is answered.")
        self.jobs = [*self.jobs, job]

    def remove_jobs(self, kind: Kind) -> None:
        removed = [job for job in self.jobs if job.kind is kind]
        self.jobs = [job for job in self.jobs if job.kind is not kind]
        # The last first, or a waiting job would start when the one before it stops.
        for job in reversed(removed):
            job.stop()
            for path in self.folder.glob(f"{job.id}.*"):
                with suppress(OSError):  # Windows cannot delete an open file. It then goes with the folder.
                    path.unlink()


class Visits:
    """
    Args:
        index: Where searches keep what they have read of these videos.
    """

    def __init__(self, root: Path, index: IndexStore) -> None:
        self._root = root
        self._index = index
        self._by_page: dict[Page, Visit] = {}
        self._lock = threading.Lock()

    @contextmanager
    def arriving(self, page: Page, name: str) -> Iterator[Visit]:
        """An empty folder for a video. It is deleted unless the block goes on to `begin` the visit."""
        visit = Visit(page, self._root / secrets.token_hex(16), name)
        visit.folder.mkdir(parents=True)
        try:
            yield visit
        finally:
            if self._by_page.get(page) is not visit:
                shutil.rmtree(visit.folder, ignore_errors=True)

    def begin(self, visit: Visit) -> None:
        """It replaces its page's last visit."""
        visit.heard_at = time.monotonic()
        with self._lock:
            last = self._by_page.get(visit.page)
            self._by_page[visit.page] = visit
        if last:
            self._erase(last)

    def of(self, page: Page) -> Visit | None:
        """A page that asks for its visit is still open."""
        visit = self._by_page.get(page)
        if visit:
            visit.heard_at = time.monotonic()
        return visit

    def find_file(self, owner: str, visit_id: str, name: str) -> Path | None:
        for visit in self._all():
            if visit.page.owner == owner and visit.id == visit_id:
                return next((path for path in visit.folder.glob("*") if path.name == name), None)
        return None

    def end(self, page: Page) -> None:
        with self._lock:
            visit = self._by_page.pop(page, None)
        if visit:
            self._erase(visit)

    def end_silent(self) -> None:
        for visit in self._all():
            if time.monotonic() - visit.heard_at > SILENT_SECONDS:
                self.end(visit.page)

    def close(self) -> None:
        for visit in self._all():
            self.end(visit.page)

    def _all(self) -> list[Visit]:
        with self._lock:
            return list(self._by_page.values())

    def _erase(self, visit: Visit) -> None:
        """Stop its jobs, and delete the video with all that was made from it."""
        for job in reversed(visit.jobs):
            job.stop()
        # A damaged sound track or index must not keep the video itself from being deleted.
        with suppress(VideoError, OSError), open_source(visit.video) as video:
            if isinstance(video, EncodedVideo):
                forget_speech(video)
        with suppress(OSError):
            self._index.remove(names=[str(visit.video)])
        clear_cache()  # an idle decoder would keep the deleted file open
        shutil.rmtree(visit.folder, ignore_errors=True)
