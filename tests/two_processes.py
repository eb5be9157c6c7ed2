"""Run by test_many_devices.py, alone or under a launcher. Each process saves what it ends each stage with."""

import sys
from pathlib import Path

import tiny_models
import torch
from helpers import AWKWARD, make_trainer, noise

from video_llms import Stage, add_lora

HEAD = Stage("head", ("temporal_encoder", "projector"))
STAGES = [HEAD, Stage("language", frozen=("vision_tower",), ema_decay=0.5), Stage("all")]


def run(folder: Path, processes: int) -> None:
    answers = ["red", "green blue", "blue", "red red red"]
    rows = [{"video": noise(seed=n), "question": "Who?", "answer": answers[: 1 + n % 4]} for n in range(8)]
    broken = {"video": AWKWARD / "empty.mp4", "question": "Who?", "answer": "red"}
    settings = {"optim": "sgd", "learning_rate": 0.05, "per_device_train_batch_size": 4 // processes, "max_steps": 3}
    settings |= {"gradient_accumulation_steps": 2, "per_device_eval_batch_size": 2, "activation_checkpointing": True}
    results = {}

    trainer = make_trainer(folder, rows, STAGES, {"eval_dataset": [*rows[:5], broken]}, **settings)
    for stage in STAGES:
        metrics = trainer.run_stage(stage)[0].evaluate()
        results[stage.name] = {name: it.clone() for name, it in trainer.model.state_dict().items()}
        results[f"{stage.name} evaluation"] = metrics["eval_loss"], metrics["eval_examples"]

    def with_adapters():
        model, processor = tiny_models.mvgpt()
        return add_lora(model, 2), processor

    class Stream(torch.utils.data.IterableDataset):
        def __iter__(self):
            return iter([*rows, broken])

    for name, table, make in (("stream", Stream(), tiny_models.valor), ("adapters", [*rows, broken], with_adapters)):
        trainer = make_trainer(
            folder / name, table, "tiny", {"ema_decay": 0.5}, make=make, save_strategy="steps", save_steps=2, **settings
        )
        results[f"{name} broken"] = trainer.train().metrics["broken_clips"]
        results[name] = trainer.model.state_dict()
    trainer = make_trainer(folder / "adapters", table, "tiny", {"ema_decay": 0.5}, make=with_adapters, **settings)
    trainer.train(resume_from_checkpoint=True)
    results["resumed"] = trainer.model.state_dict()
    torch.save(results, folder / f"{trainer.args.process_index}.pt")
    trainer.accelerator.end_training()


if __name__ == "__main__":
    run(Path(sys.argv[1]), 2)
