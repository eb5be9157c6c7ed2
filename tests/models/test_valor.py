import tiny_models
import torch
from helpers import AWKWARD, TASK, noise
from transformers import TrainingArguments, pipeline

from video_llms import ValorTrainer, build_valor, load_metric, load_table, load_video
from video_llms.data.scenes import write_scenes


def test_it_generates_by_filling_in_a_mask_token():
    model, processor = tiny_models.valor()
    inputs, answer = (
        processor(videos=noise(), text="Who is there?"),
        torch.tensor([[model.config.decoder_start_token_id, 7, 9]]),
    )
    question, memory = inputs["input_ids"], model.read(**inputs).last_hidden_state
    asked = question.shape[1]
    for length, logits in enumerate(model(**inputs, decoder_input_ids=answer).logits[0], 1):
        visible = torch.ones(asked + length + 1, asked + length + 1).tril()
        visible[:, :asked] = 1
        stepwise = model.language_model(
            torch.cat([question, answer[:, :length], torch.tensor([[model.config.mask_token_id]])], 1),
            attention_mask=visible.log()[None, None],
            position_ids=torch.cat([torch.arange(asked), torch.arange(length + 1)])[None],
            token_type_ids=torch.tensor([[1] * asked + [0] * (length + 1)]),
            encoder_hidden_states=memory,
        )
        torch.testing.assert_close(logits, stepwise.logits[0, -1], atol=1e-5, rtol=0)


def test_pretrained_whisper_and_bert_serve_as_parts(tmp_path):
    parts = build_valor("tiny", audio_model="openai/whisper-tiny", language_model="google-bert/bert-base-uncased")
    qa = pipeline(TASK, model=tiny_models.save(parts, tmp_path), dtype="float32")
    clip, options = AWKWARD / "stereo_audio.mp4", {"choices": ["yes", "no"]}
    heard, mute = qa(clip, "Is it loud?", **options), qa(load_video(clip), "Is it loud?", **options)
    assert heard[0]["score"] != mute[0]["score"]
    assert heard == pipeline(TASK, model=parts[0], processor=parts[1])(clip, "Is it loud?", **options)


def test_it_answers_what_only_the_sound_can_settle(tmp_path):
    write_scenes(tmp_path / "scenes", {"train": 200, "test": 40}, kind="beeps")
    train, test = (load_table(tmp_path / "scenes" / f"{split}.jsonl") for split in ("train", "test"))
    torch.manual_seed(0)
    model, processor = build_valor("tiny", texts=[*train["question"], *train["answer"]])
    args = TrainingArguments(tmp_path, save_strategy="no", num_train_epochs=10)
    ValorTrainer(model, args, train_dataset=train, processing_class=processor, stages="tiny").train()
    qa = pipeline(TASK, model=model, processor=processor, max_new_tokens=3)

    def scores(rows):
        answers = [it[0]["answer"] for it in qa(rows)]
        return load_metric("video_qa").compute(predictions=answers, references=test["answer"], types=test["type"])[
            "accuracy_by_type"
        ]

    heard, muted = scores(list(test)), scores([row | {"video": load_video(row["video"])} for row in test])
    print(heard, muted)
    assert min(heard["pitch"], heard["colour"], muted["colour"]) > 0.9 and muted["pitch"] < 0.6
