import json

import numpy as np
import pytest
import tiny_models
import torch
from helpers import AWKWARD, SHARED, ffmpeg, needs_shared, noise, read_jsonl, write_jsonl
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModel, AutoProcessor, pipeline

from video_llms import assemble_grounded_qa, draw_tracks, load_audio, load_benchmark, load_table, load_video
from video_llms.data.scenes import write_scenes
from video_llms.media import write_video
from video_llms.metrics import score_perception_test
from video_llms.pipelines.tracking.linking import link_boxes
from video_llms.pipelines.tracking.targets import choose_target, is_plural, names_its_target, split_targets

TASK = "grounded-video-question-answering"
CLIP = AWKWARD / "plain_no_audio.mp4"
DAVIS = SHARED / "davis"


@pytest.fixture(scope="module")
def trained_kind(tmp_path_factory):
    return tiny_models.save(tiny_models.grounded_qa(), tmp_path_factory.mktemp("grounded"))


@pytest.fixture(scope="module")
def zero_shot(tiny_model):
    """The real detector, behind an answerer that writes nonsense."""
    return pipeline(TASK, model=tiny_model)


@pytest.mark.parametrize(
    ("question", "answer", "target"),
    [
        ("Track the dog.", None, "dog"),
        ("Where is the man in the red hat?", None, "man in the red hat"),
        ("Which cup hides the ball?", "Red.", "red cup"),
        ("Which cup hides the ball?", "It is the left cup.", "left cup"),
        ("Track the dog that barks.", "Grass.", "dog that barks"),
        ("Track the dog that barks.", "A brown dog.", "brown dog"),
        ("Track the launched object or objects.", "A ball.", "ball"),
        ("What does she throw?", "The frisbee", "frisbee"),
    ],
)
def test_the_target_is_the_answer_held_to_the_question(question, answer, target):
    assert (names_its_target(question), choose_target(question, answer)) == (answer is None, target)


def test_several_things_are_told_from_one():
    assert split_targets("cat, a hen and the rider and bike") == ["cat", "hen", "rider and bike"]
    targets = ["dogs", "people in hats", "both sheep", "bus", "glass", "man with dogs"]
    assert list(map(is_plural, targets)) == [True] * 3 + [False] * 3


def test_linking_ignores_a_flicker_bridges_a_blink_and_leaves_out_an_absence():
    own = [0.5] * 6 + [0.0] + [0.5] * 3 + [0.0] * 6 + [0.5] * 4
    other = [0.3, 0.3, 0.6] + [0.3] * 7 + [0.0] * 10
    scores, times = torch.tensor([own, other]).T, np.arange(20) / 5
    boxes = torch.tensor([[0.0, 0, 10, 10], [50, 50, 60, 60]]).expand(20, 2, 4)
    one, two = link_boxes("x", scores, boxes, times, 0.1, several=True)
    assert one.present.tolist() == [True] * 10 + [False] * 6 + [True] * 4
    assert (one.boxes[:, 0] == 0).all() and (two.boxes[:, 0] == 50).all()
    assert len(link_boxes("x", scores, boxes, times, 0.1, several=False)) == 1
    stray = torch.zeros(20, 2).index_fill(0, torch.tensor([7]), 0.9)
    assert link_boxes("x", stray, boxes, times, 0.1, several=True) == []


@given(st.integers(0, 99), st.integers(1, 12))
def test_linked_boxes_are_finite_and_tracks_are_strong(seed, samples):
    generator = torch.Generator().manual_seed(seed)
    scores, corners = (
        torch.rand(samples, 5, generator=generator) ** 4,
        torch.rand(samples, 5, 2, 2, generator=generator),
    )
    for tube in link_boxes("x", scores, corners.sort(2).values.flatten(2), np.arange(samples) / 5, 0.2, several=True):
        assert tube.score >= 0.2 and tube.present.any() and np.isfinite(tube.boxes).all()


