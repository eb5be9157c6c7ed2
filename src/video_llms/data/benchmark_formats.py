"""A reader for each benchmark's annotation files. In the rows, `video` is a file's stem, or a `Path`."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from ..metrics.hota import perception_test_answer
from .benchmark_files import Annotation, BenchmarkFolder, read_annotations
from .errors import TableError
from .tracks import parse_tracks, track_labels

Rows = Iterator[dict[str, Any]]
CHARADES_LINE = re.compile(r"(?P<video>\S+)\s+(?P<start>\S+)\s+(?P<end>[^\s#]+)\s*##(?P<sentence>.*)")


@dataclass(frozen=True)
class Benchmark:
    """How a benchmark is read and scored.

    Attributes:
        read: Takes the folder and the authors' name for a split, and yields the rows.
        splits: From our name for each split to the authors'. The first is the default.
        soft_accuracy: An answer is fully right only if two references give it.
        needs_judge: Answers are whole sentences, which exact match cannot score.
        finds_moments: The task is to find each caption's start and end, not to write the caption.
    """

    name: str
    read: Callable[[BenchmarkFolder, str], Rows]
    splits: dict[str, str]
    soft_accuracy: bool = False
    needs_judge: bool = False
    finds_moments: bool = False


BENCHMARKS: dict[str, Benchmark] = {}
USUAL_SPLITS = {"test": "test", "validation": "val", "train": "train"}


def benchmark(name: str, splits: dict[str, str] = USUAL_SPLITS, **options: bool) -> Callable[[Callable], Callable]:
    """A decorator that registers a reader in `BENCHMARKS`. `options` are further fields of `Benchmark`."""

    def declare(read: Callable) -> Callable:
        BENCHMARKS[name] = Benchmark(name, read, splits, **options)
        return read

    return declare


def _qa(video: str, question: str | None, answer: Any, kind: str | None = None, row_id: Any = None) -> dict[str, Any]:
    return {
        "video": video,
        "question": question,
        "answer": answer,
        "type": kind,
        "id": None if row_id is None else str(row_id),
    }


def _caption(video: str, caption: Any, start: float | None, end: float | None) -> dict[str, Any]:
    return {
        "video": video,
        "caption": caption,
        "start": float(start) if start else start,
        "end": float(end) if end else end,
    }


def _xu_questions(folder: BenchmarkFolder, split: str, video_name: Callable[[Annotation], str]) -> Rows:
    """The format of MSVD-QA and MSRVTT-QA. Their authors, Xu et al., report accuracy by a question's first word."""
    for record in folder.records(f"{split}_qa*.json", "question"):
        question = record.text_or_none("question")
        first_word = question.split()[0] if question else None
        yield _qa(video_name(record), question, record.text_or_none("answer"), first_word, record.integer("id"))


@benchmark("msvd-qa")
def _msvd_qa(folder: BenchmarkFolder, split: str) -> Rows:
    mapping_file = folder.file("youtube_mapping.txt")
    names = {}
    for line in folder.text(mapping_file.name).splitlines():
        words = line.split()
        if len(words) == 2:
            file_stem, short_name = words
            names[short_name] = file_stem

    def video_name(record: Annotation) -> str:
        short_name = f"vid{record.integer('video_id')}"
        if short_name not in names:
            raise TableError(f"{mapping_file}: has no line for {short_name}.")
        return names[short_name]

    return _xu_questions(folder, split, video_name)


@benchmark("msrvtt-qa")
def _msrvtt_qa(folder: BenchmarkFolder, split: str) -> Rows:
    return _xu_questions(folder, split, lambda record: f"video{record.integer('video_id')}")


@benchmark("tgif-frameqa", {"test": "Test", "train": "Train"})
def _tgif_frameqa(folder: BenchmarkFolder, split: str) -> Rows:
    kinds = dict(enumerate(("object", "number", "colour", "location")))
    for record in folder.records(f"{split}_frameqa_question.csv", "gif_name"):
        kind = record.one_of("type", record.integer("type"), kinds)
        yield _qa(
            record.text("gif_name"),
            record.text_or_none("question"),
            record.text_or_none("answer"),
            kind,
            record.text("vid_id"),
        )


@benchmark("activitynet-qa")
def _activitynet_qa(folder: BenchmarkFolder, split: str) -> Rows:
    kinds = dict(
        enumerate(("motion", "spatial", "temporal", "yes/no", "colour", "object", "location", "number", "other"))
    )
    answers_file = folder.file(f"{split}_a.json")
    answers = {record.text("question_id"): record for record in read_annotations(answers_file, "answer")}
    for record in folder.records(f"{split}_q.json", "question"):
        question_id = record.text("question_id")
        if question_id not in answers:
            raise TableError(f"{answers_file}: has no answer to the question {question_id!r}.")
        answer = answers[question_id]
        kind = answer.one_of("type", answer.integer("type"), kinds)
        yield _qa(
            record.text("video_name"), record.text_or_none("question"), answer.text_or_none("answer"), kind, question_id
        )


@benchmark("ivqa", soft_accuracy=True)
def _ivqa(folder: BenchmarkFolder, split: str) -> Rows:
    for record in folder.records(f"{split}.csv", "video_id"):
        video = record.text("video_id")
        # Clips cut from the YouTube videos may carry their times in their names.
        stem_with_times = f"{video}_{record.optional_text('start')}_{record.optional_text('end')}"
        if folder.video(stem_with_times):
            video = stem_with_times
        cells = [record.text_or_none(f"answer{number}") for number in range(1, 6)]
        answers = [cell for cell in cells if cell]
        yield _qa(video, record.text_or_none("question"), answers or None)


