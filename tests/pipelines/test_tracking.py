import json

import numpy as np
import pytest
import tiny_models
import torch
from helpers import AWKWARD, SHARED, ffmpeg, needs_shared, noise, read_jsonl, write_jsonl
from PIL import Image, ImageDraw
from torchvision.transforms.v2.functional import pil_to_tensor
from transformers import AutoModel, AutoProcessor, pipeline

from video_llms import (
    assemble_grounded_qa,
    decode_mask,
    draw_tracks,
    load_audio,
    load_benchmark,
    load_table,
    load_video,
)
from video_llms.data.scenes import write_scenes
from video_llms.evaluation.tracking import perception_test_submission
from video_llms.media import write_video
from video_llms.metrics import score_perception_test
from video_llms.search import pictures
from video_llms.tracking import checking, places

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


@pytest.fixture
def one_proposal(monkeypatch):
    """With no threshold every box passes, and each costs a pass of the crop encoder."""
    monkeypatch.setattr("video_llms.tracking.zero_shot.PROPOSALS_PER_FRAME", 1)


def scene(*discs, ground=(235, 235, 235)):
    """A frame with a disc for each `(x, colour)`, where x is a share of the width."""
    image = Image.new("RGB", (256, 192), ground)
    for x, colour in discs:
        ImageDraw.Draw(image).circle((256 * x, 96), 28, colour)
    return pil_to_tensor(image)


def centres(track):
    return {frame: (box[0] + box[2]) / 512 for frame, box in zip(track["frame_ids"], track["boxes"], strict=True)}


def test_a_track_ends_when_its_target_leaves_and_goes_on_when_it_returns(zero_shot):
    """A second disc, further left, stays all the while."""
    path = [0.8, 0.85, 2, 2, 2, 0.85, 0.8]
    frames = [scene((x, "red"), (0.25, "red")) for x in path]
    (result,) = zero_shot(frames, "Track the red circle on the right.", frame_rate=2, fps=2, masks=True)
    (track,) = result["tracks"]
    assert centres(track) == pytest.approx({0: 0.8, 1: 0.85, 5: 0.85, 6: 0.8}, abs=0.02)
    is_disc = (scene((0.8, "red"))[1] == 0).numpy()
    assert (decode_mask(track["masks"][0]) != is_disc).sum() < 0.1 * is_disc.sum()


