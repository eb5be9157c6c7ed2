import os
import shutil
import threading
import time

import pytest
import torch
from datasets import Dataset, Video
from helpers import AWKWARD, TASK, assert_same_answers, noise
from PIL import Image
from transformers import pipeline

from video_llms import ResNetVLLMProcessor, VideoError
from video_llms.media import write_video

CLIP, OTHER = AWKWARD / "plain_no_audio.mp4", AWKWARD / "grayscale.mp4"


def load(folder, **options):
    """A pipeline, and a list that grows each time it encodes a video."""
    qa, encoded = pipeline(TASK, model=folder, dtype="float32", max_new_tokens=4, **options), []
    qa.model.vision_tower.register_forward_hook(lambda *_: encoded.append(1))
    return qa, encoded


@pytest.fixture
def qa(tiny_model):
    return load(tiny_model)[0]


def test_every_call_form(qa):
    first, second = qa(CLIP, "Who?"), qa(video=str(CLIP), question="Why not?")
    assert [set(it) for it in first] == [{"answer", "score"}]
    rows = [{"video": str(CLIP), "question": question, "extra": 1} for question in ("Who?", "Why not?")]
    table = Dataset.from_list(rows)
    for result in (
        qa(video=CLIP, question=["Who?", "Why not?"]),
        qa(rows, batch_size=8),
        qa((row for row in rows), batch_size=1),
        qa(table),
        qa(table.cast_column("video", Video())),
        qa(table.to_iterable_dataset()),
        [qa(rows[0]), qa(CLIP.read_bytes(), "Why not?")],
    ):
        assert_same_answers(list(result), [first, second])
    assert_same_answers(qa([CLIP, OTHER], "Who?"), [first, qa(OTHER, "Who?")])
    images = [Image.fromarray(frame.permute(1, 2, 0).numpy()) for frame in noise()]
    assert qa(images, "Who?") == qa(noise(), "Who?")
    assert qa([]) == []


def test_a_row_may_have_its_own_window_and_choices(qa):
    rows = [{"video": CLIP, "start": start, "choices": choices} for start, choices in ((3, ["a", "b"]), (None, None))]
    assert qa(rows, "Who?", top_k=2) == [
        qa(CLIP, "Who?", start=3, choices=["a", "b"], top_k=2),
        qa(CLIP, "Who?", top_k=2),
    ]


def test_top_k_gives_different_answers_best_first(qa):
    result = qa(CLIP, "Who?", top_k=4)
    assert len({it["answer"] for it in result}) == 4
    assert result == sorted(result, key=lambda it: -it["score"])


def test_many_choices_are_scored_in_parts(qa):
    result = qa(CLIP, "Who?", choices=[f"choice {number}" for number in range(300)], top_k=300)
    assert sum(it["score"] for it in result) == pytest.approx(1)
    pair = qa(CLIP, "Who?", choices=[it["answer"] for it in result[:2]], top_k=2)
    assert pair[0]["score"] / pair[1]["score"] == pytest.approx(result[0]["score"] / result[1]["score"], rel=1e-3)


def test_a_generator_is_read_only_as_needed(qa):
    rows = ({"video": CLIP, "question": f"Who is {number}?"} for number in range(100))
    next(qa(rows, batch_size=2))
    assert next(rows)["question"] == "Who is 2?"


def test_a_video_is_encoded_once_for_all_its_questions(tiny_model):
    qa, encoded = load(tiny_model)
    first = qa(CLIP, ["Who?", "Why?"])
    qa(CLIP.read_bytes(), "And then?", choices=["a", "b"])
    assert (qa(CLIP, ["Who?", "Why?"]), len(encoded)) == (first, 1)
    qa(CLIP, "Who?", start=1)
    assert len(encoded) == 2


def test_the_cache_is_bounded_and_a_list_is_grouped_by_video(tiny_model):
    qa, encoded = load(tiny_model, cache_bytes=1)
    qa([CLIP, OTHER, CLIP, OTHER], "Who?", batch_size=1)
    qa(OTHER, "Why?")
    assert len(encoded) == 2
    qa(CLIP, "Why?")
    assert len(encoded) == 3


