"""A public link to the demo, through Gradio's tunnel."""

import secrets
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from urllib.parse import urlsplit

from ..extras import require
from ..feedback import VideoWarning


@contextmanager
def public_link(host: str, port: int) -> Iterator[str | None]:
    """Gives the link, or warns and gives None. On leaving the block, the tunnel is closed."""
    networking = require("gradio.networking", "demo")
    tunneling = require("gradio.tunneling", "demo")
    link = None
    try:
        address = networking.setup_tunnel(
            local_host=host,
            local_port=port,
            share_token=secrets.token_urlsafe(32),
            share_server_address=None,
            share_server_tls_certificate=None,
        )
        link = urlsplit(address)._replace(scheme="https").geturl()
    except Exception as error:  # Gradio raises many kinds, and the demo is still of use on this machine
        warnings.warn(f"there is no public link: {error}", VideoWarning, stacklevel=1)
    try:
        yield link
    finally:
        # Left open, it would publish whichever program takes this port next.
        for tunnel in tunneling.CURRENT_TUNNELS:
            if tunnel.local_port == port:
                with redirect_stdout(sys.stderr):
                    tunnel.kill()
