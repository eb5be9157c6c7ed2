"""`apply_chat_template` for our architectures, which read one question about one video."""

from collections.abc import Mapping, Sequence
from typing import Any

from .auto_map import SavedProcessor

# The processor adds the rest of the prompt, so a conversation renders as its bare question.
CHAT_TEMPLATE = """
{%- if messages | length != 1 or messages[0].role != "user" -%}
    {{ raise_exception("This model reads one message of the user's, with no history and no system prompt.") }}
{%- elif messages[0].content is string -%}
    {{ messages[0].content }}
{%- else -%}
    {{ messages[0].content | selectattr("type", "equalto", "text") | map(attribute="text") | join(" ") }}
{%- endif -%}
""".strip()

type Conversation = Sequence[Mapping[str, Any]]


class ChatProcessor(SavedProcessor):
    caption_prompt: str

    def __init__(self, *args: Any, chat_template: str | None = None, **kwargs: Any) -> None:
        super().__init__(*args, chat_template=chat_template or CHAT_TEMPLATE, **kwargs)

    def apply_chat_template(
        self,
        conversation: Conversation | Sequence[Conversation],
        chat_template: str | None = None,
        *,
        add_generation_prompt: bool = False,
        tokenize: bool = False,
        return_dict: bool = False,
        processor_kwargs: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> Any:
        """The question of a conversation or of each in a batch, or with `tokenize` the inputs of `generate`.

        A message with a video and no text asks for a caption.

        Args:
            add_generation_prompt: The prompt always ends where the answer starts, with or without this.
            processor_kwargs, kwargs: For a call of the processor, such as `return_tensors` and `num_frames`.
        """
        is_batch = bool(conversation) and not isinstance(conversation[0], Mapping)
        conversations: Any = conversation if is_batch else [conversation]
        rendered = super().apply_chat_template(conversations, chat_template)
        questions = [question or self.caption_prompt for question in rendered]
        if not tokenize:
            return questions if is_batch else questions[0]

        videos = [_only_video(messages[0]) for messages in conversations]
        inputs = self(videos=videos, text=questions, **kwargs, **(processor_kwargs or {}))
        return inputs if return_dict else inputs["input_ids"]


def _only_video(message: Mapping[str, Any]) -> Any:
    blocks = [] if isinstance(message["content"], str) else message["content"]
    videos = []
    for block in blocks:
        if block["type"] == "video":
            videos += [block[key] for key in ("video", "url", "path") if block.get(key) is not None]
        elif block["type"] != "text":
            raise ValueError(f"This model reads a video and text, and not content of the type {block['type']!r}.")
    if len(videos) != 1:
        raise ValueError(f"A message must have one video, got {len(videos)}.")
    return videos[0]
