"""Read a `conversations` or `messages` cell as questions with their answers."""

import re
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .cells import cell_text
from .errors import TableError

ROLES = {
    **dict.fromkeys(("human", "user"), "user"),
    **dict.fromkeys(("gpt", "assistant", "model", "bot"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
}
# Where the video goes in the prompt. LLaVA's video data writes `<image>`.
PLACEHOLDER = re.compile(r"\s*(?:<(?:video|image)>\s*)+")
# The usual "You are a helpful assistant." is dropped: it asks for nothing, and is absent when the model is used.
STOCK_INSTRUCTION = re.compile(r"you are( (an?|helpful|ai|video|assistant))+\.?", re.IGNORECASE)


@dataclass
class Exchange:
    """A user's turn, and the reply if there is one. With no question, the reply is a caption."""

    question: str | None
    answer: str | None = None


@dataclass
class Conversation:
    exchanges: list[Exchange]
    videos: list[Any]  # the videos that are named inside the turns


def read_conversation(turns: list, header: str) -> Conversation:
    """A system message is prefixed to the questions after it, because a row has no column for it."""
    conversation = Conversation(exchanges=[], videos=[])
    exchanges = conversation.exchanges
    instructions = []
    for number, turn in enumerate(turns, 1):
        where = f"turn {number} of the {header!r} cell"
        role, content = _role_and_content(turn, where)
        text, videos = _text_and_videos(content, header, where)
        conversation.videos += videos

        awaits_reply = bool(exchanges) and exchanges[-1].answer is None
        if role == "system":
            if text and not STOCK_INSTRUCTION.fullmatch(text):
                instructions.append(text)
        elif role == "user" and not awaits_reply:
            question = PLACEHOLDER.sub(" ", text).strip()
            question = "\n".join([*instructions, question]).strip()
            exchanges.append(Exchange(question or None))
        elif role == "assistant" and awaits_reply:
            exchanges[-1].answer = text
        else:
            raise TableError(f"{where} is out of order: the user and the assistant must take turns, the user first")

    if not exchanges:
        raise TableError(f"the {header!r} cell has no turn from the user")
    return conversation


def _role_and_content(turn: Any, where: str) -> tuple[str, Any]:
    if not isinstance(turn, Mapping):
        raise TableError(f"{where} must be an object with a role and content, got {reprlib.repr(turn)}")
    speaker = turn.get("role") or turn.get("from")
    if not isinstance(speaker, str) or speaker.casefold() not in ROLES:
        raise TableError(f"{where} must be from the user, the assistant or the system, got {reprlib.repr(speaker)}")
    content = turn.get("content")
    if content is None:
        content = turn.get("value")
    return ROLES[speaker.casefold()], content


def _text_and_videos(content: Any, header: str, where: str) -> tuple[str, list[Any]]:
    """Content is text, or a list of parts as chat templates take them."""
    if not isinstance(content, list):
        return cell_text(content, header) or "", []

    texts = []
    videos = []
    for part in content:
        kind = part.get("type") if isinstance(part, Mapping) else None
        if kind == "text":
            texts.append(cell_text(part.get("text"), header) or "")
        elif kind in ("video", "video_url"):
            video = next((part[key] for key in (kind, "path", "url") if part.get(key) is not None), None)
            if isinstance(video, Mapping) and "url" in video:
                video = video["url"]
            if any(part.get(key) is not None for key in ("video_start", "video_end")):
                raise TableError(f"{where} cuts its video; give the times in 'start' and 'end' columns")
            if video is not None:
                videos.append(video)
        else:
            raise TableError(f"{where} has a part that is neither text nor a video: {reprlib.repr(part)}")
    return "\n".join(texts).strip(), videos
