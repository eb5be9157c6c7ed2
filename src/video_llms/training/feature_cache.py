"""A frozen encoder's output, computed once for each video and kept on disk."""

import os
from pathlib import Path

import torch
import xxhash
from safetensors.torch import save_file

from ..data import Segment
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
            path = self.folder / f"{fingerprint(video)}-{segment.start}-{segment.end}.safetensors"
            if path.exists():
                return path
            inputs = self.video_processor.process(video, **segment.window)

        device = self.model.device
        with torch.no_grad(), torch.autocast(device.type, self.dtype, enabled=self.dtype != torch.float32):
            self.model.frame_encoder.eval()
            inputs["frame_features"] = self.model.encode_frames(inputs.pop("pixel_values_videos")[None].to(device))[0]
        # Renamed into place, so that a killed run never leaves half a file.
        partial = path.with_suffix(f".{os.getpid()}.partial")
        save_file(inputs, partial)
        return partial.replace(path)
