"""torchcodec, imported on first use so that models and trainers run on tensors without it."""

from types import ModuleType


def require_torchcodec() -> ModuleType:
    try:
        import torchcodec
    except ImportError:
        raise ImportError("Reading and writing video needs torchcodec: `pip install torchcodec`.") from None
    if torchcodec.ffmpeg_major_version is None:
        raise ImportError(
            "Reading and writing video needs FFmpeg's shared libraries, and they could not be loaded.\n"
            "Install them with `apt install ffmpeg`, `brew install ffmpeg` or `conda install -c conda-forge ffmpeg`."
        )
    return torchcodec


def ffmpeg_message(error: RuntimeError) -> str:
    """FFmpeg's part of an error's message, without torchcodec's source location."""
    return str(error).rpartition(": ")[2].rpartition(", ")[2]
