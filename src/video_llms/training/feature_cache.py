"""A frozen encoder's output, computed once for each video and kept on disk."""

from pathlib import Path

import torch
import xxhash
from accelerate.utils import recursively_apply

from ..data import Segment
from ..files import written_whole
from ..media import fingerprint, open_source
from ..models.base import VideoPreTrainedModel
from ..models.processing import ReadingVideoProcessor


class FeatureCache:
    """Files are named by all that they depend on: the encoder, the preprocessing, the precision and the video.

    Features are those of the evaluation view, so random sampling and cropping are off while the encoder is frozen.
    """

    def __init__(
        self, folder: Path, model: VideoPreTrainedModel, video_processor: ReadingVideoProcessor, dtype: torch.dtype
    ) -> None:
        self.model, self.video_processor, self.dtype = model, video_processor, dtype
        digest = xxhash.xxh3_128(f"{video_processor.to_json_string()}{dtype}".encode())
        for tensor in model.frame_encoder.state_dict().values():
            digest.update(tensor.cpu().flatten().view(torch.uint8).numpy().data)
        self.folder = folder / digest.hexdigest()
        self.folder.mkdir(parents=True, exist_ok=True)

    def ensure(self, segment: Segment) -> Path:
        """The file of the segment's features, computed now unless it exists."""
        with open_source(segment.video) as video:
            path = self.folder / f"{fingerprint(video)}-{segment.start}-{segment.end}.pt"
            if path.exists():
                return path
            inputs = self.video_processor.process(video, **segment.window)

        device = self.model.device
        with torch.no_grad(), torch.autocast(device.type, self.dtype, enabled=self.dtype != torch.float32):
            self.model.frame_encoder.eval()
            inputs = self.model.precompute(**recursively_apply(lambda it: it[None].to(device), inputs))
        inputs = recursively_apply(
            lambda it: it[0].to("cpu", self.dtype if it.is_floating_point() else it.dtype, copy=True), inputs
        )
        with written_whole(path) as partial:
            torch.save(inputs, partial)
        return path
