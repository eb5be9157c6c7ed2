"""Eight clients at once, on `video-llms serve` and on `transformers serve`.

    python benchmarks/serving.py clips/ --model HuggingFaceTB/SmolVLM2-256M-Video-Instruct --num-frames 2

Each client has a clip of its own. In the first round it asks one question. In the second it asks a follow-up, and sends
the clip and the conversation again. Each server is a new process, and is first warmed up with a ninth clip. Ours is
also run with the clients taking turns, which gives the answers that each would get alone. Ours is sent each clip as a
data URL. `transformers serve` takes no such URL for a video, so it is given the clip's path. It also refuses a clip
that has no sound track, so both servers get copies with a silent one.
"""

import argparse
import base64
import json
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import openai
import psutil
import requests

CLIENTS = 8
ROUNDS = {"first": "Describe what happens in the video.", "follow-up": "Describe the place where it happens."}


@dataclass(frozen=True)
class Server:
    """
    Attributes:
        fields: What it needs in a request to read the same number of frames, and no speech.
        clients_at_once: With 1, the clients take turns.
    """

    name: str
    command: list[str]
    fields: dict[str, Any]
    clients_at_once: int = CLIENTS
    needs_paths: bool = False


@dataclass(frozen=True)
class Reply:
    """Times count from the start of the round, so they include the wait for the other clients."""

    text: str
    prompt_tokens: int
    completion_tokens: int
    first_text_seconds: float
    seconds: float


@contextmanager
def running(server: Server) -> Iterator[tuple[openai.OpenAI, psutil.Process]]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [*server.command, "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, stdout=sys.stderr) as process:
        try:
            while not is_ready(port):
                if process.poll() is not None:
                    raise SystemExit(f"{server.name} did not start.")
                time.sleep(1)
            client = openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="none", max_retries=0, timeout=3600)
            yield client, psutil.Process(process.pid)
        finally:
            process.terminate()


def is_ready(port: int) -> bool:
    try:
        return requests.get(f"http://127.0.0.1:{port}/health", timeout=60).ok
    except requests.RequestException:
        return False


def cpu_seconds(process: psutil.Process) -> float:
    """A server may run its model in a child process."""
    times = [member.cpu_times() for member in [process, *process.children(recursive=True)]]
    return sum(spent.user + spent.system for spent in times)


def with_silent_track(clip: Path, folder: Path) -> Path:
    copy = folder / clip.name
    inputs = ["-i", str(clip.absolute()), "-f", "lavfi", "-i", "anullsrc=r=16000:cl=mono"]
    streams = ["-map", "0:v:0", "-map", "1:a", "-c:v", "copy", "-shortest"]
    subprocess.run(["ffmpeg", "-v", "error", *inputs, *streams, str(copy)], check=True)
    return copy


def first_message(server: Server, clip: Path) -> dict[str, Any]:
    if server.needs_paths:
        url = str(clip.absolute())
    else:
        url = "data:video/mp4;base64," + base64.b64encode(clip.read_bytes()).decode()
    parts = [{"type": "video_url", "video_url": {"url": url}}, {"type": "text", "text": ROUNDS["first"]}]
    return {"role": "user", "content": parts}


def ask(client: openai.OpenAI, request: dict[str, Any], messages: list[Any], start: float) -> Reply:
    text = ""
    first_text_seconds = None
    usage = None
    for chunk in client.chat.completions.create(messages=messages, **request):
        usage = chunk.usage or usage
        if chunk.choices and chunk.choices[0].delta.content:
            text += chunk.choices[0].delta.content
            first_text_seconds = first_text_seconds or time.perf_counter() - start
    seconds = time.perf_counter() - start
    return Reply(text.strip(), usage.prompt_tokens, usage.completion_tokens, first_text_seconds or seconds, seconds)


def measure(server: Server, clips: list[Path], args: argparse.Namespace) -> list[str]:
    """Prints each round's figures, and returns all the answers."""
    request = {"model": args.model, "max_tokens": args.max_tokens, "temperature": 0, "extra_body": server.fields}
    request |= {"stream": True, "stream_options": {"include_usage": True}}
    conversations = [[first_message(server, clip)] for clip in clips[:CLIENTS]]
    answers = []
    with running(server) as (client, process), ThreadPoolExecutor(server.clients_at_once) as pool:
        ask(client, request | {"max_tokens": 2}, [first_message(server, clips[CLIENTS])], time.perf_counter())
        for round_name in ROUNDS:
            cpu_before = cpu_seconds(process)
            start = time.perf_counter()
            calls = [pool.submit(ask, client, request, messages, start) for messages in conversations]
            replies = [call.result() for call in calls]
            figures = summarise(replies, cpu_seconds(process) - cpu_before)
            print(json.dumps({"server": server.name, "round": round_name, **figures}), flush=True)

            for messages, reply in zip(conversations, replies, strict=True):
                messages.append({"role": "assistant", "content": reply.text})
                messages.append({"role": "user", "content": ROUNDS["follow-up"]})
                answers.append(reply.text)
    return answers


def summarise(replies: list[Reply], server_cpu_seconds: float) -> dict[str, float]:
    seconds = max(reply.seconds for reply in replies)
    figures = {
        "server_cpu_seconds": server_cpu_seconds,
        "requests_a_minute": 60 * len(replies) / seconds,
        "median_first_text_seconds": median(reply.first_text_seconds for reply in replies),
        "median_seconds": median(reply.seconds for reply in replies),
        "slowest_seconds": seconds,
        "prompt_tokens": sum(reply.prompt_tokens for reply in replies),
        "completion_tokens": sum(reply.completion_tokens for reply in replies),
    }
    return {name: round(value, 2) for name, value in figures.items()}


def measure_transformers(clips: list[Path], args: argparse.Namespace) -> None:
    command = [str(Path(sys.executable).with_name("transformers")), "serve", args.model, "--dtype", args.dtype]
    fields = {"chat_template_kwargs": {"num_frames": args.num_frames}}
    measure(Server("transformers serve", command, fields, needs_paths=True), clips, args)


def measure_ours(clips: list[Path], args: argparse.Namespace) -> None:
    command = [sys.executable, "-m", "video_llms", "serve", "--model", args.model, "--dtype", args.dtype]
    fields = {"num_frames": args.num_frames, "transcript": False}
    together = measure(Server("video-llms serve", command, fields), clips, args)
    alone = measure(Server("video-llms serve, in turns", command, fields, clients_at_once=1), clips, args)
    equal = sum(first == second for first, second in zip(together, alone, strict=True))
    print(json.dumps({"answers": len(alone), "distinct": len(set(alone)), "equal_to_those_alone": equal}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clips", type=Path, help="a folder with at least nine .mp4 files; the first by name are used")
    parser.add_argument("--model", default="HuggingFaceTB/SmolVLM2-256M-Video-Instruct")
    parser.add_argument("--num-frames", type=int, default=2)
    parser.add_argument("--max-tokens", type=int, default=16)
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--only", choices=["video-llms", "transformers"])
    args = parser.parse_args()
    clips = sorted(args.clips.glob("*.mp4"))
    if len(clips) <= CLIENTS:
        parser.error(f"{args.clips} has {len(clips)} .mp4 files, and {CLIENTS + 1} are needed")

    with tempfile.TemporaryDirectory() as folder:
        copies = [with_silent_track(clip, Path(folder)) for clip in clips[: CLIENTS + 1]]
        if args.only != "video-llms":
            measure_transformers(copies, args)
        if args.only != "transformers":
            measure_ours(copies, args)


if __name__ == "__main__":
    main()
