import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[1] / "examples"


def last_line(script, *arguments):
    done = subprocess.run([sys.executable, EXAMPLES / script, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()[-1].lower()


def test_the_demo_gives_a_true_answer():
    assert "red" in last_line("ask.py")


def test_training_runs(tmp_path):
    assert "accuracy_by_type" in last_line("train_resnet_vllm.py", "--output", tmp_path, "--clips", "10")
