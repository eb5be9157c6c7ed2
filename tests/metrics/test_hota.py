import json

import numpy as np
import pytest
from helpers import REFERENCE
from hypothesis import given
from hypothesis import strategies as st
from trackeval.metrics import HOTA

from video_llms import load_metric
from video_llms.metrics import score_perception_test

CASES = json.loads((REFERENCE / "hota_cases.json").read_text())["cases"]
NAMES = {"hota": "HOTA", "det_a": "DetA", "ass_a": "AssA", "loc_a": "LocA"}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_the_official_scorers_cases(case):
    expected = {ours: case["expected"][theirs] for ours, theirs in NAMES.items()}
    assert score_perception_test(case["predictions"], case["annotations"]) == pytest.approx(expected, abs=1e-9)


def random_tracks(rng, count):
    tracks = []
    for _ in range(count):
        frame_ids = sorted(rng.choice(8, rng.integers(1, 9), replace=False).tolist())
        corners = rng.uniform(0, 30, (len(frame_ids), 2))
        tracks.append({"frame_ids": frame_ids, "boxes": np.hstack([corners, corners + rng.uniform(30, 50, 2)])})
    return tracks


def trackeval_scores(guesses, truths):
    def on(tracks, frame):
        return {n: it["boxes"][it["frame_ids"].index(frame)] for n, it in enumerate(tracks) if frame in it["frame_ids"]}

    def iou(one, other):
        shared = np.prod(np.maximum(np.minimum(one[2:], other[2:]) - np.maximum(one[:2], other[:2]), 0))
        return shared / (np.prod(one[2:] - one[:2]) + np.prod(other[2:] - other[:2]) - shared)

    frames = [(on(truths, frame), on(guesses, frame)) for frame in range(8) if on(truths, frame)]
    data = {
        "similarity_scores": [
            np.reshape([iou(a, b) for a in true.values() for b in guessed.values()], (len(true), len(guessed)))
            for true, guessed in frames
        ]
    }
    for side, (name, tracks) in enumerate([("gt", truths), ("tracker", guesses)]):
        data[f"{name}_ids"] = [np.array(list(frame[side]), dtype=int) for frame in frames]
        data |= {f"num_{name}_ids": len(tracks), f"num_{name}_dets": sum(len(frame[side]) for frame in frames)}
    result = HOTA().eval_sequence(data)
    return {ours: result[theirs].mean() for ours, theirs in NAMES.items()}


@given(st.integers(0, 2**16), st.integers(0, 4), st.integers(1, 3))
def test_random_tracks_score_as_in_trackeval(seed, num_guesses, num_truths):
    rng = np.random.default_rng(seed)
    guesses, truths = random_tracks(rng, num_guesses), random_tracks(rng, num_truths)
    result = load_metric("hota").compute(predictions=[guesses], references=[truths])
    assert result == pytest.approx(trackeval_scores(guesses, truths), abs=1e-9)


def test_an_unanswered_question_scores_nothing_and_nothing_is_the_answer_to_nothing():
    assert score_perception_test({}, CASES[0]["annotations"])["hota"] == 0
    track = {"frame_ids": [0], "boxes": [[0, 0, 9, 9]]}
    assert load_metric("hota").compute(predictions=[[], [track], []], references=[[], [], []])["hota"] == 2 / 3


@pytest.mark.parametrize(
    "track",
    [
        {"frame_ids": [0, 1], "boxes": [[0, 0, 1, 1]]},
        {"frame_ids": [0, 0], "boxes": [[0, 0, 1, 1]] * 2},
        {"frame_ids": [0], "boxes": [[0, 0, 1, float("nan")]]},
        "frame_ids",
    ],
)
def test_a_bad_track_is_named(track):
    with pytest.raises(ValueError, match=r"predictions\[1\]"):
        load_metric("hota").compute(predictions=[[], [track]], references=[[], []])
