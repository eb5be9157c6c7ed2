"""IterCoTok: video streams at several scales, co-tokenized with a question, and a T5 that writes the answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F
from transformers import AutoConfig, AutoModel, AutoModelForSeq2SeqLM, EncoderDecoderCache, PreTrainedModel

from ..base import with_gain
from ..concepts import Concepts
from ..encoder_decoder import Memory, VideoEncoderDecoder, VideoSeq2SeqOutput
from ..losses import alignment_loss, token_loss
from ..parts import feature_map
from .configuration_itercotok import IterCoTokConfig
from .cotokenizer import IterCoTokRound
from .streams import IterCoTokStream

SelectionMaps = list[list[torch.Tensor]]


@dataclass
class IterCoTokMemory(Memory):
    """`selection_maps[round][stream]` is `(questions, tokens, T, H, W)`. Each token's map sums to 1."""

    selection_maps: SelectionMaps | None = None


class IterCoTokForConditionalGeneration(VideoEncoderDecoder):
    """Answers questions about a video.

    Example:
        >>> model, processor = build_itercotok("tiny")
        >>> inputs = processor(videos="clip.mp4", text="What moves?", return_tensors="pt")
        >>> answer = processor.decode_answer(model.generate(**inputs, max_new_tokens=8)[0])
        >>> maps = model(**inputs).encoder_outputs.selection_maps
    """

    config_class = IterCoTokConfig

    def __init__(
        self,
        config: IterCoTokConfig,
        backbones: Sequence[PreTrainedModel] | None = None,
        language_model: PreTrainedModel | None = None,
    ) -> None:
        super().__init__(config)
        self.backbones = nn.ModuleList(
            backbones or (AutoModel.from_config(AutoConfig.for_model(**fields)) for fields in config.backbone_configs)
        )
        self.streams = nn.ModuleList(IterCoTokStream(config, width) for width in config.backbone_widths)
        self.projectors = nn.ModuleList(
            with_gain(nn.Linear(config.stream_hidden_size, config.text_config.hidden_size), 0.2) for _ in self.streams
        )
        self.rounds = nn.ModuleList(IterCoTokRound(config) for _ in range(config.num_rounds))
        # The last stream's features start with SigLIP's pooled vector, which is half of their width.
        self.concepts = Concepts.of(config, config.backbone_widths[-1] // 2)
        if self.concepts is not None:
            width = config.text_config.hidden_size
            self.concept_projector = nn.Sequential(
                nn.LayerNorm(width), with_gain(nn.Linear(width, config.stream_hidden_size), 1.0)
            )
        self.language_model = language_model or AutoModelForSeq2SeqLM.from_config(config.text_config)
        self.post_init()

    @property
    def frame_encoder(self) -> nn.Module:
        return self.backbones

    def get_input_embeddings(self) -> nn.Module:
        return self.language_model.get_input_embeddings()

    def encode_frames(self, pixel_values_videos: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """Each stream's `(videos, T, 3, H, W)` to `(videos, T, h, w, backbone width)`."""
        return [
            feature_map(backbone, pixels.flatten(0, 1)).unflatten(0, pixels.shape[:2])
            for backbone, pixels in zip(self.backbones, pixel_values_videos, strict=True)
        ]

    def frame_vectors(self, frame_features: Sequence[torch.Tensor]) -> torch.Tensor:
        """Those of the last stream, which is the sharpest."""
        vectors = frame_features[-1].mean((2, 3))
        return vectors if self.concepts is None else vectors[..., : len(self.concepts.centre)]

    def embed_video(self, frame_features: Sequence[torch.Tensor], **video_inputs: Any) -> list[torch.Tensor]:
        video = [stream(features) for stream, features in zip(self.streams, frame_features, strict=True)]
        if self.concepts is not None:
            words = self.concepts(self.frame_vectors(frame_features), self.word_embeddings)
            video[-1] = video[-1] + self.concept_projector(words)[:, :, None, None]
        return video

    def encode(
        self, video: Sequence[torch.Tensor], input_ids: torch.Tensor, attention_mask: torch.Tensor, video_index: Any
    ) -> IterCoTokMemory:
        sequence = self._encode_text(input_ids, attention_mask)
        mask = F.pad(attention_mask.bool(), (0, len(video) * self.config.tokens_per_stream), value=True)
        selection_maps = []
        for cotokenize in self.rounds:
            sequence, maps = cotokenize(video, self.projectors, sequence, mask, video_index)
            selection_maps.append(maps)
        return IterCoTokMemory(sequence * self.config.text_scale, attention_mask=mask, selection_maps=selection_maps)

    def decode(
        self, memory: Memory, decoder_input_ids: torch.Tensor, cache: EncoderDecoderCache | None
    ) -> torch.Tensor:
        return self.language_model(
            encoder_outputs=memory,
            attention_mask=memory.attention_mask,
            decoder_input_ids=decoder_input_ids,
            cache=cache,
            use_cache=cache is not None,
        ).logits

    def alignment_objective(
        self, inputs: dict[str, Any], labels: torch.Tensor, num_items: torch.Tensor | None
    ) -> VideoSeq2SeqOutput:
        """Make a video's average token look like the text encoder's output for the words of its answers."""

        def embed_words(words: torch.Tensor) -> torch.Tensor:
            sentences = F.pad(words[:, None], (0, 1), value=self.config.text_config.eos_token_id)
            return self._encode_text(sentences)[:, 0] * self.config.text_config.hidden_size**-0.5

        streams = zip(self.projectors, self.read_video(**inputs), strict=True)
        videos = torch.stack([projector(stream.mean((1, 2, 3))) for projector, stream in streams]).mean(0)
        loss = alignment_loss(videos, embed_words, inputs["video_index"], labels, num_items, self.training)
        return VideoSeq2SeqOutput(loss=loss)

    def explain(
        self, input_ids: torch.Tensor, attention_mask: torch.Tensor, labels: torch.Tensor, **video_inputs: Any
    ) -> tuple[SelectionMaps, torch.Tensor]:
        """Where each question on one video looked, and each stream's share in its answer, `(questions, streams)`.

        Every stream gives the same number of tokens, so the maps cannot say which mattered. A share is instead how much
        the answer's log-probability responds to the stream's features: the size of its gradient times those features.
        """
        rows = torch.arange(len(input_ids), device=self.device)
        with torch.no_grad():
            video = [stream[rows * 0].requires_grad_() for stream in self.read_video(**video_inputs)]
        with torch.enable_grad():
            memory = self.encode(video, input_ids, attention_mask, rows)
            loss = token_loss(self.decode(memory, self.shift_right(labels), None), labels)
            gradients = torch.autograd.grad(loss, video)
        effects = [
            (gradient * stream.detach()).float().abs().flatten(1).sum(1)
            for gradient, stream in zip(gradients, video, strict=True)
        ]
        maps = [[weights.detach() for weights in streams] for streams in memory.selection_maps or ()]
        return maps, F.normalize(torch.stack(effects, 1), p=1, eps=1e-30)

    def _encode_text(self, input_ids: torch.Tensor, attention_mask: torch.Tensor | None = None) -> torch.Tensor:
        return self.language_model.get_encoder()(input_ids, attention_mask=attention_mask)[0] / self.config.text_scale
