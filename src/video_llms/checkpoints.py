"""Find a saved model, and tell it from others, without loading it."""

import hashlib
from pathlib import Path

import xxhash
from transformers.utils import ADAPTER_CONFIG_NAME, CONFIG_NAME, cached_file, find_adapter_config_file

CONFIG_NAMES = (CONFIG_NAME, ADAPTER_CONFIG_NAME)
RECORD_NAME = "video_llms_config.json"  # beside an adapter
HUB_OPTIONS = ("revision", "token", "cache_dir", "local_files_only", "force_download")


def locate_checkpoint(name: str) -> Path:
    """The folder of a model's or an adapter's config, on disk or in the Hub cache."""
    if Path(name).is_dir() and not any(Path(name, config).is_file() for config in CONFIG_NAMES):
        raise OSError(f"{name}: holds no model, as it has no {CONFIG_NAME}.")
    try:
        return Path(find_adapter_config_file(name) or cached_file(name, CONFIG_NAME)).parent
    except (OSError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise OSError(
            f"{name}: is neither a folder nor a Hub model that can be reached. Check the name and the network. {cause}"
        ) from None


def is_adapter(name: str) -> bool:
    return (locate_checkpoint(name) / ADAPTER_CONFIG_NAME).is_file()


def checkpoint_identity(name: str) -> str:
    """A Hub model's id and commit, or a digest of a folder's weights and settings, wherever the folder is."""
    folder = locate_checkpoint(name)
    if not Path(name).is_dir():
        return f"{name}@{folder.name}"

    digest = xxhash.xxh3_128()
    patterns = ("*.safetensors", "pytorch_model*.bin", "*config.json", "tokenizer.json", "chat_template.*")
    for path in sorted(path for pattern in patterns for path in folder.glob(pattern)):
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)  # type: ignore[arg-type,return-value]
    return digest.hexdigest()
