"""Upload a model, its processor and its card, and nothing else."""

import glob
import os
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi

# What else may lie in a run's folder. It holds the user's own paths, labels, frames and logs.
PRIVATE = ["checkpoints/*", "labels/*", "runs/*", "trainer_state.json", "broken_clips.txt", "held_out.*", ".*"]


def upload_model(
    folder: str | os.PathLike,
    repo_id: str,
    private: bool | None = None,
    token: str | None = None,
    files: Iterable[str] | None = None,
    **options: Any,
) -> str:
    """Returns the repository's address.

    Args:
        private: A new repository is private unless this is False.
        files: The model's own files, relative to `folder`, if it may hold others.
        options: As for `upload_folder`.
    """
    if files is not None:
        options["allow_patterns"] = [glob.escape(name) for name in files]
    api = HfApi(token=token)
    repository = api.create_repo(repo_id, private=private is not False, exist_ok=True)
    api.upload_folder(repo_id=repository.repo_id, folder_path=Path(folder), ignore_patterns=PRIVATE, **options)
    return str(repository)


def save_and_upload(save: Callable[[str], object], repo_id: str, **options: Any) -> str:
    with tempfile.TemporaryDirectory() as folder:
        save(folder)
        return upload_model(folder, repo_id, **options)
