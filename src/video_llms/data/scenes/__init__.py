"""Rendered scenes with their labels: data to try training on, with no download."""

import json
import random
from pathlib import Path

from tqdm.auto import tqdm

from .base import Scene
from .beeps import BeepScene
from .narrated import NarratedScene
from .race import RaceScene
from .shapes import ShapeScene
from .tiles import TileScene

KINDS: dict[str, type[Scene]] = {
    "shapes": ShapeScene,
    "tiles": TileScene,
    "narrated": NarratedScene,
    "race": RaceScene,
    "beeps": BeepScene,
}


def write_scenes(folder: str | Path, clips: dict[str, int], seed: int = 0, kind: str = "shapes") -> None:
    """Render `clips[split]` scenes for each split into `folder/videos`, and their rows into `{split}.jsonl`."""
    folder = Path(folder)
    if kind not in KINDS:
        raise ValueError(f"Unknown kind of scene {kind!r}. Choose from {', '.join(KINDS)}.")
    if folder.exists() and any(folder.iterdir()):
        raise ValueError(f"{folder}: is not empty. Use a new folder.")
    (folder / "videos").mkdir(parents=True)
    for split, count in clips.items():
        with (folder / f"{split}.jsonl").open("w", encoding="utf-8") as table:
            for index in tqdm(range(count), f"Rendering {split}", unit="clip", disable=None):
                scene = KINDS[kind].random(random.Random(f"{seed}-{split}-{index}"))
                video = f"videos/{split}-{index:05}.mp4"
                scene.write(folder / video)
                table.writelines(json.dumps({"video": video, **row}) + "\n" for row in scene.rows())
