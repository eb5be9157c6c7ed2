"""Cards, remote code, uploading, and checkpoints from released versions."""

import base64
import json
import re
import shutil
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest
import tiny_models
import torch
from helpers import AWKWARD, few_rows, make_trainer, python, serve
from huggingface_hub import ModelCard, constants
from transformers import AutoModel, AutoProcessor, pipeline

from video_llms.pipelines.loading import VideoModelLoader
from video_llms.training import VideoTrainer

RELEASED = Path(__file__).parent / "format_1"
REMOTE_CODE = """
import sys
from transformers import AutoModel, AutoProcessor
for folder in sys.argv[1:]:
    for name in (folder, folder + "-again"):
        processor = AutoProcessor.from_pretrained(name, trust_remote_code=True)
        model = AutoModel.from_pretrained(name, trust_remote_code=True)
        model.save_pretrained(folder + "-again"), processor.save_pretrained(folder + "-again")
    print(type(model).__name__, type(processor).__name__)
"""


@pytest.mark.parametrize("make", tiny_models.ALL_OUR_MODELS)
def test_every_save_has_a_card_whose_snippet_runs(make, tmp_path, monkeypatch, capsys):
    folder = tiny_models.save(make(), tmp_path / "model")
    snippet, *others = re.findall(r"```python\n(.*?)```", ModelCard.load(folder / "README.md").text, re.DOTALL)
    monkeypatch.chdir(tmp_path)
    shutil.copy(AWKWARD / "four_frames.mp4", "clip.mp4")
    exec(snippet, {"MODEL": folder})
    assert "'answer'" in capsys.readouterr().out
    assert len(others) == (make in tiny_models.OUR_MODELS)
    for with_auto_classes in others:
        exec(with_auto_classes, names := {"MODEL": folder})
        assert names["output"].shape[0] == 1


def test_the_card_has_the_runs_facts_and_outlives_loading_and_saving(cli, scenes, tmp_path):
    data = ["--train", scenes / "train.jsonl", "--validation", scenes / "test.jsonl", "--report-to", "tensorboard"]
    parts = ["--preset", "tiny", "--vision-model", "microsoft/resnet-18"]
    cli("train", "resnet-vllm", *parts, *data, "--output", tmp_path / "m", "--max-steps", 1, "--batch-size", 2)
    card = ModelCard.load(tmp_path / "m" / "README.md")
    scores = json.loads(cli("evaluate", tmp_path / "m", "--data", scenes / "test.jsonl", "--json"))
    assert {it.metric_type: it.metric_value for it in card.data.eval_results}["accuracy"] == scores["accuracy"]
    assert card.data.base_model == ["microsoft/resnet-18"]
    assert (
        "64 rows" in card.text and "| warm-up | 1 | 2 | sgd | 0.01 |" in card.text and str(scenes) not in card.content
    )
    assert {path.parts[-3] for path in (tmp_path / "m" / "runs").glob("*/*/events.*")} == {"warm-up", "joint"}

    model = AutoModel.from_pretrained(tmp_path / "m")
    model.save_pretrained(tmp_path / "copy")
    assert ModelCard.load(tmp_path / "copy" / "README.md").content == card.content
    (tmp_path / "copy" / "README.md").write_text("My own words.")
    model.save_pretrained(tmp_path / "copy")
    assert (tmp_path / "copy" / "README.md").read_text() == "My own words."


def test_a_process_that_never_imported_the_package_loads_saves_and_loads(tmp_path, monkeypatch):
    made = [make() for make in tiny_models.ALL_OUR_MODELS[::-1]]
    folders = [tiny_models.save(parts, tmp_path / str(number)) for number, parts in enumerate(made)]
    monkeypatch.setenv("HF_MODULES_CACHE", str(tmp_path / "modules"))
    done = python(REMOTE_CODE, *folders)
    assert done.stdout.split() == [type(part).__name__ for parts in made for part in parts], done.stderr
    assert {path.name for path in tmp_path.glob("*-again/**/*.py")} == {"video_llms_classes.py"}


