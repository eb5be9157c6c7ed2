"""The multiple-choice benchmarks. Besides a table's usual columns, their rows may have `PROTOCOL_COLUMNS`."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from ..media.file_names import has_video_suffix
from ..metrics.options import LETTERS
from .benchmark_files import Annotation, BenchmarkFolder
from .benchmark_formats import Rows, benchmark
from .digests import file_digest
from .errors import TableError

PROTOCOL_COLUMNS = (
    "letter",  # the right option's letter, which is needed because two options can have the same words
    "groups",  # the row's category in each of the benchmark's breakdowns, other than `type`
    "subtitles",  # a subtitle file's `path` and `digest`, and the `offset` at which the video starts in it
    "frame_rate",  # for a video that is a folder of frames
)

NEXT_QA_TYPES = {
    "CW": ("causal", "why"),
    "CH": ("causal", "how"),
    # The authors score questions on what came next and on what came before as one type.
    "TN": ("temporal", "before or after"),
    "TP": ("temporal", "before or after"),
    "TC": ("temporal", "when"),
    "DC": ("descriptive", "count"),
    "DL": ("descriptive", "location"),
    "DO": ("descriptive", "other"),
}
# Each of MVBench's twenty tasks, under the folder that holds its videos.
MVBENCH_TASKS = {
    "star": ("action_sequence", "action_prediction", "object_interaction"),
    "sta": ("action_localization",),
    "ssv2_video": ("action_antonym",),
    "Moments_in_Time_Raw": ("fine_grained_action",),
    "FunQA_test": ("unexpected_action",),
    "clevrer": ("object_existence", "moving_direction", "moving_count", "moving_attribute", "counterfactual_inference"),
    "perception": ("object_shuffle", "action_count", "state_change", "character_order"),
    "scene_qa": ("scene_transition",),
    "nturgbd": ("fine_grained_pose",),
    "vlnqa": ("egocentric_navigation",),
    "tvqa": ("episodic_reasoning",),
}
MVBENCH_TIMED_SOURCES = ("star", "sta", "tvqa")
MVBENCH_FRAME_RATE = 3.0
LONG_VIDEO_BENCH_LENGTHS = {15: "8 to 15 s", 60: "15 to 60 s", 600: "3 to 10 min", 3600: "15 to 60 min"}
LONG_VIDEO_BENCH_SPLITS = {"validation": "lvb_val.json", "test": "lvb_test_wo_gt.json"}


def _question(record: Annotation, options: Sequence[str], right: int | None) -> dict[str, Any]:
    """`right` is the right option's index, or None where the answers are hidden."""
    if len(options) > len(LETTERS):
        raise record.error(f"has {len(options)} options, and there are only {len(LETTERS)} letters")
    row = {"question": record.text("question"), "choices": list(options)}
    if right is None:
        return row
    if right >= len(options):
        raise record.error(f"the answer is option {right}, counting from 0, but there are {len(options)} options")
    return row | {"answer": options[right], "letter": LETTERS[right]}


def _subtitles(path: Path | None, offset: float = 0.0) -> dict[str, Any] | None:
    """The digest lets a resumed run notice that the file has changed."""
    return None if path is None else {"path": str(path), "offset": offset, "digest": file_digest(path)}


@benchmark("video-mme", {"test": "test"})
def _video_mme(folder: BenchmarkFolder, split: str) -> Rows:
    for record in folder.records(f"{split}*.parquet", "question"):
        options = record.texts("options")
        index_by_letter = dict(zip(LETTERS, range(len(options)), strict=False))
        right = record.one_of("answer", record.text("answer").upper(), index_by_letter)
        without_letters = [option.removeprefix(f"{LETTERS[index]}.").strip() for index, option in enumerate(options)]
        yield _question(record, without_letters, right) | {
            "video": record.text("videoID"),
            "id": record.text("question_id"),
            "type": record.text("task_type"),
            "groups": {
                "length": record.text("duration"),
                "domain": record.text("domain"),
                "subcategory": record.text("sub_category"),
            },
        }


@benchmark("video-mme-subtitles", {"test": "test"})
def _video_mme_with_subtitles(folder: BenchmarkFolder, split: str) -> Rows:
    """Some of its videos have no subtitles."""
    if not folder.matching("*.srt"):
        raise TableError(f"{folder.root}: has no .srt files. Unpack subtitle.zip there.")
    for row in _video_mme(folder, split):
        yield row | {"subtitles": _subtitles(folder.named(f"{row['video']}.srt"))}


