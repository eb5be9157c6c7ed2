import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from subprocess import PIPE

import pytest
from helpers import AWKWARD, read_jsonl, write_jsonl
from transformers import AutoModel, AutoProcessor

from video_llms.cli import build_parser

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


def test_every_command_has_an_example_that_parses(capsys):
    parser = build_parser()
    for name in "ask caption track demo predict evaluate init train pretrain tune distill scenes".split():
        with pytest.raises(SystemExit):
            parser.parse_args([name, "--help"])
        example = capsys.readouterr().out.partition("example: video-llms")[2]
        assert parser.parse_args(shlex.split(example)).run.__name__ == name


def test_a_mistyped_option_gets_one_line(capsys):
    with pytest.raises(SystemExit, match="2"):
        build_parser().parse_args(["ask", "clip.mp4", "Who?", "--top-k", "few"])
    (line,) = capsys.readouterr().err.splitlines()
    assert "--top-k" in line


def test_a_new_model_takes_its_number_of_frames(cli, tmp_path):
    for name in ("resnet-vllm", "mvgpt", "valor"):
        cli("init", name, "--preset", "tiny", "--num-frames", 12, "--output", tmp_path / name)
        assert AutoProcessor.from_pretrained(tmp_path / name).video_processor.num_frames == 12
    assert "--num-frames" in cli("init", "itercotok", "--num-frames", 3, "--output", tmp_path / "other", fails=True)


def start(*arguments, **environment):
    command = [Path(sys.executable).with_name("video-llms"), *map(str, arguments)]
    as_on_a_terminal = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job ignores Ctrl-C
    return subprocess.Popen(
        command, stdout=PIPE, stderr=PIPE, text=True, env=os.environ | environment, preexec_fn=as_on_a_terminal
    )


def test_ctrl_c_is_quiet_while_it_starts_and_while_it_works(tmp_path):
    for has_begun in (lambda: True, (tmp_path / "scenes").exists):
        process = start("scenes", "--output", tmp_path / "scenes")
        time.sleep(1)
        while not has_begun():
            time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        assert process.communicate() == ("", "")
        assert process.returncode in (130, -signal.SIGINT)


def test_with_no_network_a_cached_model_answers_and_another_gets_one_line(cli):
    ask = ("ask", CLIP, "What colour is it?", "--num-frames", 1, "--choices", "red", "green", "blue")
    answer = cli(*ask)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        offline = {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}"}
        assert start(*ask, **offline).communicate(timeout=120) == (answer, "")
        output, error = start(*ask, "--model", "nobody/nothing", **offline).communicate(timeout=120)
    assert not output and error.count("\n") == 1 and "nobody/nothing" in error


def test_a_captioning_model_asked_to_track_says_why_it_cannot(cli, tiny_model, tmp_path):
    captions = [{"video": CLIP, "caption": "colours change"}]
    mixed = [*captions, {"video": CLIP, "question": "Who?", "answer": "me"}]
    for name, rows in (("captioner", captions), ("both", mixed)):
        table = write_jsonl(tmp_path / f"{name}.jsonl", rows)
        cli("train", tiny_model, "--train", table, "--max-steps", 1, "--output", tmp_path / name)
    track = ("track", CLIP, "Which cup hides the ball?", "--end", 0.1, "--model")
    assert "trained only to caption" in cli(*track, tmp_path / "captioner", fails=True)
    assert "tracks" in json.loads(cli(*track, tmp_path / "both"))[0]
