"""A trained MV-GPT retrieval head, as the encoder of an index."""

from collections.abc import Sequence
from itertools import batched

import torch

from .encoder import DualEncoder, unit_vectors


class RetrievalHeadEncoder(DualEncoder):
    """The index holds single frames, and searches speech by itself. So the head sees each frame as a silent clip."""

    def encode_frames(self, frames: Sequence[torch.Tensor]) -> torch.Tensor:
        video_processor = self.processor.video_processor
        silence = torch.tensor([self.processor.encode_question(None)], device=self.model.device)
        vectors = []
        for batch in batched(frames, self.batch_size, strict=False):
            resized = [video_processor.resize(frame, video_processor.size, video_processor.resample) for frame in batch]
            pixel_values = video_processor.to_pixel_values(torch.stack(resized))
            with self.local.running():
                vectors.append(self.model.embed_stills(pixel_values.to(self.model.device), silence))
        return unit_vectors(vectors)

    def encode_texts(self, texts: Sequence[str]) -> torch.Tensor:
        vectors = []
        for batch in batched(texts, 4 * self.batch_size, strict=False):
            queries = self.processor.encode_queries(batch).to(self.model.device)
            with self.local.running():
                vectors.append(self.model.embed_queries(**queries))
        return unit_vectors(vectors)
