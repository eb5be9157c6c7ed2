"""The web demo. It needs the `demo` extra."""

from ..extras import require

require("gradio", "demo")

from .server import serve  # noqa: E402

__all__ = ["serve"]
