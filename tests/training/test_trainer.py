import json
import pickle
import shutil

import pytest
import tiny_models
import torch
from datasets import Dataset
from helpers import AWKWARD, TASK, few_rows, make_trainer, noise
from transformers import TrainerCallback, TrainingArguments, pipeline

from video_llms import ResNetVLLMTrainer, Stage, StageTrainer, build_resnet_vllm, load_metric, load_table, load_video
from video_llms.data.scenes import write_scenes

HEAD = Stage("head", ("temporal_encoder", "projector", "language_model"))


@pytest.fixture(scope="module")
def table(scenes):
    return load_table(scenes / "train.jsonl")


def trained_weights(*args, **kwargs):
    trainer = make_trainer(*args, **kwargs)
    trainer.train()
    return trainer.model.state_dict()


def changed_parts(weights):
    start = tiny_models.resnet_vllm()[0].state_dict()
    return {name.partition(".")[0] for name in start if not torch.equal(start[name], weights[name])}


def count_frames(trainer):
    counts = []
    trainer.model.vision_tower.register_forward_hook(lambda _, inputs, __: counts.append(len(inputs[0])))
    return counts


def test_the_papers_stages_use_the_papers_optimisers(table, tmp_path):
    seen = []

    class Spy(TrainerCallback):
        def on_train_begin(self, args, state, control, model, optimizer, **_):
            group = optimizer.param_groups[0]
            parts = {name for name, part in model.named_children() if next(part.parameters()).requires_grad}
            seen.append((type(optimizer.optimizer).__name__, group["initial_lr"], group["weight_decay"], parts))

    trainer = make_trainer(tmp_path, table)
    trainer.add_callback(Spy())
    assert trainer.train().global_step == 4
    visual = {"vision_tower", "temporal_encoder", "projector"}
    assert seen == [("SGD", 0.01, 1e-4, visual), ("AdamW", 1.5e-4, 0.05, visual | {"language_model"})]


def test_a_value_that_the_user_sets_holds_even_if_it_is_trainers_default(tmp_path):
    def used(args):
        stage = Stage("train", arguments={"learning_rate": 1.0, "weight_decay": 1.0, "num_train_epochs": 1})
        arguments = stage.training_arguments(args)
        return arguments.learning_rate, arguments.weight_decay, arguments.num_train_epochs

    unset = TrainingArguments(tmp_path)
    assert used(unset) == used(pickle.loads(pickle.dumps(unset))) == (1, 1, 1)
    assert used(TrainingArguments(tmp_path, learning_rate=5e-5, weight_decay=0, num_train_epochs=3)) == (5e-5, 0, 3)

    trainer = make_trainer(tmp_path, few_rows(), max_steps=1, learning_rate=5e-5)
    trainer.train()
    assert [(it["learning_rate"], it["weight_decay"]) for it in trainer.record.stages] == [(5e-5, 1e-4), (5e-5, 0.05)]


@pytest.mark.parametrize("make", tiny_models.ALL_OUR_MODELS)
def test_the_default_stages_are_those_of_the_models_preset(make, tmp_path):
    trainer = make_trainer(tmp_path, few_rows(), stages=None, make=make)
    assert trainer.stages == trainer.schedule("tiny", trainer.model) != trainer.schedule("paper", trainer.model)


def test_a_step_is_changed_in_the_stages_trainer(tmp_path):
    with pytest.raises(TypeError, match=r"compute_loss would never run.*StageTrainer"):
        type("Mine", (ResNetVLLMTrainer,), {"compute_loss": lambda *_: None})

    class NoLoss(StageTrainer):
        def compute_loss(self, *args, **kwargs):
            return 0 * super().compute_loss(*args, **kwargs)

    trainer = make_trainer(tmp_path, few_rows(), [HEAD])
    trainer.stage_trainer_class = NoLoss
    assert trainer.train().training_loss == 0


def test_frozen_parts_stay_bit_identical(table, tmp_path):
    assert changed_parts(trained_weights(tmp_path, table, [HEAD])) == set(HEAD.trainable)
    assert "language_model" not in changed_parts(
        trained_weights(tmp_path, table, ResNetVLLMTrainer.schedules["paper"][:1])
    )
    assert changed_parts(trained_weights(tmp_path, table, ResNetVLLMTrainer.schedules["small"][:1])) == {
        "temporal_encoder",
        "projector",
    }


@pytest.mark.parametrize("make", tiny_models.OUR_MODELS)
def test_accumulation_equals_a_larger_batch_and_the_frozen_encoder_stays_bit_identical(make, table, tmp_path):
    uneven, start = table.select([0, 1, 2, 4, 8, 9, 12]), make()[0]
    (encoder,) = (name for name, module in start.named_modules() if module is start.frame_encoder)
    options = {"stages": [Stage("head", frozen=(encoder,))], "make": make, "optim": "sgd", "learning_rate": 0.1}
    large = trained_weights(tmp_path, uneven, per_device_train_batch_size=4, **options)
    small = trained_weights(tmp_path, uneven, per_device_train_batch_size=1, gradient_accumulation_steps=4, **options)
    torch.testing.assert_close(small, large, atol=1e-4, rtol=0)
    unchanged = {name for name, weight in start.state_dict().items() if torch.equal(weight, large[name])}
    assert {name for name in large if name.startswith(encoder)} <= unchanged < large.keys()