@pytest.fixture
def hub(monkeypatch):
    """A stand-in on loopback. Gives the repositories made, and the files committed."""
    created, files = [], {}

    class Hub(BaseHTTPRequestHandler):
        def do_POST(self):
            body, reply = self.rfile.read(int(self.headers["Content-Length"])), {}
            if self.path == "/api/repos/create":
                created.append(json.loads(body))
                reply = {"url": f"{address}/me/model"}
            elif "/preupload/" in self.path:
                reply = {
                    "files": [
                        {"path": it["path"], "uploadMode": "regular", "shouldIgnore": False}
                        for it in json.loads(body)["files"]
                    ]
                }
            elif "/commit/" in self.path:
                lines = [it["value"] for it in map(json.loads, body.splitlines()) if it["key"] == "file"]
                files.update({it["path"]: base64.b64decode(it["content"]) for it in lines})
                reply = {"commitUrl": f"{address}/me/model/commit/{'0' * 40}", "commitOid": "0" * 40}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

    with serve(Hub) as address:
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
        monkeypatch.setenv("HF_TOKEN", "stand-in")
        yield created, files


def test_only_the_model_is_uploaded_and_only_when_asked(hub, cli, tiny_model, scenes, tmp_path):
    created, files = hub
    trainer = make_trainer(
        tmp_path / "run", few_rows(), "tiny", make=tiny_models.mvgpt, save_strategy="steps", hub_model_id="me/model"
    )
    trainer.train()
    trainer.save_model()
    assert not created
    trainer.push_to_hub()
    assert [(it["name"], it.get("visibility", "private" if it.get("private") else "public")) for it in created] == [
        ("model", "private")
    ]
    assert not any("checkpoint" in name or "features" in name or name.endswith(".bin") for name in files)
    for name, content in files.items():
        (tmp_path / "download" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "download" / name).write_bytes(content)
    assert type(AutoProcessor.from_pretrained(tmp_path / "download")) is type(trainer.processing_class)
    torch.testing.assert_close(
        AutoModel.from_pretrained(tmp_path / "download").state_dict(), trainer.model.state_dict()
    )

    files.clear()
    pipeline("video-captioning", model=tmp_path / "download").push_to_hub("me/model")
    assert b"| frozen | 2 |" in files["README.md"] and "processor_config.json" in files

    files.clear()
    cli(
        "train",
        tiny_model,
        "--train",
        scenes / "test.jsonl",
        "--output",
        tmp_path / "m",
        "--max-steps",
        1,
        "--push-to-hub",
        "me/model",
    )
    assert {
        "README.md",
        "model.safetensors",
        "processor_config.json",
    } <= files.keys() and "trainer_state.json" not in files
    assert not any(str(tmp_path.parent).encode() in content for content in files.values())


def test_files_that_the_user_adds_during_a_run_are_not_uploaded(hub, cli, scenes, tmp_path, monkeypatch):
    _, uploaded = hub
    output = tmp_path / "m"
    mine = {"notes.txt", "my_config.json", "backup/model.safetensors"}
    train = VideoTrainer.train

    def train_while_the_user_works(*args, **kwargs):
        for name in mine:
            (output / name).parent.mkdir(exist_ok=True)
            (output / name).write_text("private")
        return train(*args, **kwargs)

    monkeypatch.setattr(VideoTrainer, "train", train_while_the_user_works)
    options = ["--preset", "tiny", "--max-steps", 1, "--batch-size", 1, "--push-to-hub", "me/model"]
    cli("train", "mvgpt", "--train", scenes / "test.jsonl", "--output", output, *options)
    on_disk = {path.relative_to(output).as_posix() for path in output.rglob("*") if path.is_file()}
    assert on_disk - uploaded.keys() == mine | {"trainer_state.json"}


@pytest.mark.parametrize("name", sorted(json.loads((RELEASED / "expected.json").read_text())))
def test_checkpoints_of_format_1_open_whole(name, monkeypatch):
    """Tiny and random. `expected.json` has what each gave when it was saved."""
    monkeypatch.chdir(RELEASED)  # the adapter names its base by a relative path
    model, processor = VideoModelLoader.from_pretrained(name, dtype=torch.float32), AutoProcessor.from_pretrained(name)
    parts = (
        [(model.answerer, processor.answerer), (model.grounder, processor.grounder)]
        if name == "grounded_qa"
        else [(model, processor)]
    )
    clip, expected = tiny_models.reference_clip(), json.loads((RELEASED / "expected.json").read_text())[name]
    outputs = [it for part, own in parts for it in part(**own(videos=clip, text="Who?"))[0][0, -1, :4].tolist()]
    assert outputs == pytest.approx(expected, abs=2e-3)