@needs_shared
def test_with_no_training_it_follows_what_is_there_and_only_while_it_is(zero_shot, tmp_path):
    car, goat = (
        load_video(DAVIS / "videos" / f"{it}.mp4", timestamps=[0.2]).frames[0] for it in ("car-shadow", "goat")
    )
    write_video(tmp_path / "a.mp4", torch.stack([car] * 6 + [goat] * 4), 4)
    (found,), (absent,) = zero_shot(tmp_path / "a.mp4", ["Track the silver car.", "Track the laptop."], fps=2)
    (track,) = found["tracks"]
    truth = json.loads((DAVIS / "annotations.json").read_text())["car-shadow"]["object_tracking"][0]["bounding_boxes"][
        4
    ]
    assert (found["answer"], track["frame_ids"], track["timestamps"][1]) == ("silver car", list(range(6)), 0.25)
    assert np.divide(track["boxes"][1], [854, 480] * 2) == pytest.approx(truth, abs=0.03)
    assert absent == {"answer": "laptop", "tracks": []}

    pair = torch.cat([goat[..., 200:680], goat[..., 200:680].flip(-1)], -1)[None]
    results = zero_shot(pair, ["Track the goats.", "Track the goat."])
    assert [len(best["tracks"]) for (best,) in results] == [2, 1]


def test_a_hub_answerer_and_a_detector_save_as_one_checkpoint(tmp_path):
    parts = assemble_grounded_qa(tiny_models.llava_onevision(), "google/owlvit-base-patch32")
    loaded = AutoModel.from_pretrained(tiny_models.save(parts, tmp_path)), AutoProcessor.from_pretrained(tmp_path)
    before, after = (
        pipeline(TASK, model=model, processor=processor)(noise(1), "What <|endoftext|> is it?", threshold=1e-9)
        for model, processor in (parts, loaded)
    )
    assert before == after and before[0]["tracks"]


@pytest.mark.parametrize("make", [tiny_models.owlv2, tiny_models.grounding_dino])
def test_other_detectors_serve_as_the_grounder(make, tiny_model, tmp_path):
    track = pipeline(TASK, model=tiny_model, grounder=tiny_models.save(make(), tmp_path), dtype="float32")
    (result,) = track(noise(3, 32, 48), "Track the cat and the dog.", threshold=1e-9)
    assert [(it["label"], it["frame_ids"]) for it in result["tracks"]] == [("cat", [0, 1, 2]), ("dog", [0, 1, 2])]
    assert all(0 <= x1 <= x2 <= 48 and 0 <= y1 <= y2 <= 32 for it in result["tracks"] for x1, y1, x2, y2 in it["boxes"])


def test_tubedetr_boxes_every_frame_across_windows(trained_kind):
    track = pipeline(TASK, model=trained_kind, dtype="float32")
    sentences, lengths, grounder = [], [], track.grounder
    grounder.model.text_encoder.register_forward_pre_hook(lambda _, inputs: sentences.append(inputs[0][0]))
    grounder.model.box_head.register_forward_pre_hook(lambda _, inputs: lengths.append(inputs[0].shape[2]))
    (whole,) = track(CLIP, "Who is there?", max_new_tokens=1)
    assert grounder.processor.tokenizer.decode(sentences[0]) == f"[CLS]Who is there? Track the {whole['answer']}[SEP]"
    smooth, repeated = whole["tracks"][0], track(CLIP, "Who is there?", max_new_tokens=1, fill="repeat")[0]["tracks"][0]
    assert smooth["frame_ids"] == repeated["frame_ids"] == list(range(40))
    assert repeated["boxes"][0] == repeated["boxes"][1] == smooth["boxes"][0]
    assert smooth["boxes"][1] == pytest.approx(np.mean(smooth["boxes"][0:3:2], 0), abs=0.02)

    grounder.processor.video_processor.max_frames = 10
    lengths.clear()
    assert track(CLIP, "Who?", max_new_tokens=1, start=0.4)[0]["tracks"][0]["frame_ids"] == list(range(4, 40))
    assert lengths == [10, 10, 10]


def test_a_grounder_alone_tracks_and_does_not_answer(cli, tmp_path):
    folder = tiny_models.save(tiny_models.tubedetr(), tmp_path)
    assert len(json.loads(cli("track", CLIP, "Track the ball.", "--model", folder))[0]["tracks"]) == 1
    assert "can only track" in cli("ask", CLIP, "Who?", "--model", folder, fails=True)


@pytest.mark.parametrize("name", ["vfr_bframes.mp4", "rotate_90.mp4", "odd_size.webm", "audio_5_1.mp4", "h264.ts"])
def test_the_drawn_video_keeps_its_timing_and_sound(name, tmp_path):
    original = load_video(AWKWARD / name)
    track = {"label": "a\nball", "frame_ids": [1], "boxes": [[0, 0, 20, 30]]}
    draw_tracks(AWKWARD / name, [track], tmp_path / "out.mp4")
    drawn = load_video(tmp_path / "out.mp4")
    assert [*drawn.timestamps, drawn.duration] == pytest.approx([*original.timestamps, original.duration], abs=2e-3)
    changes = (drawn.frames[:3, :, :30, :20].float() - original.frames[:3, :, :30, :20]).abs().mean((1, 2, 3))
    assert changes[1] > 3 * max(changes[0], changes[2])
    sounds = [load_audio(path) for path in (AWKWARD / name, tmp_path / "out.mp4")]
    assert len(sounds[1]) == pytest.approx(len(sounds[0]), abs=1600)
    assert sounds[1].square().sum().item() == pytest.approx(sounds[0].square().sum().item(), rel=0.2)