@benchmark("mvbench", {"test": "test"})
def _mvbench(folder: BenchmarkFolder, split: str) -> Rows:
    for source, tasks in MVBENCH_TASKS.items():
        for task in tasks:
            for index, record in enumerate(folder.records(f"{task}.json", "video")):
                options = record.texts("candidates")
                # Among equal options, the authors' code takes the last.
                index_by_option = {option: option_index for option_index, option in enumerate(options)}
                right = record.one_of("answer", record.text("answer"), index_by_option)
                row = _question(record, options, right) | _mvbench_video(folder, source, record)
                yield row | {"id": f"{task}-{index}", "type": task.replace("_", " ")}


def _mvbench_video(folder: BenchmarkFolder, source: str, record: Annotation) -> dict[str, Any]:
    """Different sources have videos of the same name, so a video counts only under its own source's folder."""
    name = PurePosixPath(record.text("video"))
    stem = name.stem if has_video_suffix(Path(name)) else name.name
    for path in folder.all_videos(stem):
        parents = path.parent.relative_to(folder.root).parts
        is_in_source = any(parent == source or parent.startswith(f"{source}_") for parent in parents)
        is_in_named_folder = f"/{path.parent.as_posix()}".endswith(name.parent.as_posix().strip("."))
        if not (is_in_source and is_in_named_folder):
            continue
        row = {"video": path, "frame_rate": MVBENCH_FRAME_RATE if path.is_dir() else None}
        # A later release has these videos already cut, in folders such as `Charades_segment`.
        is_cut = any(parent.endswith("_segment") for parent in parents)
        if source in MVBENCH_TIMED_SOURCES and not is_cut:
            row |= record.times()
        return row
    return {"video": folder.root / source / name}


@benchmark("next-qa")
def _next_qa(folder: BenchmarkFolder, split: str) -> Rows:
    for record in folder.records(f"{split}.csv", "video"):
        options = [record.text_or_none(f"a{index}") or "" for index in range(5)]
        category, kind = record.one_of("type", record.text("type").upper(), NEXT_QA_TYPES)
        video = str(record.integer("video"))
        yield _question(record, options, record.integer("answer")) | {
            "video": video,
            "id": f"{video}_{record.integer('qid')}",
            "type": kind,
            "groups": {"category": category},
        }


@benchmark("egoschema", {"subset": "subset", "test": "test"})
def _egoschema(folder: BenchmarkFolder, split: str) -> Rows:
    """The test split is all the questions. Only those of the subset have public answers."""
    answers = _egoschema_answers(folder) if split == "subset" else {}
    unasked = set(answers)
    for record in folder.records("questions.json", "q_uid"):
        name = record.text("q_uid")
        unasked.discard(name)
        if split == "test" or name in answers:
            options = [record.text_or_none(f"option {index}") or "" for index in range(5)]
            yield _question(record, options, answers.get(name)) | {"video": name, "id": name}
    if unasked:
        raise TableError(
            f"{folder.last_file}: lacks {len(unasked):,} of the subset's questions, such as {min(unasked)}."
        )


def _egoschema_answers(folder: BenchmarkFolder) -> dict[str, int]:
    answers = {}
    for name, index in folder.json("subset_answers.json").items():
        if isinstance(index, bool) or index not in (0, 1, 2, 3, 4, "0", "1", "2", "3", "4"):
            raise TableError(f"{folder.last_file}: the answer to {name} must be from 0 to 4, got {index!r:.40}.")
        answers[name.strip()] = int(index)
    return answers


@benchmark("longvideobench", LONG_VIDEO_BENCH_SPLITS)
def _long_video_bench(folder: BenchmarkFolder, split: str) -> Rows:
    return (_long_video_bench_row(record, split) for record in folder.records(split, "question"))


@benchmark("longvideobench-subtitles", LONG_VIDEO_BENCH_SPLITS)
def _long_video_bench_with_subtitles(folder: BenchmarkFolder, split: str) -> Rows:
    for record in folder.records(split, "question"):
        row = _long_video_bench_row(record, split)
        name = record.text("subtitle_path")
        path = folder.named(PurePosixPath(name).name)
        if path is None and folder.video(row["video"]):
            raise record.error(f"its subtitles, {name}, are missing. Unpack subtitles.tar in {folder.root}")
        yield row | {"subtitles": _subtitles(path, record.number("starting_timestamp_for_subtitles"))}


def _long_video_bench_row(record: Annotation, split: str) -> dict[str, Any]:
    right = None if split == LONG_VIDEO_BENCH_SPLITS["test"] else record.integer("correct_choice")
    length = record.one_of("duration_group", record.integer("duration_group"), LONG_VIDEO_BENCH_LENGTHS)
    return _question(record, record.texts("candidates"), right) | {
        "video": PurePosixPath(record.text("video_path")).stem,
        "id": record.text("id"),
        "type": record.optional_text("question_category"),
        "groups": {"length": length, "level": record.optional_text("level")},
    }
