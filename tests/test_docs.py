import re
import shutil
from pathlib import Path

import pytest
import transformers
from helpers import AWKWARD

from video_llms.pipelines import TASKS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets_run_and_links_resolve(page, tiny_model, tmp_path, monkeypatch):
    text = page.read_text(encoding="utf-8")
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists()

    shutil.copy(AWKWARD / "plain_no_audio.mp4", tmp_path / "clip.mp4")
    monkeypatch.chdir(tmp_path)
    # The default model has its own tests, and would make these slow.
    for task in map(transformers.pipelines.PIPELINE_REGISTRY.supported_tasks.get, TASKS):
        monkeypatch.setitem(task, "default", {"model": (str(tiny_model), "main")})
    for snippet in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(snippet, {})
