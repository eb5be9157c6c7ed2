"""Tracking: how right it is, what it finds that is not there, and what it costs.

    python benchmarks/tracking named questions absent cuts speed --davis DAVIS
    python benchmarks/tracking wording
    python benchmarks/tracking trained --davis DAVIS --answerer my-valor --grounder my-tracker

DAVIS is a folder of the ten clips that `requests.toml` names, with their boxes in the Perception Test's format.
"""

import argparse
import subprocess
import tempfile
import time
import tomllib
from pathlib import Path
from statistics import mean, median
from typing import Any

from torchvision.transforms.v2.functional import to_pil_image
from transformers import Pipeline, pipeline

import video_llms
from video_llms.data.tracks import relative_boxes
from video_llms.hardware import best_device, best_dtype
from video_llms.pipelines.tracking import DEFAULT_DETECTOR
from video_llms.tracking import needs_answer, phrase_of, phrase_reader

REQUESTS = tomllib.loads(Path(__file__).with_name("requests.toml").read_text(encoding="utf-8"))
FRAME_SIZE = (480, 854)
JOINED_FRAMES = 24  # of each clip
STOCK_TIMED_FRAMES = 2
TASK = "grounded-video-question-answering"

type Rows = dict[str, dict[str, Any]]


def named(track: Pipeline, rows: Rows) -> None:
    """HOTA, where the question names the target."""
    _print_hota(track, rows, {clip: row["question"] for clip, row in rows.items()})


def questions(track: Pipeline, rows: Rows) -> None:
    """HOTA, where the answerer must name it."""
    _print_hota(track, rows, REQUESTS["questions"])


def absent(track: Pipeline, rows: Rows) -> None:
    """How many things that are not there get a track."""
    things = REQUESTS["absent"]
    found = []
    for clip, row in rows.items():
        for (result,) in track(row["video"], [f"Track the {thing}." for thing in things]):
            if result["tracks"]:
                found.append(f"{result['answer']} in {clip}")
    print(f"{len(found)} of {len(things) * len(rows)}: {', '.join(found)}")


def cuts(track: Pipeline, rows: Rows) -> None:
    """How many tracks cross a cut, where clips of like things are joined."""
    for target, clips in REQUESTS["joined"].items():
        with tempfile.TemporaryDirectory() as folder:
            inputs = [argument for clip in clips for argument in ("-i", rows[clip]["video"])]
            trims = "".join(f"[{n}]trim=end_frame={JOINED_FRAMES}[part{n}];" for n in range(len(clips)))
            graph = trims + "".join(f"[part{n}]" for n in range(len(clips))) + f"concat=n={len(clips)}"
            subprocess.run(["ffmpeg", "-v", "error", *inputs, "-lavfi", graph, f"{folder}/a.mp4"], check=True)
            tracks = track(f"{folder}/a.mp4", f"Track the {target}.")[0]["tracks"]
        spans = [(it["frame_ids"][0], it["frame_ids"][-1]) for it in tracks]
        starts = range(JOINED_FRAMES, JOINED_FRAMES * len(clips), JOINED_FRAMES)
        crossing = sum(any(first < start <= last for start in starts) for first, last in spans)
        print(f"{target}: {crossing} of {len(spans)} tracks cross one of {len(starts)} cuts. They span {spans}.")


def speed(track: Pipeline, rows: Rows) -> None:
    """CPU time on each clip in turn, beside transformers' pipeline on five frames a second. It links nothing."""
    detect = pipeline("zero-shot-object-detection", DEFAULT_DETECTOR, dtype=best_dtype(best_device()))

    def stock_seconds(video: str, question: str) -> float:
        """Every frame costs it the same, so a few are timed and stand for all. Decoding is not counted."""
        labels = [question.removeprefix("Track ").removesuffix(".")]
        frames = video_llms.load_video(video, fps=5).frames
        timed = frames[:STOCK_TIMED_FRAMES]
        start = time.process_time()
        detect([{"image": to_pil_image(frame), "candidate_labels": labels} for frame in timed])
        return (time.process_time() - start) * len(frames) / len(timed)

    # These two calls load the models.
    first = next(iter(rows.values()))
    track(first["video"], "Track the person.", end=0.1, threshold=0.01)
    stock_seconds(first["video"], first["question"])

    ours, stock, scores = [], [], []
    for clip, row in rows.items():
        start = time.process_time()
        (result,) = track(row["video"], row["question"])
        ours.append(time.process_time() - start)
        stock.append(stock_seconds(row["video"], row["question"]))
        scores.append(_hota(result["tracks"], row))
        print(f"{clip:16} ours {ours[-1]:.1f} s, stock {stock[-1]:.1f} s, HOTA {scores[-1]:.3f}", flush=True)
    ratios = [stock_time / our_time for our_time, stock_time in zip(ours, stock, strict=True)]
    print(
        f"ours {sum(ours):.1f} s, stock {sum(stock):.1f} s: {sum(stock) / sum(ours):.2f}x, at HOTA {mean(scores):.3f}"
    )
    print(f"by clip: median {median(ratios):.2f}x, from {min(ratios):.2f}x to {max(ratios):.2f}x")


