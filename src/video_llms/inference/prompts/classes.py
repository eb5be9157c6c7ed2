"""Prompts for a head that picks one of a fixed set of answers."""

from typing import Any

from transformers import PreTrainedModel

from ..requests import Request, Stretch
from .base import Prompt, Spellings
from .trained import TrainedPromptBuilder


class ClassifierPromptBuilder(TrainedPromptBuilder):
    def __init__(self, model: PreTrainedModel, processor: Any) -> None:
        super().__init__(model, processor)
        self.is_encoder_decoder = True  # as there, the frames take no room in the text's context
        self.reads_speech = model.reads_speech
        self.classes = {label: index for index, label in model.config.id2label.items()}

    def build(self, request: Request) -> Prompt:
        if request.schema is not None:
            raise ValueError(f"{self.name} picks one of its labels, so it cannot follow a schema.")
        return super().build(request)

    def find_transcript(self, video: Stretch) -> str | None:
        return super().find_transcript(video) if self.reads_speech else None

    def encode_choices(self, request: Request) -> list[Spellings]:
        choices = request.choices or ()
        if unknown := [choice for choice in choices if choice not in self.classes]:
            raise ValueError(f"The choice {unknown[0]!r} is not one of the labels that {self.name} was trained on.")
        return [[[self.classes[choice]]] for choice in choices]
