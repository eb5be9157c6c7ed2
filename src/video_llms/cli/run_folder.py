"""A training command's `--output`: work in progress that the same command resumes, and then the finished model."""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..checkpoints import CONFIG_NAMES
from ..files import written_whole

WORK_FOLDER, LABELS_FOLDER = "checkpoints", "labels"


class RunFolder:
    def __init__(self, output: Path) -> None:
        self.output, self.work = output, output / WORK_FOLDER
        self._settings = self.work / "run.json"

    @property
    def is_finished(self) -> bool:
        return any((self.output / name).exists() for name in CONFIG_NAMES)

    def check(self, settings: dict[str, Any], despite_changes: bool) -> None:
        """Refuse a folder that holds anything but this run."""
        if not self._settings.exists():
            check_is_free(self.output)
        stored = json.loads(self._settings.read_text(encoding="utf-8")) if self._settings.exists() else {}
        changed = [name.replace("_", "-") for name in settings if stored.get(name) != settings[name]]
        if changed and self.is_finished:
            check_is_free(self.output)
        if (
            changed
            and not despite_changes
            and (any(self.work.glob("*/checkpoint-*")) or any(self.work.glob("trials*")))
        ):
            raise ValueError(
                f"{self.output}: holds an unfinished run{f' with another {changed[0]}' if stored else ''}. "
                "Repeat its command, add --resume to go on with it all the same, or use another folder."
            )

    @contextmanager
    def claim(self, settings: dict[str, Any]) -> Iterator[None]:
        self.work.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.work / "run.lock", timeout=0).acquire()
        except Timeout:
            raise ValueError(f"{self.output}: another run is using it.") from None
        with lock:
            with written_whole(self._settings) as partial:
                partial.write_text(json.dumps(settings, indent=2), encoding="utf-8")
            yield

    def publish(self, save: Callable[[Path], None]) -> None:
        """The config comes last, so the folder never looks like a model before it is a whole one."""
        from ..training.checkpointing import flush_to_disk

        staging = self.work / "finished"
        shutil.rmtree(staging, ignore_errors=True)
        save(staging)
        for runs in self.work.glob("*/runs"):
            shutil.copytree(runs, staging / "runs" / runs.parent.name)
        flush_to_disk(staging)
        for path in sorted(staging.iterdir(), key=lambda path: path.name in CONFIG_NAMES):
            shutil.rmtree(self.output / path.name, ignore_errors=True)
            path.replace(self.output / path.name)

    def clean_up(self) -> None:
        """The settings go last: while they are there, the same command can finish this."""
        for folder in filter(Path.is_dir, self.work.iterdir()):
            shutil.rmtree(folder)
        shutil.rmtree(self.work)


def check_is_free(folder: Path) -> None:
    """Anything else in the folder could be overwritten, or deleted with the checkpoints."""
    if RunFolder(folder).is_finished:
        raise ValueError(f"{folder}: already holds a model. Use another folder, or delete it.")
    if folder.exists() and any(path.name not in (WORK_FOLDER, LABELS_FOLDER) for path in folder.iterdir()):
        raise ValueError(f"{folder}: is not empty. Use a new folder.")