@pytest.mark.parametrize("size", [2**16, 2**25])
def test_a_file_changed_in_place_is_read_again(qa, tmp_path, size):
    path, results = tmp_path / "clip.mp4", []
    for seed in (0, 1):
        write_video(tmp_path / "new.mp4", noise(seed=seed), 1)
        with path.open("r+b" if seed else "wb") as file:
            file.write((tmp_path / "new.mp4").read_bytes().ljust(size, b"\0"))
        os.utime(path, (0, 0))
        results.append(qa(path, "Who?"))
    assert results[0] != results[1] == qa(shutil.copy(tmp_path / "new.mp4", tmp_path / "copy.mp4"), "Who?")


def test_changed_frames_and_changed_weights_are_not_answered_from_the_cache(qa):
    frames = noise()
    first = qa(frames, "Who?")
    second = qa(frames.fill_(200), "Who?")
    with torch.no_grad():
        qa.model.projector.weight.neg_()
    assert first != second != qa(frames, "Who?")


@pytest.mark.parametrize(
    ("question", "options", "message"),
    [
        (" \n", {}, "question is empty"),
        (None, {}, "question is missing"),
        ([], {}, "empty"),
        (["Who?", 7], {}, "must be a string"),
        ("why " * 9000, {}, "question is too long"),
        ("x" * 10**7, {}, "question is too long"),
        ("Who?", {"num_frames": 2040}, "lower num_frames"),
        ("Who?", {"choices": "ab"}, "list"),
        ("Who?", {"choices": ["a", "a "]}, "differ"),
        ("Who?", {"choices": ["a", ""]}, "choice is empty"),
        ("Who?", {"top_k": 0}, "top_k"),
        ("Who?", {"frames": 3}, "Unknown argument 'frames'"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_arguments_are_named(qa, question, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        qa(CLIP, question, **options)


def test_a_bad_row_is_named_before_any_video_is_encoded(tiny_model):
    qa, encoded = load(tiny_model)
    with pytest.raises(ValueError, match="Input 1: The question is empty"):
        qa([{"video": CLIP, "question": "Who?"}, {"video": CLIP, "question": ""}])
    with pytest.raises(VideoError, match=r"truncated\.webm"):
        qa(AWKWARD / "truncated.webm", "Who?")
    assert not encoded


@pytest.mark.parametrize(("has_bf16", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_precision_follows_the_hardware(tiny_model, monkeypatch, has_bf16, dtype):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": has_bf16})
    assert pipeline(TASK, model=tiny_model, device="cpu").dtype == dtype
    assert pipeline(TASK, model=tiny_model, dtype="float16").dtype == torch.float16


def test_the_next_file_is_read_on_another_thread_and_again_if_it_changes(tiny_model, tmp_path, monkeypatch):
    threads, read = [], ResNetVLLMProcessor.read_video

    def noting(*arguments, **sampling):
        frames = read(*arguments, **sampling)
        threads.append(threading.current_thread())
        return frames

    monkeypatch.setattr(ResNetVLLMProcessor, "read_video", noting)
    qa, path = load(tiny_model)[0], shutil.copy(AWKWARD / "rotate_90.mp4", tmp_path / "clip.mp4")
    results = qa([CLIP, OTHER], "Who?")
    assert len(threads) == len(set(threads)) == 2
    assert results == [load(tiny_model)[0](it, "Who?") for it in (CLIP, OTHER)]

    threads.clear()
    qa.read_ahead(path)
    while not threads:
        time.sleep(0.01)
    write_video(path, noise(), 1)
    assert qa(path, "Who?") == load(tiny_model)[0](path, "Who?")
    with pytest.raises(VideoError, match=r"truncated\.webm"):
        qa([CLIP, AWKWARD / "truncated.webm"], "Who?")
