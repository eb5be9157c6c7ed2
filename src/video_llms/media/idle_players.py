"""Players that have finished one window of a video, kept so that the next window can start where they stopped.

Without them, each window would parse the container's index again. In a file with no keyframes to seek to, it would also
decode everything before the window again. An idle player holds no open file.
"""

import os
import threading

from .player import Player
from .stream_index import StreamIndex

MAX_PLAYERS = 4
# A decoder holds a dozen or more frames, so this limits memory: it is one 4K video, or four of 1080p.
MAX_TOTAL_PIXELS = 3840 * 2160

_players: list[Player] = []  # the oldest first
_lock = threading.Lock()


def take(index: StreamIndex, time: float) -> Player | None:
    """The idle player that is best placed to reach this playback time, if one is better than a new player."""
    with _lock:
        candidates = [player for player in _players if player.index is index]
        behind = [player for player in candidates if player.position <= time]
        # A player that would have to rewind is left for a later window, which it can reach by playing on.
        can_seek_back = len(index.keyframes) > 1
        if behind:
            chosen = max(behind, key=lambda player: player.position)
        elif candidates and can_seek_back:
            chosen = candidates[0]
        else:
            return None
        _players.remove(chosen)
        return chosen


def keep(player: Player) -> None:
    """Keep a player, and drop the oldest others if there are too many."""
    with _lock:
        _players.append(player)
        while len(_players) > MAX_PLAYERS or (len(_players) > 1 and _total_pixels() > MAX_TOTAL_PIXELS):
            del _players[0]


def clear() -> None:
    with _lock:
        _players.clear()


def _total_pixels() -> int:
    return sum(player.index.timeline.frame_pixels for player in _players)


def _before_fork() -> None:
    """A decoder's threads do not exist in a forked process, such as a data loader's worker, so using it would hang."""
    _lock.acquire()
    _players.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_lock.release, after_in_child=_lock.release)
