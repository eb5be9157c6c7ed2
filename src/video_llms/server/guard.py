"""Who may call the server, and how much they may send. All of it is checked before a body is read."""

import asyncio
import ipaddress
import secrets
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..pipelines.remote import KEY_VARIABLE
from .errors import ApiError
from .settings import IDLE_SECONDS, MAX_JSON_BYTES, MEGABYTE, ServerSettings

HEALTH_PATH = "/health"
FILES_PATH = "/v1/files"
# Room for what surrounds a video of the largest size: a form's fields, or the question.
SPARE_BYTES = MEGABYTE


class Guard:
    """Starlette's own checks of the host and of a body's size answer in plain text, and not in OpenAI's shape."""

    def __init__(self, app: ASGIApp, settings: ServerSettings) -> None:
        self.app = app
        self.settings = settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        body = LimitedBody(receive, *self._body_limit(scope["path"]))
        try:
            if not self.settings.api_key:
                self._check_is_local(headers)
            elif scope["path"] != HEALTH_PATH:
                self._check_key(headers, self.settings.api_key)
            body.check_size(int(headers.get("content-length", 0)))
        except ApiError as error:
            await error.response()(scope, receive, send)
            return
        await self.app(scope, body.receive, send)

    def _check_key(self, headers: Headers, key: str) -> None:
        scheme, _, sent = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not secrets.compare_digest(sent.strip().encode(), key.encode()):
            message = "The key is missing or wrong. Send it as 'Authorization: Bearer KEY'."
            raise ApiError(message, 401, "invalid_api_key", headers={"WWW-Authenticate": "Bearer"})

    def _check_is_local(self, headers: Headers) -> None:
        """Any web page that the operator opens can send requests to loopback."""
        # A site can point a name of its own at this machine. Its requests then carry that name.
        if not _names_loopback(headers.get("host", "")):
            message = f"With no key, the server answers only as localhost. For other names, set ${KEY_VARIABLE}."
            raise ApiError(message, 403, "host_not_allowed")
        # A browser names the page's origin in every request that could start work.
        if "origin" in headers and headers["origin"] not in self.settings.allow_origins:
            message = "A web page may call the server only if its origin is listed with --allow-origin."
            raise ApiError(message, 403, "origin_not_allowed")

    def _body_limit(self, path: str) -> tuple[int, str]:
        """The most bytes, and what to say to a client that sends more."""
        too_large = f"The request is too large. A video can have at most {self.settings.max_upload:,} MB."
        if path == FILES_PATH:
            return self.settings.max_video_bytes + SPARE_BYTES, too_large
        in_base64 = self.settings.max_video_bytes * 4 // 3 + SPARE_BYTES
        if in_base64 <= MAX_JSON_BYTES:
            return in_base64, too_large
        return MAX_JSON_BYTES, f"The request is over {MAX_JSON_BYTES // MEGABYTE} MB. Upload the video to {FILES_PATH}."


class LimitedBody:
    """A body need not state its length, so its bytes are counted too."""

    def __init__(self, receive: Receive, max_bytes: int, refusal: str) -> None:
        self._receive = receive
        self._max_bytes = max_bytes
        self._refusal = refusal
        self._received_bytes = 0
        self._has_ended = False

    def check_size(self, size: int) -> None:
        if size > self._max_bytes:
            raise ApiError(self._refusal, 413, "too_large")

    async def receive(self) -> Message:
        if self._has_ended:  # all that can still come is the news that the client has gone
            return await self._receive()
        try:
            # A stalled client would otherwise keep its place in the queue for ever.
            message = await asyncio.wait_for(self._receive(), IDLE_SECONDS)
        except TimeoutError:
            raise ApiError(f"The request stalled for {IDLE_SECONDS} seconds.", 408) from None
        self._received_bytes += len(message.get("body", b""))
        self.check_size(self._received_bytes)
        self._has_ended = not message.get("more_body")
        return message


def _names_loopback(host_header: str) -> bool:
    try:
        name = urlsplit(f"//{host_header}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
