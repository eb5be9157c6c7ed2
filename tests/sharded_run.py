"""Run by test_gpu.py under torchrun: two stages with an average of the weights, stopped once and resumed."""

import sys
from contextlib import suppress
from pathlib import Path

import tiny_models
import torch
from helpers import few_rows, make_trainer
from transformers import TrainerCallback


class Watch(TrainerCallback):
    def __init__(self, stop):
        self.stop, self.was_sharded = stop, []

    def on_step_begin(self, args, state, control, **_):
        if self.stop and state.global_step == 2:
            raise KeyboardInterrupt

    def on_train_end(self, *_, model, **__):
        self.was_sharded.append(any(hasattr(parameter, "to_local") for parameter in model.parameters()))


if __name__ == "__main__":
    mode, folder = sys.argv[1], Path(sys.argv[2])
    settings = {
        "max_steps": 4,
        "save_strategy": "steps",
        "save_steps": 1,
        "eval_strategy": "epoch",
        "adam_epsilon": 1.0,
    }
    settings |= {
        "learning_rate": 0.05,
        "per_device_train_batch_size": 1,
        "use_cpu": False,
        "fsdp": mode == "fsdp" or None,
    }
    for watch in (Watch(stop=True), Watch(stop=False)):
        options = {"ema_decay": 0.5, "callbacks": [watch], "eval_dataset": few_rows()}
        trainer = make_trainer(folder, few_rows(), "tiny", options, tiny_models.mvgpt, **settings)
        with suppress(KeyboardInterrupt):
            trainer.train(resume_from_checkpoint=True)
    if trainer.is_world_process_zero():
        torch.save((watch.was_sharded, trainer.model.cpu().state_dict()), folder / "result.pt")
    trainer.accelerator.end_training()