def trained(answerer: str, grounder: str, rows: Rows) -> None:
    """HOTA of a GroundedQA made of two trained models, which must answer and then track."""
    model, processor = video_llms.assemble_grounded_qa(answerer, grounder)
    print("The whole path:")
    _print_hota(pipeline(TASK, model=model, processor=processor), rows, REQUESTS["questions"])

    print("Its grounder alone, told the true answer:")
    sentences = {}
    for clip, row in rows.items():
        sentences[clip] = processor.grounder.sentence(REQUESTS["questions"][clip], row["tracks"][0]["label"])
    _print_hota(pipeline(TASK, model=model.grounder, processor=processor.grounder), rows, sentences)


def wording() -> None:
    """How often the target is read out of wordings that the reader has no example of."""
    reader = phrase_reader()
    examples = REQUESTS["wording"]
    commands = [(command.format(thing), thing) for command in examples["commands"] for thing in examples["things"]]
    exact = within = 0
    for command, thing in commands:
        reading = reader.read(command)
        if not needs_answer(reading):
            exact += phrase_of(reading) == thing
            within += thing in phrase_of(reading)
    asked = sum(needs_answer(reader.read(question)) for question in examples["questions"])
    print(f"Of {len(commands)} commands, {exact} give just the target, and {within} a phrase that holds it.")
    print(f"Of {len(examples['questions'])} questions, {asked} go to the answerer.")


def _print_hota(track: Pipeline, rows: Rows, asked: dict[str, str]) -> None:
    scores = []
    for clip, row in rows.items():
        (result,) = track(row["video"], asked[clip])
        scores.append(_hota(result["tracks"], row))
        print(f"{clip:16} {scores[-1]:.3f}  {len(result['tracks'])} of {result['answer']!r}", flush=True)
    print(f"HOTA {mean(scores):.3f}")


def _hota(tracks: list[dict[str, Any]], row: dict[str, Any]) -> float:
    in_shares = [track | {"boxes": relative_boxes(track, *FRAME_SIZE)} for track in tracks]
    return video_llms.load_metric("hota").compute(predictions=[in_shares], references=[row["tracks"]])["hota"]


def main() -> None:
    on_clips = {run.__name__: run for run in (named, questions, absent, cuts, speed)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=[*on_clips, "wording", "trained"])
    parser.add_argument("--davis", type=Path)
    parser.add_argument("--clips", nargs="+", help="only these, by name (not for cuts)")
    parser.add_argument("--answerer", help="for trained: a saved model that answers questions")
    parser.add_argument("--grounder", help="for trained: a saved TubeDETR")
    args = parser.parse_args()
    needs_clips = [part for part in args.parts if part != "wording"]
    if needs_clips and not args.davis:
        parser.error(f"{needs_clips[0]} needs --davis")
    if "trained" in args.parts and not (args.answerer and args.grounder):
        parser.error("trained needs --answerer and --grounder")

    if "wording" in args.parts:
        wording()
    if not needs_clips:
        return
    rows = {Path(row["video"]).stem: row for row in video_llms.load_benchmark("perception-test", args.davis)}
    rows = {clip: rows[clip] for clip in args.clips or rows}
    if "trained" in args.parts:
        trained(args.answerer, args.grounder, rows)
    if untrained_parts := [part for part in args.parts if part in on_clips]:
        track = pipeline(TASK)
        for part in untrained_parts:
            print(f"\n{on_clips[part].__doc__}", flush=True)
            on_clips[part](track, rows)


if __name__ == "__main__":
    main()
