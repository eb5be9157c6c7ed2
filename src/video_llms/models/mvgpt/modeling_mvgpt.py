"""MV-GPT: frames and speech, fused and given to a GPT-2 as the prefix of what it writes."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F
from transformers import AutoModelForCausalLM, EncoderDecoderCache, PreTrainedModel

from ..base import with_gain
from ..concepts import Concepts, with_mean_first
from ..encoder_decoder import Memory, VideoEncoderDecoder, VideoSeq2SeqOutput
from ..losses import IGNORED_LABEL, alignment_loss, token_loss
from ..packing import can_pack, packed_loss
from .configuration_mvgpt import MVGPTConfig
from .encoders import MVGPTPreTrainedModel


@dataclass
class MVGPTMemory(Memory):
    """`concepts` is added to the decoder's prefix. It is zero at the text's tokens."""

    concepts: torch.Tensor | None = None


class MVGPTForConditionalGeneration(MVGPTPreTrainedModel, VideoEncoderDecoder):
    """Captions a video from its frames and its speech, if it has any. Trained on questions, it answers them.

    Example:
        >>> model, processor = build_mvgpt("tiny")
        >>> inputs = processor(videos="clip.mp4", transcript="now stir in the flour", return_tensors="pt")
        >>> caption = processor.decode_answer(model.generate(**inputs, max_new_tokens=8)[0])
    """

    def __init__(
        self,
        config: MVGPTConfig,
        spatial_encoder: PreTrainedModel | None = None,
        text_encoder: PreTrainedModel | None = None,
        language_model: PreTrainedModel | None = None,
    ) -> None:
        super().__init__(config, spatial_encoder, text_encoder)
        encoder_width = config.encoder_config.hidden_size
        decoder_width = config.text_config.hidden_size
        self.projector = with_gain(nn.Linear(encoder_width, decoder_width), 0.1)  # about the scale of word embeddings
        self.concepts = Concepts.of(config, config.vision_config.hidden_size)
        self.language_model = language_model or AutoModelForCausalLM.from_config(config.text_config)
        # The two vocabularies differ, so the decoder's outputs are compared with the encoder's own embeddings.
        self.masked_words_head = nn.Sequential(
            nn.Linear(decoder_width, encoder_width), nn.GELU(), nn.LayerNorm(encoder_width)
        )
        self.post_init()

    def get_input_embeddings(self) -> nn.Module:
        return self.language_model.get_input_embeddings()

    def embed_video(self, frame_features: torch.Tensor, **video_inputs: Any) -> Any:
        """The video's tokens, and the concepts of each, if the model has any."""
        tokens = super().embed_video(frame_features)
        if self.concepts is None:
            return tokens
        return tokens, with_mean_first(self.concepts(frame_features, self.word_embeddings))

    def encode(
        self, video: Any, input_ids: torch.Tensor, attention_mask: torch.Tensor, video_index: torch.Tensor
    ) -> Memory:
        if self.concepts is None:
            return super().encode(video, input_ids, attention_mask, video_index)
        tokens, concepts = video
        memory = super().encode(tokens, input_ids, attention_mask, video_index)
        return MVGPTMemory(**memory, concepts=F.pad(concepts[video_index], (0, 0, 0, input_ids.shape[1])))

    def decode(
        self, memory: Memory, decoder_input_ids: torch.Tensor, cache: EncoderDecoderCache | None
    ) -> torch.Tensor:
        kv_cache = None if cache is None else cache.self_attention_cache
        inputs = self._decoder_inputs(memory, decoder_input_ids, 0 if kv_cache is None else kv_cache.get_seq_length())
        return self.language_model(
            **inputs, cache=kv_cache, use_cache=kv_cache is not None, logits_to_keep=decoder_input_ids.shape[1]
        ).logits

    def language_objective(
        self, inputs: dict[str, Any], labels: torch.Tensor, num_items: torch.Tensor | None
    ) -> VideoSeq2SeqOutput:
        """With `video_index`, a clip's captions are packed behind one prefix, and the output holds the loss alone."""
        if inputs["video_index"] is None or not can_pack(self.language_model):
            return super().language_objective(inputs, labels, num_items)
        distinct, rows = self.read_distinct(inputs)
        memory = distinct.select(rows)
        prefix = memory.last_hidden_state.shape[1]

        # Each row is its clip's prefix, the start token and the caption. Only the caption has targets.
        text = F.pad(labels, (1, 0), value=IGNORED_LABEL)
        embeddings = self._decoder_inputs(memory, self.shift_right(F.pad(labels, (0, 1))))["inputs_embeds"]
        mask = torch.cat([memory["attention_mask"], F.pad(labels != IGNORED_LABEL, (1, 0), value=True)], 1)
        in_prefix = (torch.arange(mask.shape[1], device=mask.device) < prefix).expand_as(mask)
        targets = F.pad(text, (prefix, 0), value=IGNORED_LABEL)
        loss = packed_loss(self.language_model, embeddings, mask, in_prefix, rows, targets, num_items)
        return VideoSeq2SeqOutput(loss=loss)

    def alignment_objective(
        self, inputs: dict[str, Any], labels: torch.Tensor, num_items: torch.Tensor | None
    ) -> VideoSeq2SeqOutput:
        """Make the prefix's average token look like the decoder's embeddings of the words that it should write."""
        memory, rows = self.read_distinct(inputs)
        prefixes = Memory(self._prefix(memory), attention_mask=memory.attention_mask).mean()
        loss = alignment_loss(prefixes, self.get_input_embeddings(), rows, labels, num_items, self.training)
        return VideoSeq2SeqOutput(loss=loss)

    def pretraining_objective(
        self, inputs: dict[str, Any], labels: torch.Tensor, num_items: torch.Tensor | None
    ) -> VideoSeq2SeqOutput:
        """Generate each row's other utterance, and recover the hidden words of its own from the decoder's outputs.

        A row's CLS token gives its direction. Each loss is a sum over its tokens, divided by all the generated tokens.
        """
        config = self.config
        words = inputs["input_ids"]
        is_forward = words[:, :1] == config.forward_cls_token_id
        is_word = F.pad(inputs["attention_mask"][:, 2:].bool(), (1, 1))  # neither CLS nor the final SEP
        hidden = is_word & (torch.rand(words.shape, device=words.device) < config.mask_probability)
        memory = self.read(**inputs | {"input_ids": words.masked_fill(hidden, config.mask_token_id)})

        # The start token gives the direction too. The prefix ends with the words, and the utterance follows it.
        decoder_input_ids = self.shift_right(labels)
        decoder_input_ids[:, :1].masked_fill_(is_forward, config.forward_bos_token_id)
        states = self.language_model.base_model(**self._decoder_inputs(memory, decoder_input_ids), use_cache=False)[0]
        logits = self.language_model.get_output_embeddings()(states[:, -labels.shape[1] :])
        at_words = states[:, : -labels.shape[1]][:, -words.shape[1] :]
        guesses = F.linear(self.masked_words_head(at_words[hidden]), self.text_encoder.get_input_embeddings().weight)

        count = (labels != IGNORED_LABEL).sum() if num_items is None else num_items
        losses = {
            "forward": token_loss(logits, labels.masked_fill(~is_forward, IGNORED_LABEL), count),
            "backward": token_loss(logits, labels.masked_fill(is_forward, IGNORED_LABEL), count),
            "masked_words": token_loss(guesses, words[hidden], count),
        }
        loss = sum(getattr(config, f"{name}_weight") * part for name, part in losses.items())
        return VideoSeq2SeqOutput(loss=loss, losses=losses, logits=logits, encoder_outputs=memory)

    def _prefix(self, memory: Memory) -> torch.Tensor:
        return self.projector(memory.last_hidden_state) + memory.get("concepts", 0)

    def _decoder_inputs(self, memory: Memory, token_ids: torch.Tensor, cached: int = 0) -> dict[str, torch.Tensor]:
        """The prefix and the tokens, or the tokens alone after `cached` positions. Padding takes up no position."""
        embeddings = self.language_model.get_input_embeddings()(token_ids)
        if not cached:
            embeddings = torch.cat([self._prefix(memory).to(embeddings.dtype), embeddings], 1)
        prefix_mask = memory["attention_mask"]
        mask = F.pad(prefix_mask, (0, cached + embeddings.shape[1] - prefix_mask.shape[1]), value=1)
        return {"inputs_embeds": embeddings, "attention_mask": mask, "position_ids": mask.cumsum(1)[:, cached:] - 1}
