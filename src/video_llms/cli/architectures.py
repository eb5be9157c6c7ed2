"""The names of the architectures and of their parts, for the parser, which must not import the models.

Once the models are imported, their registry is used, so an architecture that a program has registered is listed too.
"""

import pkgutil
import sys
from pathlib import Path

lazy from ..models import ARCHITECTURES

MODELS_FOLDER = Path(__file__).parents[1] / "models"
BUILT_IN_PARTS = ("answerer", "audio_model", "grounder", "language_model", "text_model", "vision_model")


def architecture_names() -> list[str]:
    if _are_models_imported():
        return sorted(ARCHITECTURES)
    # Each architecture is a package, which is named after it.
    packages = [module.name for module in pkgutil.iter_modules([MODELS_FOLDER]) if module.ispkg]
    return sorted(name.replace("_", "-") for name in packages)


def part_names() -> list[str]:
    """The pretrained parts that any architecture takes. Each has an option, such as `--vision-model`."""
    if not _are_models_imported():
        return list(BUILT_IN_PARTS)
    parts: set[str] = set()
    for architecture in ARCHITECTURES.values():
        parts.update(architecture.parts)
    return sorted(parts)


def _are_models_imported() -> bool:
    return "video_llms.models" in sys.modules
