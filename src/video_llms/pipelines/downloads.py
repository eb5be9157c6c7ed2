"""Say that a download failed, where transformers blames the model's name or shows a raw HTTP error."""

from collections.abc import Iterator
from contextlib import contextmanager

from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.utils import httpx


@contextmanager
def reporting_failed_downloads(subject: str) -> Iterator[None]:
    """A failure of the network or of the Hub becomes an OSError about `subject`. Other errors pass as they are."""
    try:
        yield
    except (OSError, httpx.TransportError) as error:
        reason = _network_failure(error)
        if reason is None:
            raise
        raise OSError(f"{subject} could not be downloaded: {reason}. Check the network, and try again.") from error


def _network_failure(error: BaseException | None) -> str | None:
    while error is not None:
        if isinstance(error, httpx.TimeoutException):
            return "the Hub did not answer in time"
        if isinstance(error, httpx.TransportError):
            return "the connection to the Hub failed"
        # For a wrong name or a gated model, transformers' own message is the better one.
        if isinstance(error, HfHubHTTPError) and error.response.is_server_error:
            return f"the Hub answered with error {error.response.status_code}"
        error = error.__cause__
    return None
