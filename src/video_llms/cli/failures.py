"""One line for a failure that is the user's to mend. Any other is a bug, and keeps its traceback."""

import io
import re
from collections.abc import Iterator

lazy from safetensors import SafetensorError
lazy from torch import OutOfMemoryError

lazy from ..models.adapter_base import AdapterError

# Libraries written in C++ or Rust report these with no type of their own, and a worker's errors arrive as text.
DISK_FULL = re.compile(
    r"No space left on device|Disk quota exceeded|File too large|database or disk is full"
    r"|PytorchStreamWriter failed|unexpected pos \d+ vs \d+|iostream error"
)
OUT_OF_MEMORY = re.compile(
    r"can't allocate memory|Cannot allocate memory|not enough memory|std::bad_alloc"
    r"|(CUDA|MPS backend|XPU|CUDA error:) out of memory|_STATUS_ALLOC_FAILED|\bMemoryError\b|killed by signal: Killed"
)
TOO_DEEP = re.compile(r"recursion limit exceeded|\bRecursionError\b")


def describe_failure(error: BaseException) -> str | None:
    """None if the error is not of a kind that the user can mend."""
    for cause in _causes(error):
        message = _message(cause)
        if isinstance(cause, MemoryError | OutOfMemoryError) or _reports(cause, OUT_OF_MEMORY):
            return f"Out of memory. Use fewer frames, a smaller batch or a smaller model. {message}".strip()
        if _reports(cause, DISK_FULL) and not (isinstance(cause, OSError) and cause.errno is None):
            return f"A file could not be written; is the disk full? {message}"
        if isinstance(cause, RecursionError) or _reports(cause, TOO_DEEP):
            return f"{_json_file(cause) or 'An input'}: is nested too deeply to read."
    # These errors' own messages name the input and the cause.
    if isinstance(error, ValueError | OSError | ImportError | SafetensorError | AdapterError):
        return _message(error)
    return None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """Libraries wrap a failure in an error of their own, as `datasets` does with pyarrow's."""
    while error is not None:
        yield error
        error = error.__cause__


def _reports(error: BaseException, pattern: re.Pattern) -> bool:
    # Our own ValueErrors quote the user's text, which could say anything.
    is_ours = isinstance(error, ValueError) and "Traceback" not in str(error)
    return not is_ours and bool(pattern.search(str(error)))


def _message(error: BaseException) -> str:
    """On one line. Of a traceback inside it, from a worker or from `transformers.pipeline`, only the error is kept."""
    message = str(error)
    if "Traceback (most recent call last):" in message:
        last_traceback = message.rpartition("Traceback (most recent call last):")[2]
        # A traceback's frames are indented, and its error is not.
        message = " ".join(line for line in last_traceback.splitlines() if not line.startswith(" "))
        message = re.sub(r"^\s*[\w.]+: ", "", message)
    return " ".join(message.split())


def _json_file(error: BaseException) -> str | None:
    """The parser never learns the name of its file, but the library function that called it has the file at hand."""
    name = None
    traceback = error.__traceback__
    while traceback is not None:
        for value in traceback.tb_frame.f_locals.values():
            if isinstance(value, io.IOBase) and str(getattr(value, "name", "")).endswith((".json", ".jsonl")):
                name = value.name  # type: ignore[attr-defined]
        traceback = traceback.tb_next
    return name
