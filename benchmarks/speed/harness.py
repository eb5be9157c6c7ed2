"""Contenders take turns, each in a process of its own, so that its peak memory is its own. Linux only."""

import multiprocessing
import os
import re
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple, Self

_contender: Any = None  # in a worker


class Timing(NamedTuple):
    seconds: float
    peak_kib: int


class Worker:
    """Holds one contender, whose methods it times. A method that times only part of its work returns the seconds."""

    def __init__(self, kind: type, *arguments: Any, environment: dict[str, str] | None = None) -> None:
        before = os.environ.copy()
        os.environ.update(environment or {})
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self._pool.submit(_create, kind, arguments).result()
        os.environ.clear()
        os.environ.update(before)

    def __getattr__(self, method: str) -> Callable[..., Timing]:
        return lambda *arguments, **options: self._pool.submit(_time, method, arguments, options).result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown()


def command(*arguments: Any) -> Timing:
    """A whole Python process, start-up included."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed.")
    return Timing(time.perf_counter() - start, usage.ru_maxrss)


def race(
    work: str, inputs: Iterable[Any], contenders: dict[str, Callable[[Any], Timing]], once: Iterable[str] = ()
) -> None:
    """Print each contender's median, and how many times faster it is than the last one.

    Those in `once` are too slow to repeat. They run on the first input alone, and are compared on that.
    """
    timings = defaultdict(list)
    for index, item in enumerate(inputs):
        if isinstance(item, str):  # or whoever goes first would also fetch the file from the disk
            subprocess.run(["cat", item], stdout=subprocess.DEVNULL, check=True)
        for name, run in contenders.items():
            if not (index and name in once):
                timings[name].append(run(item))
    baseline = timings[list(contenders)[-1]]
    for name, own in timings.items():
        ratio = median(theirs.seconds / ours.seconds for ours, theirs in zip(own, baseline, strict=False))
        seconds, peak = median(it.seconds for it in own), max(it.peak_kib for it in own) / 2**20
        print(f"| {work} | {name} | {len(own)} | {seconds:.3f} | {ratio:.2f} | {peak:.1f} |", flush=True)


def _create(kind: type, arguments: tuple) -> None:
    global _contender
    sys.stdout = sys.stderr
    _contender = kind(*arguments)


def _time(method: str, arguments: tuple, options: dict[str, Any]) -> Timing:
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    start = time.perf_counter()
    result = getattr(_contender, method)(*arguments, **options)
    seconds = result if isinstance(result, float) else time.perf_counter() - start
    time.sleep(0.2)  # OpenMP's threads spin for a while, and would slow the next contender
    return Timing(seconds, int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]))
