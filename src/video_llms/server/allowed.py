"""The server's own files, and other servers' URLs. A request gets only those that the operator has listed."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote, urljoin, urlsplit

import requests
import urllib3
from requests.adapters import HTTPAdapter

from ..media.sidecars import subtitle_files_beside
from ..media.sources import CHUNK_BYTES, is_url
from ..media.stills import is_still_image
from .errors import ApiError, client_gone, field_error
from .settings import IDLE_SECONDS

MAX_REDIRECTS = 5
MAX_DOWNLOAD_SECONDS = 600
DEFAULT_PORTS = {"http": 80, "https": 443}


class AllowedFiles:
    def __init__(self, folders: Sequence[str | os.PathLike]) -> None:
        self.folders = [Path(folder).expanduser().resolve() for folder in folders]

    def find(self, url: str, param: str) -> Path:
        """The file that a `file:` URL names. The refusal is the same whether or not a forbidden file exists."""
        try:
            path = Path.from_uri(url)
            is_allowed = self._is_inside(path)
        except ValueError, OSError:
            is_allowed = False
        if not is_allowed:
            raise _refusal(param, "the server may not read that file", "--allow-folder")

        # Not a folder of frames, because any image in it could be a link.
        if not os.path.isfile(path):  # noqa: PTH113
            raise field_error(param, "there is no such file.", code="invalid_video")
        path = path.resolve()
        if is_still_image(path):
            raise field_error(param, "is a still image. Send it as an image_url part.", code="invalid_video")
        # The subtitles beside a video are read too, and an answer can quote them.
        if not all(map(self._is_inside, subtitle_files_beside(path))):
            raise _refusal(param, "the server may not read that video's subtitle file", "--allow-folder")
        return path

    def _is_inside(self, path: Path) -> bool:
        """Links and `..` are followed first."""
        return any(path.resolve().is_relative_to(folder) for folder in self.folders)


class AllowedUrls:
    def __init__(self, prefixes: Sequence[str]) -> None:
        self.prefixes = [_place(_prepared(prefix)) for prefix in prefixes]

    def download(self, url: str, param: str, should_stop: Callable[[], bool]) -> Iterator[bytes]:
        deadline = time.monotonic() + MAX_DOWNLOAD_SECONDS
        try:
            # An adapter makes one request. A session would also read a redirect's body, however large.
            with closing(HTTPAdapter()) as adapter, self._open(adapter, url, param) as response:
                # `read1` gives whatever has come, so a slow trickle cannot put off these checks.
                while chunk := response.raw.read1(CHUNK_BYTES, decode_content=True):
                    if should_stop():
                        raise client_gone()
                    if time.monotonic() > deadline:
                        raise _failure(param, f"it took over {MAX_DOWNLOAD_SECONDS} seconds")
                    yield chunk
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            raise _failure(param, type(error).__name__) from None

    def _open(self, adapter: HTTPAdapter, url: str, param: str) -> requests.Response:
        """A redirect is followed only to another allowed URL."""
        request = self._allowed_request(url)
        if request is None:
            raise _refusal(param, "the server may not fetch that URL", "--allow-url")
        for _ in range(MAX_REDIRECTS + 1):
            response = adapter.send(request, stream=True, timeout=IDLE_SECONDS)
            if response.status_code == 200:
                return response
            response.close()
            if not response.is_redirect:
                raise _failure(param, f"HTTP {response.status_code}")
            request = self._allowed_request(response.headers["location"], base=response.url)
            if request is None:
                raise _refusal(param, "that URL redirects to one that the server may not fetch", "--allow-url")
        raise _failure(param, "too many redirects")

    def _allowed_request(self, url: str, base: str = "") -> requests.PreparedRequest | None:
        try:
            request = _prepared(urljoin(base, url))
            place = _place(request)
        except ValueError:
            return None
        return request if any(place[: len(prefix)] == prefix for prefix in self.prefixes) else None


def _prepared(url: str) -> requests.PreparedRequest:
    if not is_url(url):
        raise ValueError("A URL must start with http:// or https://.")
    return requests.Request("GET", url).prepare()


def _place(request: requests.PreparedRequest) -> tuple[str | int | None, ...]:
    """The scheme, host, port and each name in the path, read from the URL as it will be sent."""
    parts = urlsplit(request.url or "")
    path = unquote(parts.path)
    names = [name for name in path.split("/") if name]
    # Some servers take each of these for a step up, out of the allowed path: `..%2f`, `..;`, `..\` and `%252e%252e`.
    may_climb = any(name.startswith("..") for name in names) or "\\" in path or unquote(path) != path
    if may_climb or "@" in parts.netloc:
        raise ValueError("A URL may not have a password, or a path that steps up.")
    return parts.scheme, parts.hostname, parts.port or DEFAULT_PORTS[parts.scheme], *names


def _refusal(param: str, cause: str, option: str) -> ApiError:
    advice = f"Send the video as a data URL or an upload, or have the operator list it with {option}."
    return field_error(param, f"{cause}. {advice}", 403, "source_not_allowed")


def _failure(param: str, cause: str) -> ApiError:
    return field_error(param, f"the download failed ({cause}).", code="download_failed")
