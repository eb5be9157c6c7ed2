"""The web demo.

The page in `static` sends each request to `routes.py`, which makes it a job of the page's visit. Jobs take turns, and
each runs one of `actions.py`. The server holds all the state, and the page asks for it again and again, so a lost
connection loses nothing.
"""

from .server import serve

__all__ = ["serve"]