@pytest.mark.parametrize("stop_after", [2, 6])
def test_a_resumed_run_equals_an_unbroken_one(table, tmp_path, stop_after):
    options = {"max_steps": 4, "save_strategy": "steps", "save_steps": 1, "per_device_train_batch_size": 6}
    steps = iter(range(99))

    class Interrupt(TrainerCallback):
        def on_step_begin(self, *_, **__):
            if next(steps) == stop_after:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trained_weights(tmp_path / "broken", table, trainer_options={"callbacks": [Interrupt()]}, **options)
    resumed = make_trainer(tmp_path / "broken", table, **options)
    resumed.train(resume_from_checkpoint=True)
    torch.testing.assert_close(
        resumed.model.state_dict(), trained_weights(tmp_path / "whole", table, **options), atol=0, rtol=0
    )


def test_a_step_encodes_a_video_once_for_all_its_questions(table, tmp_path):
    trainer = make_trainer(tmp_path, table, [Stage("all")], max_steps=1, per_device_train_batch_size=16)
    frames = count_frames(trainer)
    trainer.train()
    # After the step, the calibration reads each video with the final weights, and three blank frames.
    assert (len(table), frames) == (64, [16 * 8, *[8] * 16, 1, 1, 1])


def test_frozen_features_are_computed_once_until_something_changes(tmp_path):
    video = shutil.copy(AWKWARD / "vfr.mp4", tmp_path / "clip.mp4")
    table = Dataset.from_list([{"video": str(video), "caption": ["red", "blue"]}])

    def encodings(change=lambda trainer: None):
        trainer = make_trainer(tmp_path, table, [HEAD, Stage("again", HEAD.trainable)], max_steps=3)
        frames = count_frames(trainer)
        change(trainer)
        trainer.train()
        return frames.count(8)  # the calibration's blank frames come singly

    assert [encodings(), encodings()] == [1, 0]
    assert encodings(lambda trainer: next(trainer.model.vision_tower.parameters()).data.neg_()) == 1
    assert encodings(lambda trainer: setattr(trainer.processing_class.video_processor, "image_mean", (0, 0, 0))) == 1
    assert encodings(lambda _: shutil.copy(AWKWARD / "av1.mp4", video)) == 1


def test_bad_data_is_named_before_training(table, tmp_path):
    rows = [table[0], {**table[1], "answer": "red " * 3000}]
    with pytest.raises(ValueError, match=r"example 2, on .*train-00000\.mp4.*Shorten"):
        trained_weights(tmp_path, Dataset.from_list(rows))
    with pytest.warns(UserWarning, match="1 of 1 validation videos are also in the training data"):
        trained_weights(tmp_path, table, trainer_options={"eval_dataset": table.select([0])})


def test_it_learns_to_caption_and_to_answer(tmp_path):
    captions = ["a red ball", "who is there"]
    rows = [{"video": noise(seed=seed), "caption": caption} for seed, caption in enumerate(captions)]
    rows += [
        {"video": row["video"], "question": "Who?", "answer": it}
        for row, it in zip(rows, ["green", "blue"], strict=True)
    ]
    trainer = make_trainer(tmp_path, rows, [Stage("all")], max_steps=80, learning_rate=1e-3)
    trainer.train()
    model, processor = trainer.model, trainer.processing_class
    inputs = processor(videos=[noise(seed=0), noise(seed=1)])
    assert [
        processor.decode_answer(ids) for ids in model.generate(**inputs)[:, inputs["input_ids"].shape[1] :]
    ] == captions
    assert [it[0]["answer"] for it in pipeline(TASK, model=model, processor=processor)(rows[2:])] == ["green", "blue"]
    assert trainer.evaluate(rows)["eval_loss"] < 0.2


def test_a_random_resnet_learns_motion_and_order_from_the_order_of_frames(tmp_path):
    write_scenes(tmp_path / "scenes", {"train": 2000, "test": 100})
    train, test = (load_table(tmp_path / "scenes" / f"{split}.jsonl") for split in ("train", "test"))
    torch.manual_seed(0)
    model, processor = build_resnet_vllm("tiny", texts=[*train["question"], *train["answer"]])
    # Each clip is decoded once, and not in every epoch.
    frames = {path: load_video(path, 8).frames for path in {*train["video"], *test["video"]}}
    rows = [row | {"video": frames[row["video"]]} for row in train]
    args = TrainingArguments(tmp_path, save_strategy="no")
    ResNetVLLMTrainer(model, args, train_dataset=rows, processing_class=processor, stages="tiny").train()
    qa = pipeline(TASK, model=model, processor=processor, max_new_tokens=3)

    def scores(videos):
        answers = qa([{**row, "video": videos[row["video"]]} for row in test])
        predictions = [it[0]["answer"] for it in answers]
        return load_metric("video_qa").compute(predictions=predictions, references=test["answer"], types=test["type"])

    ordered = scores(frames)
    shuffled = scores({path: frames[path][torch.randperm(8)] for path in test["video"]})["accuracy_by_type"]
    print(json.dumps([ordered, shuffled]))
    assert min(ordered["accuracy"], *(ordered["accuracy_by_type"][kind] for kind in ("direction", "order"))) > 0.9
    assert max(shuffled["direction"], shuffled["order"]) < 0.7
