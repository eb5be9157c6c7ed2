"""The package as users install it. Its dependencies are borrowed from this environment, to spare their download."""

import re
import shutil
import subprocess
import sys
import sysconfig
import venv
import warnings
import zipfile
from pathlib import Path

import pytest
from helpers import AWKWARD, python

from video_llms.cli import build_parser
from video_llms.data.scenes import KINDS
from video_llms.defaults import SCENE_KINDS

ROOT = Path(__file__).parents[1]


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def test_the_wheel_holds_every_source_file_and_answers_outside_the_checkout(tiny_model, tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT / "src", source / "src", ignore=shutil.ignore_patterns("__pycache__", "*.egg-info"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    files = {path.relative_to(source / "src").as_posix() for path in (source / "src").rglob("*") if path.is_file()}
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, source)
    (wheel,) = tmp_path.glob("*.whl")
    assert {"video_llms/py.typed", *files} <= set(zipfile.ZipFile(wheel).namelist())

    venv.create(new := tmp_path / "new")
    run(sys.executable, "-m", "pip", "--python", new / "bin" / "python", "install", "--no-deps", wheel)
    (next(new.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    ask = ("ask", AWKWARD / "vfr.mp4", "Who?", "--model", tiny_model, "--choices", "me", "you")
    assert run(new / "bin" / "video-llms", *ask, cwd=new).strip() in ("me", "you")


def test_a_missing_extra_gives_the_install_command(scenes, tiny_model, tmp_path):
    train = ["--train", str(scenes / "train.jsonl"), "--validation", str(scenes / "test.jsonl"), "--output"]
    commands = [
        ["demo", "--share"],
        ["tune", str(tiny_model), *train, str(tmp_path / "a")],
        ["train", str(tiny_model), *train, str(tmp_path / "b"), "--report-to", "tensorboard"],
        ["evaluate", "--predictions", str(ROOT / "tests" / "evaluation" / "format_1.jsonl"), "--meteor"],
        ["init", "itercotok", "--preset", "paper", "--output", str(tmp_path / "c")],
    ]
    code = f"""
import sys
sys.modules.update(dict.fromkeys(["gradio", "optuna", "tensorboard", "pycocoevalcap", "timm"]))
from video_llms.cli import main
assert all([main(it) for it in {commands}])
"""
    lines = python(code).stderr.splitlines()
    extras = ("demo", "tune", "tensorboard", "meteor", "timm")
    assert [line.rpartition(": ")[2] for line in lines] == [f'pip install ".[{it}]"' for it in extras]


def test_starting_imports_only_what_answering_needs():
    code = """
import contextlib, sys
def check():
    imported = {"datasets", "evaluate", "peft", "openai", "llguidance"} & sys.modules.keys()
    assert not imported, imported

import video_llms
check()
from video_llms.cli import main
with contextlib.suppress(SystemExit):
    main(["--help"])
check()
"""
    done = python(code)
    assert done.returncode == 0 and "usage: video-llms" in done.stdout, done.stderr


# The script ends the process itself, so each library is reported at the moment of its import.
WATCHED_SCRIPT = """
import sys
def watch(event, arguments):
    if event == "import" and arguments[0] in ("torch", "transformers", "datasets"):
        print("imported", arguments[0], file=sys.stderr, flush=True)
sys.addaudithook(watch)
import video_llms_command
sys.exit(video_llms_command.main())
"""


def help_text(capsys, *command):
    with pytest.raises(SystemExit):
        build_parser().parse_args([*command, "--help"])
    return capsys.readouterr().out


def test_help_is_given_without_torch_and_is_the_same_as_with_it(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    commands = re.findall(r"^ {4}(\w+)", help_text(capsys), re.MULTILINE)
    assert {"ask", "train", "scenes"} <= set(commands)
    for command in [[], *([name] for name in commands)]:
        done = python(WATCHED_SCRIPT, *command, "--help")
        assert (done.returncode, done.stderr) == (0, "")
        assert done.stdout == help_text(capsys, *command)
    assert tuple(KINDS) == SCENE_KINDS


@pytest.mark.parametrize(
    "arguments",
    ["", "aks", "ask clip.mp4", "ask clip.mp4 Who? --top-k few", "init resnet --output a", "distill clips --choices a"],
)
def test_a_bad_argument_is_refused_without_torch(arguments):
    done = python(WATCHED_SCRIPT, *arguments.split())
    assert done.returncode == 2
    assert re.fullmatch(r"video-llms[ \w]*: error: .*\n", done.stderr)


def test_other_libraries_warnings_are_logged_on_request(cli, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("video_llms.cli.scenes.write_scenes", lambda *_: warnings.warn("deprecated", stacklevel=1))
    monkeypatch.setenv("VIDEO_LLMS_VERBOSITY", "loud")
    assert "VIDEO_LLMS_VERBOSITY must be one of" in cli("scenes", "--output", tmp_path / "a", fails=True)
    for verbosity, is_logged in (("warning", True), ("", False)):
        caplog.clear()
        monkeypatch.setenv("VIDEO_LLMS_VERBOSITY", verbosity)
        cli("scenes", "--output", tmp_path / "a")
        assert ("UserWarning: deprecated" in caplog.text) == is_logged


def test_the_metrics_are_there_after_a_bare_import():
    done = python("import video_llms; print(video_llms.metrics.score_perception_test.__name__)")
    assert done.stdout.strip() == "score_perception_test", done.stderr


def test_the_constraints_hold_only_names_and_versions():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    assert lines and [line for line in lines if not re.fullmatch(r"[\w.-]+==\d[\w.]*", line)] == []
