import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import tiny_models
import torch
import two_processes
from accelerate.commands.config.config_args import load_config_from_file
from helpers import few_rows, make_trainer

from video_llms import load_table

CONFIGS = Path(__file__).parents[2] / "examples" / "distributed"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """One process's results, and those of two."""
    alone, together = tmp_path_factory.mktemp("alone"), tmp_path_factory.mktemp("together")
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
    ]
    done = subprocess.run([*launch, two_processes.__file__, together], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr[-4000:]
    two_processes.run(alone, 1)
    return [torch.load(path) for path in (alone / "0.pt", together / "0.pt", together / "1.pt")]


def test_the_processes_hold_equal_weights_after_every_stage(runs):
    torch.testing.assert_close(runs[1], runs[2], atol=0, rtol=0)


@pytest.mark.parametrize("stage", ["head", "language", "adapters"])
def test_two_processes_match_one_with_the_same_total_batch(runs, stage):
    """Not in a stage that trains BatchNorm, whose statistics are each device's own."""
    torch.testing.assert_close(runs[0][stage], runs[1][stage], atol=2e-5, rtol=0)
    start = (tiny_models.mvgpt if stage == "adapters" else tiny_models.resnet_vllm)()[0].projector.weight
    assert (
        max((it - start).abs().max() for name, it in runs[0][stage].items() if "projector" in name and it.ndim == 2)
        > 1e-3
    )


def test_two_processes_resume_from_their_checkpoints(runs):
    torch.testing.assert_close(runs[1]["resumed"], runs[1]["adapters"], atol=0, rtol=0)


def test_evaluation_counts_each_row_once(runs):
    for stage in ("head", "language"):
        assert runs[1][f"{stage} evaluation"] == pytest.approx(runs[0][f"{stage} evaluation"], abs=1e-4)
    assert {run[f"{stage} evaluation"][1] for run in runs for stage in ("head", "all")} == {1 + 2 + 3 + 4 + 1}


def test_a_broken_clip_hangs_no_process(runs):
    assert {run[f"{name} broken"] for run in runs for name in ("stream", "adapters")} == {1}


def test_a_table_streams_through_the_command_line(cli, scenes, tmp_path):
    command = ["train", "itercotok", "--preset", "tiny", "--stream", "--output", tmp_path / "m", "--train"]
    assert "max_steps" in cli(*command, scenes / "test.jsonl", fails=True)
    cli(*command, scenes / "test.jsonl", "--max-steps", 3)
    assert "A stream of rows" in (tmp_path / "m" / "README.md").read_text()
    assert list(load_table(scenes / "test.jsonl", streaming=True)) == list(load_table(scenes / "test.jsonl"))


def test_fsdp_is_refused_where_it_would_be_ignored(tmp_path):
    with pytest.raises(ValueError, match=r"FSDP|fsdp"):
        make_trainer(tmp_path, few_rows(), fsdp=True)


@pytest.mark.parametrize(("name", "kind"), [("ddp.yaml", "MULTI_GPU"), ("fsdp.yaml", "FSDP")])
def test_accelerate_reads_the_configs(name, kind):
    assert load_config_from_file(str(CONFIGS / name)).distributed_type == kind


def test_the_command_runs_under_accelerate_with_the_config_that_we_ship(scenes, tiny_model, tmp_path):
    launch = [sys.executable, "-m", "accelerate.commands.launch", "--config_file", CONFIGS / "ddp.yaml"]
    launch += ["--num_processes=2", "--main_process_ip=127.0.0.1", f"--main_process_port={free_port()}"]
    data = ["--train", scenes / "train.jsonl", "--validation", scenes / "test.jsonl", "--max-steps", "2"]
    done = subprocess.run(
        [*launch, "-m", "video_llms", "train", tiny_model, *data, "--output", tmp_path / "m"],
        capture_output=True,
        text=True,
    )
    assert done.stdout.strip() == str(tmp_path / "m"), done.stderr
    record = json.loads((tmp_path / "m" / "config.json").read_text())["training_record"]
    assert [stage["videos"] for stage in record["stages"]] == [16, 16] and "accuracy" in record["scores"]