def test_the_command_writes_the_video(cli, trained_kind, tmp_path):
    ffmpeg("-i", AWKWARD / "stereo_audio.mp4", "-c", "copy", "-output_ts_offset", 5, tmp_path / "late.mkv")
    command = ["track", tmp_path / "late.mkv", "Who?", "--model", trained_kind, "--output", tmp_path / "out.mp4"]
    assert json.loads(cli(*command, "--json"))[0]["tracks"]
    assert len(load_audio(tmp_path / "out.mp4")) == pytest.approx(len(load_audio(tmp_path / "late.mkv")), abs=2400)
    assert "already exists" in cli(*command, fails=True)


def test_users_boxes_train_and_score_through_the_command_line(cli, tmp_path):
    write_scenes(tmp_path / "race", {"train": 3}, kind="race")
    table = tmp_path / "race" / "train.jsonl"
    cli("train", "grounded-qa", "--preset", "tiny", "--train", table, "--output", tmp_path / "m", "--max-steps", 80)
    result = json.loads(cli("evaluate", tmp_path / "m", "--data", table, "--json"))
    assert result["scored"] == 6 and result["accuracy"] > 0.4 and result["hota"] > 0.1


@pytest.mark.parametrize(
    ("track", "cause"),
    [
        ({"frame_ids": [0], "boxes": [[0.1, 0.1, 0.5, 0.5]]}, "pixels as `boxes`"),
        ({"frame_ids": [0], "bounding_boxes": [[10, 10, 50, 50]]}, "pixels as `boxes`"),
        ({"frame_ids": [0], "boxes": [[30, 30, 10, 10]]}, "x1 <= x2"),
        ({"frame_ids": [0, 1], "boxes": [[0, 0, 9, 9]]}, "for each frame id"),
        ({"frame_ids": [0.5], "boxes": [[0, 0, 9, 9]]}, "whole numbers"),
        ({"boxes": [[0, 0, 9, 9]]}, "needs frame_ids"),
    ],
)
def test_bad_boxes_are_named(track, cause, tmp_path):
    with pytest.raises(ValueError, match=f"boxes.jsonl: row 1.*{cause}"):
        load_table(write_jsonl(tmp_path / "boxes.jsonl", [{"video": CLIP, "question": "Who?", "tracks": [track]}]))


def test_the_perception_test_goes_from_annotations_to_a_submission(cli, trained_kind, tmp_path):
    track = {"frame_ids": [0, 10, 20], "bounding_boxes": [[0.2, 0.2, 0.8, 0.8]] * 3, "initial_tracking_box": [0, 1, 0]}
    video = {
        "metadata": {"split": "valid"},
        "object_tracking": [track | {"id": n, "label": label} for n, label in enumerate(["cup", "table", "pen"])],
        "grounded_question": [{"id": 3, "question": "Track the objects.", "answers": [0, 2]}],
    }
    (tmp_path / "grounded_question_valid.json").write_text(json.dumps({"video_1": video}))
    (tmp_path / "video_1.mp4").write_bytes(CLIP.read_bytes())
    (row,) = load_benchmark("perception-test", tmp_path)
    assert (row["answer"], row["tracks"][1]["frame_ids"]) == ("cup, pen", [10, 20])

    data = ["--benchmark", "perception-test", "--root", tmp_path]
    assert "spreadsheet" in cli("predict", trained_kind, *data, "--output", tmp_path / "p.csv", fails=True)
    cli("predict", trained_kind, *data, "--output", tmp_path / "p.jsonl", "--submission", tmp_path / "out.json")
    submission = json.loads((tmp_path / "out.json").read_text())
    assert submission["video_1"]["grounded_question"]["3"] == read_jsonl(tmp_path / "p.jsonl")[0]["tracks"]
    official = score_perception_test(submission, {"video_1": video})["hota"]
    assert official > 0
    assert json.loads(cli("evaluate", "--predictions", tmp_path / "p.jsonl", "--json"))["hota"] == pytest.approx(
        official
    )
