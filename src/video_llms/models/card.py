"""The model card that every save writes."""

import copy
import dataclasses
import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, Self

from huggingface_hub import EvalResult, ModelCard, ModelCardData

from ..data import is_stream, iterate_rows, question_and_references
from ..data.rows import LABEL_QUESTION
from ..tasks import CAPTIONING, QA, SEARCH, TRACKING
from .processing import CAPTION_PROMPT
from .stages import videos_in_step

MAX_LABELS = 100
CLASSIFICATION = "video-classification"
HEAD_TASKS = {"qa": QA, "classification": CLASSIFICATION, "retrieval": SEARCH}
TEMPLATE = Path(__file__).with_name("card.md.jinja")
MARK = "<!-- Written by video-llms on every save. Remove this line to keep your own changes. -->"


@dataclass
class TrainingRecord:
    """What a card says of a model's past. It is kept in the config, so that it outlives loading and saving."""

    base_models: list[str] = field(default_factory=list)
    task: str | None = None
    data: list[str] = field(default_factory=list)
    stages: list[dict[str, Any]] = field(default_factory=list)
    scores: dict[str, float] = field(default_factory=dict)
    broken_clips: int = 0
    labelled_by: str | None = None
    num_frames: int | None = None  # that a Hub model was trained on, in place of its own sampling
    is_calibrated: bool = False  # whether a `Calibration` is saved beside the weights
    question: str | None = None  # the one that training asked most often
    labels: list[str] = field(default_factory=list)  # the answers, if there were few enough to list

    @classmethod
    def of(cls, model: Any) -> Self:
        stored = getattr(model.config, "training_record", None) or {}
        # A later version may have stored more fields.
        known = {field.name for field in dataclasses.fields(cls)} & stored.keys()
        record = cls(**{name: copy.deepcopy(stored[name]) for name in known})
        names = [getattr(module, "name_or_path", "") for module in model.modules()]
        names.append(getattr(model.config, "concept_model", None) or "")  # half of a SigLIP does not keep its name
        on_hub = [name for name in names if re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) and not Path(name).exists()]
        record.base_models = list(dict.fromkeys(record.base_models + on_hub))
        return record

    def keep_in(self, model: Any) -> None:
        model.config.training_record = dataclasses.asdict(self)

    def add_stage(self, name: str, args: Any, state: Any) -> None:
        """The scores are then this stage's last validation loss, or none: earlier ones were of other weights."""
        settings = {
            "optimiser": args.optim.value,
            "learning_rate": args.learning_rate,
            "weight_decay": args.weight_decay,
        }
        self.stages.append({"name": name, "steps": state.global_step, "videos": videos_in_step(args), **settings})
        last = [
            entry["eval_loss"]
            for entry in state.log_history
            if "eval_loss" in entry and entry["step"] == state.global_step
        ]
        self.scores = {"loss": last[-1]} if last else {}

    def add_data(self, table: Any, broken: list[str]) -> None:
        """Names of files stay off the card."""
        rows = islice(iterate_rows(table), 1 if is_stream(table) else None)
        asking = (row for row in rows if row.get("question") or row.get("label"))
        first = next(asking, None) or next(iterate_rows(table))
        self.task = (
            TRACKING if first.get("tracks") else QA if first.get("question") or first.get("label") else CAPTIONING
        )
        columns = [
            name for name in ("question", "answer", "caption", "label", "transcript", "tracks") if first.get(name)
        ]
        size = f"{len(table):,} rows" if hasattr(table, "__len__") else "A stream of rows"
        self.data.append(f"{size} of video, {', '.join(columns)}")
        self.broken_clips = len(broken)
        self._add_questions([first] if is_stream(table) else iterate_rows(table), is_whole=not is_stream(table))

    def _add_questions(self, rows: Iterable[Mapping[str, Any]], is_whole: bool) -> None:
        questions: Counter[str] = Counter()
        answers: set[str] = set()
        for row in rows:
            question, references = question_and_references(row)
            if question is not None:
                questions[question] += 1
                answers.update(references)
        self.question = max(questions, key=questions.__getitem__, default=None)
        # Answers that hardly repeat are someone's own sentences, and no set of labels.
        are_labels = is_whole and len(answers) <= min(MAX_LABELS, questions.total() / 2)
        self.labels = sorted(answers) if are_labels else []


def only_captions(model: Any) -> bool:
    """Whether one of our models was trained, and never on a question. A Hub model knew questions before."""
    record = TrainingRecord.of(model)
    knows_questions = any("question" in data or "label" in data for data in record.data)
    return hasattr(model.config, "format_version") and record.task == CAPTIONING and not knows_questions


@contextmanager
def keeping_users_card(folder: str | os.PathLike) -> Iterator[None]:
    """peft writes a card of its own into any README. This undoes that."""
    path = Path(folder, "README.md")
    before = path.read_bytes() if path.exists() else None
    try:
        yield
    finally:
        if before is None:
            path.unlink(missing_ok=True)
        else:
            path.write_bytes(before)


def write_card(folder: str | os.PathLike, model: Any, record: TrainingRecord) -> None:
    """A README that someone has made their own is left alone."""
    path = Path(folder, "README.md")
    is_adapter = hasattr(model, "get_base_model")
    if path.exists() and MARK.encode() not in path.read_bytes():
        return
    model = model.get_base_model() if is_adapter else model
    task = _task_of(model, record)
    results = [
        EvalResult(task, "validation", "Validation split", name, round(value, 4))
        for name, value in sorted(record.scores.items())
    ]
    metadata = ModelCardData(
        model_name=type(model).__name__,
        library_name="peft" if is_adapter else "transformers",
        pipeline_tag="video-text-to-text" if model.can_generate() else {CLASSIFICATION: task}.get(task),
        base_model=record.base_models or None,
        tags=["video-llms", *filter(None, [task, record.labelled_by and "model-labelled"])],
        eval_results=results or None,
    )
    question = record.question or (CAPTION_PROMPT if task == CAPTIONING else LABEL_QUESTION)
    card = ModelCard.from_template(
        metadata,
        str(TEMPLATE),
        mark=MARK,
        name=type(model).__name__,
        task=task,
        record=record,
        is_adapter=is_adapter,
        generates=model.can_generate() and task != TRACKING,
        is_encoder_decoder=model.config.is_encoder_decoder,
        question=_as_code(question),
        labels=_as_code(record.labels) if record.labels else None,
    )
    card.save(path)


def _task_of(model: Any, record: TrainingRecord) -> str:
    if getattr(model, "can_track", False):
        return TRACKING
    if hasattr(model, "head_task"):
        return HEAD_TASKS[model.head_task]
    return CAPTIONING if record.task == CAPTIONING else QA


def _as_code(value: str | list[str]) -> str:
    """On one line, so that a user's text can neither close its string nor the block of code around it."""
    return json.dumps(value, ensure_ascii=False).replace("`", "\\u0060")
