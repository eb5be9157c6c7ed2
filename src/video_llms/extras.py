"""Optional dependencies."""

from importlib import import_module
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise ImportError(f'This needs {module.partition(".")[0]}: pip install "video-llms[{extra}]"') from None