def test_in_a_long_video_it_looks_only_where_the_index_points(tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr(places, "ALWAYS_TRIED", 1)
    monkeypatch.setattr(places, "MIN_MATCH_SCORE", 0.9)  # a blank frame half matches any shape
    monkeypatch.setattr(pictures, "DECOYS", pictures.DECOYS[:3])
    frames = [scene(ground="navy")] * 40 + [scene((0.5, "red"))] * 2 + [scene(ground="darkgreen")] * 24
    write_video(tmp_path / "long.mp4", torch.stack(frames), 1)
    track = pipeline(TASK, model=tiny_model, index=tmp_path / "index")
    passes = []

    def count(*_):
        passes.append(1)
        assert len(passes) <= 2  # at once, as the whole video would take minutes

    track.grounder.detector.local.model.register_forward_pre_hook(count)
    (found,) = track(tmp_path / "long.mp4", "red circle")[0]["tracks"]
    assert found["frame_ids"] == [40, 41]

    # The answerer's "not found" is not a thing to look for. Blank frames half match anything, so the line is raised.
    monkeypatch.setattr("video_llms.search.details.NOTHING_FITS", 100)
    assert track(tmp_path / "long.mp4", "What is the giraffe eating?") == [{"answer": "", "tracks": []}]
    assert track.qa.answerer.planner.index.encoder.model is track.grounder.encoder.model


@needs_shared
def test_it_follows_what_is_there_up_to_the_cut_and_takes_no_lookalike(zero_shot, tmp_path, monkeypatch):
    monkeypatch.setattr(checking, "SPECIES", ["goat", "horse", "sheep"])  # all of them would take ten seconds
    car, goat = (
        load_video(DAVIS / "videos" / f"{it}.mp4", timestamps=[0.2]).frames[0] for it in ("car-shadow", "goat")
    )
    write_video(tmp_path / "a.mp4", torch.stack([car] * 7 + [goat] * 3), 24)
    results = zero_shot(tmp_path / "a.mp4", ["Track the silver car.", "goat", "Track the laptop.", "Find the horse"])
    (found,), (second,), *absent = results
    (track,) = found["tracks"]
    truth = json.loads((DAVIS / "annotations.json").read_text())["car-shadow"]["object_tracking"][0]["bounding_boxes"]
    assert (found["answer"], track["frame_ids"], track["timestamps"][6]) == ("silver car", list(range(7)), 0.25)
    assert np.divide(track["boxes"][1], [854, 480] * 2) == pytest.approx(truth[4], abs=0.03)
    assert [it["frame_ids"] for it in second["tracks"]] == [[7, 8, 9]]
    assert absent == [[{"answer": "laptop", "tracks": []}], [{"answer": "horse", "tracks": []}]]

    pair = torch.cat([goat[..., 200:680], goat[..., 200:680].flip(-1)], -1)[None]
    results = zero_shot(pair, ["Track the goats.", "Track the goat."])
    assert [len(best["tracks"]) for (best,) in results] == [2, 1]


def test_a_hub_answerer_and_a_detector_save_as_one_checkpoint(tmp_path, one_proposal):
    parts = assemble_grounded_qa(tiny_models.llava_onevision(), "google/owlvit-base-patch32")
    loaded = AutoModel.from_pretrained(tiny_models.save(parts, tmp_path)), AutoProcessor.from_pretrained(tmp_path)
    before, after = (
        pipeline(TASK, model=model, processor=processor)(noise(1), "What <|endoftext|> is it?", threshold=1e-9)
        for model, processor in (parts, loaded)
    )
    assert before == after and before[0]["tracks"]


@pytest.mark.parametrize("make", [tiny_models.owlv2, tiny_models.grounding_dino])
def test_other_detectors_serve_as_the_grounder(make, tiny_model, tmp_path, one_proposal):
    track = pipeline(TASK, model=tiny_model, grounder=tiny_models.save(make(), tmp_path), dtype="float32")
    (result,) = track(noise(1, 32, 48), "Track the cup and the pen.", threshold=1e-9)
    assert [(it["label"], it["frame_ids"]) for it in result["tracks"]] == [("cup", [0]), ("pen", [0])]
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
    assert "gives only boxes" in cli("track", CLIP, "Track the ball.", "--model", folder, "--masks", fails=True)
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


def test_masks_are_drawn(tmp_path):
    left_half = {"size": [32, 32], "counts": [0, 512, 512]}
    track = {"label": "", "frame_ids": [0], "boxes": [[0, 0, 32, 32]], "masks": [left_half]}
    draw_tracks(torch.zeros(1, 3, 32, 32, dtype=torch.uint8), [track], tmp_path / "out.mp4")
    red = load_video(tmp_path / "out.mp4").frames[0, 0, 16]
    assert red[8] > 80 > 20 > red[24]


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


def test_a_submission_has_a_box_on_every_frame():
    track = {"id": 0, "score": 0.5, "frame_ids": [2, 6], "bounding_boxes": [[0, 0, 0.2, 0.2], [0.4, 0.4, 0.6, 0.6]]}
    rows = [{"id": "v/0", "video": str(CLIP), "tracks": [track]}, {"id": "v/1", "video": "gone.mp4", "tracks": None}]
    (filled,), failed = perception_test_submission(rows)["v"]["grounded_question"].values()
    assert (filled["frame_ids"], failed) == (list(range(40)), [])
    assert [filled["bounding_boxes"][frame][0] for frame in (0, 4, 39)] == [0, 0.2, 0.4]
