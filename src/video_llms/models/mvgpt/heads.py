"""MV-GPT's other uses: each a small head on the encoder, which `from_pretrained` takes from any MV-GPT checkpoint."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import nn
from torch.nn import functional as F
from transformers import PreTrainedConfig
from transformers.modeling_outputs import SequenceClassifierOutput

from ..card import TrainingRecord
from ..distributed import gather_rows, is_distributed
from ..encoder_decoder import Memory
from ..losses import token_loss
from .configuration_mvgpt import MVGPTConfig
from .encoders import MVGPTPreTrainedModel

TEMPERATURE = 0.07
ENCODER = ("visual_encoder.", "text_encoder.", "fusion")


class MVGPTHead(MVGPTPreTrainedModel):
    _keys_to_ignore_on_load_unexpected = [r"^(language_model|projector|masked_words_head|text_encoder|fusion|concepts)"]
    head_task: str  # the name of its schedule

    def __init__(self, config: MVGPTConfig) -> None:
        config.is_encoder_decoder = False
        super().__init__(config)

    @classmethod
    def from_encoder(cls, model: MVGPTPreTrainedModel, labels: Sequence[str] = ()) -> Self:
        """A new head on the encoder of an MV-GPT in memory. `labels` are a classifier's."""
        if cls.reads_speech and not model.reads_speech:
            raise ValueError(f"A {type(model).__name__} has no text encoder for a {cls.head_task} head to start from.")
        config = copy.deepcopy(model.config)
        config.id2label = dict(enumerate(labels)) or config.id2label
        config.label2id = {label: index for index, label in config.id2label.items()}
        head = cls(config)
        encoder_weights = {name: weight for name, weight in model.state_dict().items() if name.startswith(ENCODER)}
        head.load_state_dict(encoder_weights, strict=False)
        TrainingRecord.of(model).keep_in(head)
        return head.eval()


class MVGPTClassifier(MVGPTHead):
    """Picks among `config.id2label`. `forward` takes what the processor returns, and `labels`, `(rows, 1)`."""

    classifier: nn.Module
    gives_answers = True

    def classify(self, video: torch.Tensor, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        """The logits for questions on one video, from `embed_video`."""
        if not self.reads_speech:
            return self.classifier(video.mean(1)).expand(len(input_ids), -1)
        return self.classifier(
            self.encode(video, input_ids, attention_mask, input_ids.new_zeros(len(input_ids))).mean()
        )

    def pool(self, inputs: dict[str, Any]) -> torch.Tensor:
        memory, rows = self.read_distinct(inputs)
        return memory.mean()[rows]

    def forward(self, labels: torch.Tensor | None = None, **inputs: Any) -> SequenceClassifierOutput:
        logits = self.classifier(self.pool(inputs))
        loss = None if labels is None else token_loss(logits, labels, inputs.get("num_items_in_batch"))
        return SequenceClassifierOutput(loss=loss, logits=logits)


class MVGPTForQuestionAnswering(MVGPTClassifier):
    """Two layers over the pooled video, transcript and question choose one of a fixed set of answers."""

    head_task = "qa"

    def __init__(self, config: MVGPTConfig) -> None:
        super().__init__(config)
        width = config.encoder_config.hidden_size
        self.classifier = nn.Sequential(
            nn.Linear(width, 2 * width), nn.GELU(), nn.Dropout(config.dropout), nn.Linear(2 * width, config.num_labels)
        )
        self.post_init()


class MVGPTForVideoClassification(MVGPTClassifier):
    """One layer over the visual encoder alone."""

    head_task = "classification"
    reads_speech = False

    def __init__(self, config: MVGPTConfig) -> None:
        super().__init__(config)
        self.classifier = nn.Linear(config.encoder_config.hidden_size, config.num_labels)
        self.post_init()

    def pool(self, inputs: dict[str, Any]) -> torch.Tensor:
        videos = self.read_video(**inputs).mean(1)
        return videos if inputs.get("video_index") is None else videos[inputs["video_index"]]


class MVGPTForRetrieval(MVGPTHead):
    """Embeds videos, with their speech, and queries as unit vectors. The closer two are, the better they match."""

    head_task = "retrieval"
    accepts_loss_kwargs = False  # each batch is its own contest, so its loss is a mean

    def __init__(self, config: MVGPTConfig) -> None:
        super().__init__(config)
        width = config.encoder_config.hidden_size
        self.video_projection = nn.Linear(width, width)
        self.query_projection = nn.Linear(width, width)
        self.post_init()

    def embed_videos(self, **inputs: Any) -> torch.Tensor:
        """From `processor(videos=...)`, one vector for each row."""
        memory, rows = self.read_distinct(inputs)
        return F.normalize(self.video_projection(memory.mean()))[rows]

    def embed_stills(self, pixel_values: torch.Tensor, input_ids: torch.Tensor) -> torch.Tensor:
        """`(frames, 3, H, W)`, each as a clip in which nothing moves. `input_ids` is one prompt with no speech."""
        tubelet_frames = self.config.vision_config.num_channels // 3
        features = self.encode_frames(pixel_values[:, None].expand(-1, tubelet_frames, -1, -1, -1))
        return self.embed_videos(
            frame_features=features.expand(-1, self.config.num_tubelets, -1),
            input_ids=input_ids.expand(len(features), -1),
        )

    def embed_queries(self, query_ids: torch.Tensor, query_mask: torch.Tensor) -> torch.Tensor:
        """From `processor.encode_queries(...)`."""
        hidden = self.text_encoder(query_ids, attention_mask=query_mask).last_hidden_state
        return F.normalize(self.query_projection(Memory(last_hidden_state=hidden, attention_mask=query_mask).mean()))

    def forward(
        self, query_ids: torch.Tensor, query_mask: torch.Tensor, return_loss: bool = True, **inputs: Any
    ) -> SequenceClassifierOutput:
        """`logits` is `(queries, videos)`. The loss has each query find its row's video, and each video its queries.

        In training, the queries and videos are those of all the devices together.
        """
        video_index = self.rows_videos(inputs["input_ids"], inputs.get("video_index"))
        queries = self.embed_queries(query_ids, query_mask).float()
        # A video's vector is the mean of its rows'.
        matches = F.one_hot(video_index).float()
        videos = ((matches / matches.sum(0)).T @ self.embed_videos(**inputs).float()).float()
        if self.training and is_distributed():
            queries, _ = gather_rows(queries)
            videos, first_video = gather_rows(videos)
            video_index, _ = gather_rows(video_index + first_video)

        logits = queries @ videos.T / TEMPERATURE
        if not return_loss:
            return SequenceClassifierOutput(logits=logits)
        to_videos = F.cross_entropy(logits, video_index)
        is_other_video = F.one_hot(video_index) == 0
        to_queries = -logits.log_softmax(0).masked_fill(is_other_video, -torch.inf).logsumexp(0).mean()
        return SequenceClassifierOutput(loss=(to_videos + to_queries) / 2, logits=logits)


HEADS: dict[str, type[MVGPTHead]] = {
    head.head_task: head for head in (MVGPTForVideoClassification, MVGPTForQuestionAnswering, MVGPTForRetrieval)
}


def saved_head_class(config: PreTrainedConfig) -> type[MVGPTHead] | None:
    """The head that a checkpoint holds, if any. `AutoModel` goes by the config's class, which all of them share."""
    return next((head for head in HEADS.values() if head.__name__ in (config.architectures or ())), None)
