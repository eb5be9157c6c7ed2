"""Questions a second in a preset's last stage, beside a plain `Trainer` that decodes and encodes for each row.

python benchmarks/training.py ARCH TABLE

Both train the same parts of the same `small` model, in mixed bf16. Ours includes computing its cached features.
"""

import argparse
import copy
import tempfile
import time

from common import train
from transformers import Trainer, TrainingArguments

import video_llms
from video_llms.data import group_by_segment
from video_llms.data.examples import labelled_examples
from video_llms.models import ARCHITECTURES
from video_llms.models.processing import stack_videos
from video_llms.training import trainer_class_for

SETTINGS = {"bf16": True, "use_cpu": True}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("architecture", choices=ARCHITECTURES)
    parser.add_argument("table")
    parser.add_argument("--videos", type=int, default=12)
    parser.add_argument("--plain-batch", type=int, default=32, help="rows in each of the plain Trainer's two steps")
    args = parser.parse_args()

    table = video_llms.load_table(args.table)
    table = table.select([row for rows in group_by_segment(table)[: args.videos] for row in rows])
    model, processor = ARCHITECTURES[args.architecture].build("small")
    stage = trainer_class_for(model).schedule("small", model)[-1]

    plain_model, start = copy.deepcopy(model), time.perf_counter()
    train(model, processor, table, [stage], **SETTINGS)
    ours = len(table) * stage.arguments["num_train_epochs"] / (time.perf_counter() - start)

    def collate(rows: list[dict]) -> dict:
        videos = stack_videos([processor.video_processor.process(row["video"]) for row in rows])
        return videos | processor.encode_examples([labelled_examples(row)[0] for row in rows])

    plain_model.set_trainable(stage.trainable, stage.frozen)
    with tempfile.TemporaryDirectory() as folder:
        options = {"per_device_train_batch_size": args.plain_batch, "max_steps": 2, "save_strategy": "no"}
        settings = TrainingArguments(folder, remove_unused_columns=False, disable_tqdm=True, **options, **SETTINGS)
        rows = table.shuffle(0).take(2 * args.plain_batch)
        plain = Trainer(plain_model, settings, collate, rows).train().metrics["train_samples_per_second"]
    print(f"questions a second: ours {ours:.1f}, plain Trainer {plain:.1f}, {ours / plain:.1f}x")


if __name__ == "__main__":
    main()
