import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tiny_hub_models
import tiny_models
import transformers
from helpers import AWKWARD, read_jsonl

from video_llms.cli import build_parser
from video_llms.data.scenes import write_scenes
from video_llms.pipelines import TASKS

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL, NEW_ARCHITECTURE = ROOT / "docs" / "your-own-model.md", ROOT / "docs" / "adding-an-architecture.md"


def snippets(page, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def commands(page):
    lines = "".join(snippets(page, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("video-llms ")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve_and_commands_parse(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists()
    for arguments in commands(page):
        assert build_parser().parse_args(arguments).run


@pytest.fixture(scope="module")
def tiny_chat_model(tmp_path_factory):
    model, processor = tiny_hub_models.qwen3_vl()
    # With random weights it would hardly ever end an answer.
    model.generation_config.exponential_decay_length_penalty = (8, 2.0)
    return tiny_models.save((model, processor), tmp_path_factory.mktemp("chat"))


@pytest.mark.parametrize(
    "page", [it for it in PAGES if snippets(it) and it not in (TUTORIAL, NEW_ARCHITECTURE)], ids=lambda page: page.name
)
def test_snippets_run(page, tiny_chat_model, tmp_path, monkeypatch):
    shutil.copy(AWKWARD / "plain_no_audio.mp4", tmp_path / "clip.mp4")
    monkeypatch.chdir(tmp_path)
    # The default model has its own tests, and would make these slow.
    for task in map(transformers.pipelines.PIPELINE_REGISTRY.supported_tasks.get, TASKS):
        monkeypatch.setitem(task, "default", {"model": (str(tiny_chat_model), "main")})
    for snippet in snippets(page):
        exec(snippet, {"__name__": "__main__"})


def test_a_newcomer_asks_labels_trains_evaluates_and_loads(cli, tiny_model, tmp_path, monkeypatch, capsys):
    """As the page gives it, except that the models are tiny."""
    monkeypatch.chdir(tmp_path)
    write_scenes("scenes", {"all": 50})
    Path("clips").mkdir()
    lines = []
    for number, row in enumerate(read_jsonl(Path("scenes/all.jsonl"))[::4], 1):
        Path("scenes", row["video"]).rename(clip := f"clips/{number:03}.mp4")
        lines.append(f"{clip};What is the person doing?;{row['answer']}")
    for name, rows in (("train.csv", lines[:40]), ("test.csv", lines[40:])):
        Path(name).write_text("\r\n".join(["Video;Question;Answer", *rows, ";;"]), encoding="utf-8-sig", newline="")

    ask, train, evaluate = commands(TUTORIAL)
    cli(*ask, "--model", tiny_model)
    cli(*train, "--preset", "tiny", "--epochs", 10)
    assert re.search(r"^scored +10$", cli(*evaluate), re.MULTILINE)
    exec(*snippets(TUTORIAL), {})
    assert re.search(r"'answer': '(\w+)'", capsys.readouterr().out)[1] in {line.split(";")[2] for line in lines}


def test_a_fifth_architecture_takes_one_folder_and_one_line(tmp_path):
    package = shutil.copytree(ROOT / "src" / "video_llms", tmp_path / "video_llms")
    (package / "models" / "mean_pool").mkdir()
    for snippet in snippets(NEW_ARCHITECTURE):
        with (package / snippet.split()[1]).open("a", encoding="utf-8") as file:
            file.write(snippet)

    def python(code):  # the copy is found first, as it lies in the working directory
        options = {"cwd": tmp_path, "env": os.environ | {"HF_MODULES_CACHE": str(tmp_path / "modules")}}
        return subprocess.run([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True, check=True, **options)

    output = python(f"from video_llms.cli import main\nfor it in {commands(NEW_ARCHITECTURE)}: assert not main(it)")
    assert json.loads(output.stdout.splitlines()[-1])["accuracy"] > 0  # untrained, it writes no word at all
    load = (
        "from transformers import AutoModel; print(type(AutoModel.from_pretrained('my-model', trust_remote_code=True)))"
    )
    assert "MeanPoolForConditionalGeneration" in python(load).stdout
