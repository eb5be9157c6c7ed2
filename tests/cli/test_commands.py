import json

import pytest
from helpers import AWKWARD, read_jsonl
from transformers import AutoModel

CLIP = AWKWARD / "vfr.mp4"


def test_ask(cli, tiny_model):
    ask = ("ask", CLIP, "Who?", "Why?", "--model", tiny_model, "--choices", "me", "you")
    rows = json.loads(cli(*ask, "--top-k", 2, "--json"))
    assert [row["question"] for row in rows] == ["Who?", "Who?", "Why?", "Why?"]
    assert sum(row["score"] for row in rows) == pytest.approx(2)
    assert cli(*ask).splitlines() == [f"{row['question']}  {row['answer']}" for row in rows[::2]]


def test_scenes_init_train_and_evaluate(cli, tmp_path):
    scenes, start, trained = (tmp_path / name for name in ("scenes", "start", "trained"))
    cli("scenes", "--output", scenes, "--clips", 10)
    assert len(read_jsonl(scenes / "train.jsonl")) == 40
    cli("init", "resnet-vllm", "--preset", "tiny", "--output", start)
    train = (
        "train",
        start,
        "--train",
        scenes / "train.jsonl",
        "--validation",
        scenes / "validation.jsonl",
        "--output",
        trained,
    )
    assert cli(*train, "--max-steps", 2) == f"{trained}\n"
    assert not AutoModel.from_pretrained(trained).projector.weight.equal(
        AutoModel.from_pretrained(start).projector.weight
    )
    assert json.loads(cli("evaluate", trained, "--data", scenes / "test.jsonl", "--json"))["scored"] == 4
    assert "already holds a model" in cli(*train, fails=True)
    assert "not empty" in cli("scenes", "--output", scenes, fails=True)


def test_mistakes_get_one_line(cli, tiny_model, tmp_path):
    for arguments, message in [
        (("ask", "absent.mp4", "Who?"), "absent.mp4: No such file"),
        (("ask", AWKWARD / "text.mp4", "Who?"), "text.mp4: is not a video"),
        (("ask", CLIP, " "), "question is empty"),
        (("ask", CLIP, "Who?", "--start", 9), "past the end"),
        (("ask", CLIP, "Who?", "--model", tmp_path), "holds no model"),
        (("ask", CLIP, "Who?", "--model", tmp_path / "absent"), "neither a folder nor a Hub model"),
        (("train", "resnet-vllm", "--train", "absent.csv", "--output", tmp_path), "absent.csv: no such file"),
        (("evaluate", tiny_model), "Pass --data"),
        (("evaluate", tiny_model, "--benchmark", "video-chatgpt", "--root", tmp_path), "needs --judge"),
        (("predict", tiny_model, "--data", AWKWARD, "--output", "answers.xlsx"), ".jsonl or .csv"),
    ]:
        (line,) = cli(*arguments, fails=True).splitlines()
        assert message in line