@benchmark("videoinstruct-100k", {"train": "train"}, needs_judge=True)
def _videoinstruct(folder: BenchmarkFolder, split: str) -> Rows:
    pattern = "videoinstruct*.json" if folder.matching("videoinstruct*.json") else "*.json"
    for record in folder.records(pattern, "video_id"):
        yield _qa(record.text("video_id"), record.text_or_none("q"), record.text_or_none("a"))


VIDEO_CHATGPT_PARTS = {
    "test": "generic temporal consistency",
    "generic": "generic",
    "temporal": "temporal",
    "consistency": "consistency",
}


@benchmark("video-chatgpt", VIDEO_CHATGPT_PARTS, needs_judge=True)
def _video_chatgpt(folder: BenchmarkFolder, split: str) -> Rows:
    """The two wordings of a consistency question are two rows with one id."""
    for part in split.split():
        question_fields = ("Q1", "Q2") if part == "consistency" else ("Q",)
        for index, record in enumerate(folder.records(f"{part}_qa.json", "video_name")):
            for field in question_fields:
                yield _qa(
                    record.text("video_name"),
                    record.text_or_none(field),
                    record.text_or_none("A"),
                    part,
                    f"{part}-{index}",
                )


@benchmark("youcook2", {"validation": "validation", "train": "training"})
def _youcook2(folder: BenchmarkFolder, split: str) -> Rows:
    for video, entry in folder.json("youcookii_annotations_trainval.json")["database"].items():
        if entry["subset"] == split:
            for step in entry["annotations"]:
                yield _caption(video, step["sentence"], *step["segment"])


@benchmark("vitt", {**USUAL_SPLITS, "validation": "dev"})
def _vitt(folder: BenchmarkFolder, split: str) -> Rows:
    """A tag lasts until the next one, and the last until the video ends. Times are in milliseconds."""
    videos = set(folder.text(f"{split}_id.txt").split())
    for record in folder.records("ViTT-annotations.json", "id"):
        video = record.text("id")
        if video in videos:
            tags = [(float(tag["timestamp"]) / 1000, tag["tag"]) for tag in record.value("annotations")]
            starts = sorted({start for start, _ in tags})
            end_by_start = dict(pairwise(starts))
            for start, text in tags:
                yield _caption(video, text, start, end_by_start.get(start))


@benchmark("msrvtt-captions")
def _msrvtt_captions(folder: BenchmarkFolder, split: str) -> Rows:
    """The videos come already cut, so their times in the YouTube originals are not used."""
    pattern = "*videodatainfo*.json"
    # With no match, `file` raises the usual error.
    for path in folder.matching(pattern) or [folder.file(pattern)]:
        annotations = folder.json(path.name)
        captions = defaultdict(list)
        for sentence in annotations["sentences"]:
            captions[sentence["video_id"]].append(sentence["caption"])
        for video in annotations["videos"]:
            is_in_split = video["split"].startswith(split)  # "val" also matches "validate"
            if is_in_split and captions[video["video_id"]]:
                yield _caption(video["video_id"], captions[video["video_id"]], None, None)


@benchmark("activitynet-captions", {"validation": "val_1", "val_1": "val_1", "val_2": "val_2", "train": "train"})
def _activitynet_captions(folder: BenchmarkFolder, split: str) -> Rows:
    for video, entry in folder.json(f"{split}.json").items():
        for (start, end), sentence in zip(entry["timestamps"], entry["sentences"], strict=True):
            yield _caption(video, sentence.strip(), start, end)


@benchmark("howto100m", {"train": "train"})
def _howto100m(folder: BenchmarkFolder, split: str) -> Rows:
    """One `caption.json`, or a CSV for each video."""
    if folder.matching("caption.json"):
        for video, entry in folder.json("caption.json").items():
            for text, start, end in zip(entry["text"], entry["start"], entry["end"], strict=True):
                if isinstance(text, str) and text:
                    yield _caption(video, text, start, end)
        return
    for path in folder.matching("*.csv"):
        if not path.name.lower().startswith(("howto100m", "task_ids")):
            for record in read_annotations(path, "text"):
                if text := record.optional_text("text"):
                    yield {"video": path.stem, "caption": text, **record.times()}


@benchmark("charades-sta", {"test": "test", "train": "train"}, finds_moments=True)
def _charades_sta(folder: BenchmarkFolder, split: str) -> Rows:
    for number, line in enumerate(folder.text(f"charades_sta_{split}.txt").split("\n"), 1):
        if not line.strip():
            continue
        where = f"{folder.last_file}: line {number}"
        fields = CHARADES_LINE.fullmatch(line.strip())
        if fields is None:
            raise TableError(f"{where}: expected 'VIDEO START END##SENTENCE', got {line!r:.60}.")
        record = Annotation(where, list(fields.groupdict().items()))
        yield {"video": record.text("video"), "caption": record.text("sentence"), **record.times()}


@benchmark("perception-test", {"validation": "valid", "train": "train", "test": "test"})
def _perception_test(folder: BenchmarkFolder, split: str) -> Rows:
    """The grounded questions. An answer is a set of tracks, whose labels serve as its text. Test answers are hidden."""
    pattern = f"grounded_question_{split}*.json"
    if not folder.matching(pattern) and folder.matching("annotations.json"):
        pattern = "annotations.json"
    for video_id, video in folder.json(pattern).items():
        if video["metadata"].get("split", split) != split:
            continue
        for question in video.get("grounded_question", ()):
            row = {"video": video_id, "id": f"{video_id}/{question['id']}", "question": question["question"]}
            if split != "test":
                try:
                    tracks = parse_tracks(perception_test_answer(video, question)) or []
                except ValueError as error:
                    raise TableError(f"{folder.last_file}: an answer to {row['id']} {error}.") from None
                row |= {"tracks": tracks, "answer": track_labels(tracks)}
            yield row
