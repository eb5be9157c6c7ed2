import os
import tempfile

# The judge's cache and unnamed predictions would otherwise carry over from one run of the tests to the next.
_scratch = tempfile.TemporaryDirectory()
os.environ["HF_METRICS_CACHE"] = os.environ["HF_ASSETS_CACHE"] = os.environ["HF_DATASETS_CACHE"] = _scratch.name
if "PYTEST_XDIST_WORKER" in os.environ:  # the workers share the cores
    os.environ.setdefault("OMP_NUM_THREADS", "1")

import pytest  # noqa: E402
import tiny_models  # noqa: E402
import torch  # noqa: E402
from hypothesis import settings  # noqa: E402

from video_llms.cli import main  # noqa: E402
from video_llms.data.scenes import write_scenes  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    write_scenes(folder, {"train": 16, "test": 6})
    return folder


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    for part in tiny_models.resnet_vllm():
        part.save_pretrained(folder)
    return folder


@pytest.fixture
def cli(capsys):
    """Run the command line, and return its standard output. With `fails`, return its error instead."""

    def run(*arguments, fails=False):
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        output, error = capsys.readouterr()
        assert code == int(fails), error
        return error if fails else output

    return run
