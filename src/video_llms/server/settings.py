"""What the operator chooses, and the limits that are fixed."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

lazy from ..inference import check_count
lazy from ..media.sources import is_url

MEGABYTE = 2**20
MAX_JSON_BYTES = 128 * MEGABYTE  # a request's JSON is held in memory, and an upload is not
MAX_TEXT_CHARACTERS = 1_000_000  # of all of a request's messages and choices
MAX_ANSWER_TOKENS = 32_768
MAX_FRAME_PIXELS = 4096 * 4096
MAX_IMAGE_PIXELS = 2**27  # of all of a request's images
IDLE_SECONDS = 60  # that a client or a download may send nothing for


@dataclass(frozen=True)
class ServerSettings:
    """
    Attributes:
        host: The address to listen on. Any but loopback needs `api_key`.
        port: With 0, any that is free.
        name: The model's name in the API. By default its Hub id, or the name of its folder.
        api_key: What clients must send as their bearer token.
        batch_size: The most requests that the model answers together.
        max_queue: The most requests in progress, whether arriving, waiting or running. Any more get HTTP 429.
        max_upload: The largest video, in MB.
        max_minutes: The longest video that a client may send.
        allow_folders: A request may name the files in these.
        allow_urls: A request may have the server download a URL that lies under one of these.
        allow_origins: Web pages from these origins, such as `http://localhost:3000`, may call the server.
    """

    host: str = "127.0.0.1"
    port: int = 8000
    name: str | None = None
    api_key: str | None = field(default=None, repr=False)
    batch_size: int = 8
    max_queue: int = 64
    max_upload: int = 1024
    max_minutes: int = 240
    allow_folders: Sequence[str | os.PathLike] = ()
    allow_urls: Sequence[str] = ()
    allow_origins: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not 0 <= self.port < 2**16:
            raise ValueError(f"The port must be from 0 to {2**16 - 1}, got {self.port}.")
        for name in ("batch_size", "max_queue", "max_upload", "max_minutes"):
            check_count(getattr(self, name), name)
        key = self.api_key
        if key and not (key.isascii() and key.isprintable() and key == key.strip()):
            raise ValueError("The key has a character that an HTTP header cannot hold.")
        # A string would be read letter by letter, and its "/" would allow every file.
        for name in ("allow_folders", "allow_urls", "allow_origins"):
            if isinstance(getattr(self, name), str | os.PathLike):
                raise TypeError(f"{name} must be a list.")

        for folder in self.allow_folders:
            # An empty name, as from a variable that is not set, would mean the working directory.
            if not (folder and Path(folder).expanduser().is_dir()):
                raise ValueError(f"{os.fspath(folder)!r}: no such folder.")
        for url in self.allow_urls:
            if not _is_plain_url(url):
                raise ValueError("An allowed URL has no password or query, as in https://example.com/videos/.")
        for origin in self.allow_origins:
            if not _is_plain_url(origin) or urlsplit(origin).path:
                raise ValueError(f"An origin has no path, as in http://localhost:3000, got {origin!r}.")

    @property
    def max_video_bytes(self) -> int:
        return self.max_upload * MEGABYTE


def _is_plain_url(url: str) -> bool:
    parts = urlsplit(url)
    return is_url(url) and bool(parts.hostname) and not (parts.query or parts.fragment or "@" in parts.netloc)
