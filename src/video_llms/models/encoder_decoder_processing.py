"""The text side of the architectures with a separate decoder."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers import BatchFeature

from ..data import Example
from ..media import VideoSource, open_source
from ..text import check_length, encode_in_template, readable_speech, readable_text
from .chat import ChatProcessor
from .losses import IGNORED_LABEL
from .processing import CAPTION_PROMPT, as_batch_feature, as_videos, pad_tokens, pair_up, stack_videos


class EncoderDecoderProcessor(ChatProcessor):
    """Gives the encoder a question, and the decoder an answer. Each ends with its tokenizer's end token."""

    caption_prompt = CAPTION_PROMPT
    short_answer_prompt = ""  # it answers as its training data did
    max_length: int

    def __call__(
        self,
        videos: VideoSource | Sequence[VideoSource],
        text: str | Sequence[str] | None = None,
        return_tensors: str | None = "pt",
        padding: bool | str = True,
        transcript: str | Sequence[str | None] | None = None,
        **sampling: Any,
    ) -> BatchFeature:
        """The inputs of `model.generate`. Each video is held once, however many questions it has.

        Args:
            videos: One video or a batch, as anything that `load_video` takes.
            text: A question for each video, or many for one video, or one for all. Without it, the model captions.
            padding: Accepted as by other processors. Prompts of unequal length are always padded.
            transcript: For a model that uses speech, what is said in each video. By default it is looked up.
            sampling: `num_frames`, `start` and `end`, as for `load_video`.
        """
        batch = as_videos(videos)
        transcripts = [transcript] * len(batch) if transcript is None or isinstance(transcript, str) else [*transcript]
        if len(transcripts) != len(batch):
            raise ValueError(f"Got {len(batch)} videos and {len(transcripts)} transcripts.")
        rows = pair_up(len(batch), text)
        inputs = []
        for index, video in enumerate(batch):
            with open_source(video) as opened:
                inputs.append(self.video_processor.process(opened, **sampling))
                if transcripts[index] is None:
                    transcripts[index] = self.find_transcript(opened, sampling.get("start"), sampling.get("end"))
        prompts = self.pad([self.encode_question(question, transcripts[index]) for index, question in rows])
        video_index = torch.tensor([video for video, _ in rows])
        return as_batch_feature({**prompts, **stack_videos(inputs), "video_index": video_index}, return_tensors)

    def encode_examples(self, examples: Sequence[Example]) -> dict[str, torch.Tensor]:
        prompts = []
        labels = []
        for question, answer, transcript, task in examples:
            if task == "answer":
                answer = readable_text(self.tokenizer, answer, "answer", exact=True)
            else:
                # Both are speech. It may be nothing but a note sign, which leaves nothing to ask.
                question = readable_speech(self.tokenizer, question or "") or None
                answer = readable_speech(self.tokenizer, answer)
            prompts.append(self.encode_question(question, transcript))
            labels.append(self._encode(answer))
        return {**self.pad(prompts), "labels": pad_tokens(labels, IGNORED_LABEL)["input_ids"]}

    def read_video(self, video: VideoSource, **sampling: Any) -> BatchFeature:
        return self.video_processor([video], **sampling)

    def encode_video(self, frames: BatchFeature) -> BatchFeature:
        return frames

    def find_transcript(self, video: VideoSource, start: float | None, end: float | None) -> str | None:
        """What is said in the video, if the model uses speech."""
        return None

    def encode_question(self, question: str | None, transcript: str | None = None) -> list[int]:
        question = self.caption_prompt if question is None else readable_text(self.tokenizer, question, "question")
        return self._encode(question)

    def encode_choice(self, choice: str) -> list[list[int]]:
        return [self._encode(readable_text(self.tokenizer, choice, "choice", exact=True))]

    def decode_answer(self, token_ids: Sequence[int]) -> str:
        return self.tokenizer.decode(token_ids, skip_special_tokens=True).strip()

    def pad(self, prompts: Sequence[list[int]]) -> dict[str, torch.Tensor]:
        return pad_tokens(prompts, self.tokenizer.pad_token_id)

    def _encode(self, text: str) -> list[int]:
        return self._within_limit([*encode_in_template(self.tokenizer, "", text), self.tokenizer.eos_token_id])

    def _within_limit(self, token_ids: list[int]) -> list[int]:
        check_length(len(token_ids), self.max_length)
        return token_ids
