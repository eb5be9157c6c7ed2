import runpy
import sys
from pathlib import Path

import pytest
import tiny_models

from video_llms.data.scenes import write_scenes

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def last_line(monkeypatch, capsys, tmp_path):
    def run(script, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / script), run_name="__main__")
        return capsys.readouterr().out.splitlines()[-1].lower()

    return run


@pytest.fixture(scope="module")
def narrated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("narrated")
    write_scenes(folder, {"train": 4}, kind="narrated")
    return folder


def test_the_demo_gives_a_true_answer(last_line):
    assert "red" in last_line("ask.py")


@pytest.mark.parametrize(("name", "score"), [("resnet_vllm", "accuracy"), ("mvgpt", "cider"), ("grounded_qa", "hota")])
def test_training_on_scenes_runs(name, score, last_line):
    assert score in last_line(f"train_{name}.py", "--clips", 10)


def test_itercotok_pretrains_and_fine_tunes(last_line, narrated, scenes, tmp_path):
    assert "train_loss" in last_line(
        "pretrain_itercotok.py", narrated / "videos", "--preset", "tiny", "--output", "first"
    )
    assert "accuracy" in last_line("train_itercotok.py", "first", scenes / "test.jsonl", scenes / "test.jsonl")
    assert (tmp_path / "outputs" / "itercotok" / "where-it-looked.png").exists()


@pytest.mark.parametrize(
    ("task", "score"), [("qa", "accuracy"), ("classification", "accuracy"), ("retrieval", "recall")]
)
def test_mvgpts_heads_train(task, score, last_line, narrated, scenes, tmp_path):
    table = scenes / "test.jsonl" if task == "qa" else narrated / "train.jsonl"
    assert score in last_line(
        "mvgpt_heads.py", task, tiny_models.save(tiny_models.mvgpt(), tmp_path / "m"), table, table
    )
