"""Search and questions on a long video, with the real encoders. A stand-in server shows what a model is given."""

import json
import re
import shutil

import openai
import pytest
import tiny_hub_models
import torch
from helpers import AWKWARD, TASK, ffmpeg
from PIL import Image, ImageDraw
from stand_in_server import chat_server
from torchvision.transforms.v2.functional import pil_to_tensor
from transformers import pipeline

from video_llms import ServerSettings, load_audio, load_transcript, load_video, remote_pipeline, serve
from video_llms.feedback import VideoWarning
from video_llms.media import Cue, format_subtitles, read_subtitles, write_video

CIRCLE, SQUARE, TRIANGLE = (0, 21), (21, 50), (50, 80)
SPEECH = [
    Cue(2, 6, "Welcome, everybody, to this short lesson."),
    Cue(30, 33, "Both invoices are due"),
    Cue(33, 35, "in October."),
    Cue(60, 64, "My sister keeps bees on her roof."),
]
NOT_FOUND = "That was not found in the video."


def picture(shape, colour, ground):
    image = Image.new("RGB", (224, 224), ground)
    sides = {"circle": 64, "square": 4, "triangle": 3}[shape]
    ImageDraw.Draw(image).regular_polygon((112, 112, 80), sides, fill=colour)
    return pil_to_tensor(image)


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = tmp_path_factory.mktemp("videos") / "shapes.mp4"
    shots = [
        picture("circle", "red", "white"),
        picture("square", "blue", "yellow"),
        picture("triangle", "lime", "navy"),
    ]
    lengths = torch.tensor([end - start for start, end in (CIRCLE, SQUARE, TRIANGLE)])
    write_video(path, torch.stack(shots).repeat_interleave(lengths, 0), 1, 0.1 * torch.arange(80 * 16_000).sin())
    path.with_suffix(".srt").write_text("".join(format_subtitles(SPEECH, ".srt")))
    return path


@pytest.fixture(scope="module")
def find():
    return pipeline("video-search")


@pytest.fixture(scope="module")
def served(find):
    with chat_server(lambda _: "A shape.") as (url, requests):
        qa = remote_pipeline(TASK, url, "m")
        qa.index = find.index  # the encoders are loaded once
        yield qa, requests


@pytest.fixture
def ask(served, video):
    """Gives the best answer, and the frame times and the last text of each request that the model got."""
    qa, requests = served

    def run(question, video=video, **options):
        requests.clear()
        (best,) = qa(video, question, **options)
        sent = []
        for request in requests:
            texts = [part.get("text", "") for part in request["messages"][0]["content"]]
            sent.append(([float(time) for time in re.findall(r"Frame at ([\d.]+)", " ".join(texts))], texts[-1]))
        return best, sent

    return run


def span(result):
    return result["start"], result["end"]


def test_a_result_is_the_whole_shot_and_an_absent_thing_has_none(find, video):
    circle, triangle, giraffe = find(video, ["a red circle", "a green triangle", "a giraffe eats leaves"])
    assert circle[0] == {"video": str(video), "start": 0, "end": 21, "score": pytest.approx(0.75, abs=0.25)}
    assert span(triangle[0]) == TRIANGLE
    assert giraffe == []
    assert 0 < find(video, "a giraffe eats leaves", min_score=0, top_k=1)[0]["score"] < 0.5
    assert span(find(video, "a green triangle", start=55, end=70)[0]) == (55, 70)
    assert {span(it) for it in find(video, "a red circle", start=21, end=50, min_score=0, transcript=False)} == {SQUARE}


def test_speech_is_found_by_its_words_and_by_its_meaning(find, video):
    by_word, by_meaning = find(video, ["someone says invoice", "a relative who has a beehive on top of her house"])
    assert (*span(by_word[0]), by_word[0]["text"]) == (30, 35, "Both invoices are due in October.")
    assert span(by_meaning[0]) == (60, 64)
    assert not any("text" in it for it in find(video, "someone says invoice", transcript=False))
    assert span(find(video, 'NOT "tulips* <eos>', transcript=[(9, 12, "Tulips do not need shade.")])[0]) == (9, 12)


def test_a_folder_is_searched_and_its_broken_file_is_named(cli, find, video, tmp_path, monkeypatch):
    monkeypatch.setattr("video_llms.cli.find.load_pipeline", lambda *_, **__: find)
    (folder := tmp_path / "clips").mkdir()
    for path in (video, video.with_suffix(".srt"), AWKWARD / "truncated.webm"):
        shutil.copy(path, folder)
    with pytest.warns(VideoWarning, match="truncated.webm"):
        assert find(folder, "a blue square")[0]["video"] == str(folder / "shapes.mp4")

    outputs = ("--sheet", tmp_path / "sheet.png", "--cut", tmp_path / "cuts")
    (row,) = json.loads(cli("find", folder, "a blue square", "a giraffe", "--top-k", 1, "--json", *outputs))
    assert (row["query"], *span(row)) == ("a blue square", *SQUARE)
    (cut,) = (tmp_path / "cuts").iterdir()
    clip = load_video(cut)
    assert clip.duration == 29 and len(load_audio(cut)) == pytest.approx(29 * 16_000, abs=1600)
    assert all(frame[:, 112, 112].tolist() == pytest.approx([0, 0, 255], abs=8) for frame in clip.frames)
    assert Image.open(tmp_path / "sheet.png").getpixel((128, 96)) == pytest.approx((0, 0, 255), abs=8)
    assert "new or empty folder" in cli("find", folder, "a blue square", "--cut", tmp_path / "cuts", fails=True)


@pytest.mark.parametrize(
    "question", ["When is the blue square shown?", "could u point me to the bit with a blue square"]
)
def test_when_is_answered_from_the_index(ask, question):
    best, sent = ask(question)
    assert best["answer"].startswith("From 0:21 to 0:50.") and span(best["moments"][0]) == SQUARE
    assert sent == []


def test_what_is_not_there_is_not_made_up(ask):
    for question in ("When does a giraffe eat leaves?", "What colour is the giraffe?"):
        best, sent = ask(question)
        assert (best["answer"], best["moments"], sent) == (NOT_FOUND, [], [])
        assert best["score"] < 0.5
    best, sent = ask("What is the man saying?", AWKWARD / "plain_no_audio.mp4")
    assert (best["answer"], sent) == ("No speech was found in the video.", [])


def test_the_length_comes_from_the_file(ask):
    assert ask("How long is it?")[0]["answer"] == "The video lasts 1 minute 20 seconds (1:20)."
    assert ask("what's the running time", AWKWARD / "plain_no_audio.mp4")[0]["answer"] == "The video lasts 4 seconds."
    assert ask("How long is it?", search=False, num_frames=1)[0]["answer"] == "A shape."


def test_the_model_sees_the_moment_and_hears_what_is_said_in_it(ask):
    best, [(times, _)] = ask("What is behind the green triangle?")
    ((start, end),) = map(span, best["moments"])
    assert 50 <= start <= min(times) and max(times) < end <= 80

    best, [(times, text)] = ask("In which month must the invoices be paid?")
    assert span(best["moments"][0]) == (30, 35) and all(30 <= time <= 35 for time in times)
    assert "Both invoices are due in October." in text and "Welcome" not in text


def test_a_question_that_names_nothing_gets_all_of_the_video_and_no_index(video, tmp_path):
    with chat_server(lambda _: "Nobody.") as (url, _):
        (best,) = remote_pipeline(TASK, url, "m", index=tmp_path / "index")(video, "Who is there?", num_frames=2)
    assert list(map(span, best["moments"])) == [(0, 80)] and not (tmp_path / "index").exists()


def test_a_follow_up_stays_on_its_moment(ask):
    history = [{"role": "user", "content": "Is there a red circle?"}, {"role": "assistant", "content": "Yes."}]
    best, [(times, _)] = ask("What colour is it?", history=history)
    assert max(times) < best["moments"][0]["end"] <= 21


@pytest.mark.parametrize(("question", "window"), [("What is shown at 1:02?", (57, 67)), ("How does it end?", (70, 80))])
def test_a_place_in_the_video_is_looked_at(ask, question, window):
    best, [(times, text)] = ask(question, num_frames=2)
    assert list(map(span, best["moments"])) == [window] and all(window[0] <= time < window[1] for time in times)
    assert ("bees" in text) == (window[0] < 60)


def test_a_summary_covers_every_shot(ask, served, video):
    best, (*captions, (_, prompt)) = ask("What happens?")
    assert list(map(span, best["moments"])) == [CIRCLE, SQUARE, TRIANGLE] and len(captions) == 3
    assert '2. A shape. Said: "Both invoices are due in October."' in prompt
    assert re.findall(r"^\d:\d\d", best["answer"], re.MULTILINE) == ["0:00", "0:21", "0:50"]


def test_a_window_is_answered_as_it_is_with_its_own_speech(ask, video):
    for transcript in (None, load_transcript(video), [cue._asdict() for cue in SPEECH]):
        best, [(times, text)] = ask("Who is there?", start=25, end=40, num_frames=3, transcript=transcript)
        assert list(map(span, best["moments"])) == [(25, 40)] and len(times) == 3
        assert text == 'This is said in the video: "Both invoices are due in October."\nWho is there?'
    assert ask("Who is there?", start=25, end=40, transcript=False)[1][0][1] == "Who is there?"
    with pytest.raises(ValueError, match=r"transcript\[1\]"):
        ask("Who is there?", transcript=[(0, 1, "Fine."), (5, 2, "Backwards.")])


@pytest.mark.parametrize(
    ("question", "hears"),
    [
        ("What is the person doing?", False),
        ("What colour is the car?", False),
        ("What colour is the invoice?", True),
        ("What does she say she is doing?", True),
        ("What is the deadline?", True),
    ],
)
def test_unrelated_speech_stays_out_of_a_question_about_the_picture(ask, question, hears):
    window = {"start": 25, "end": 40, "num_frames": 1, "search": False}
    assert ("October" in ask(question, **window)[1][0][1]) == hears
    assert "October" in ask(question, transcript=SPEECH, **window)[1][0][1]


def test_a_label_is_picked_by_the_picture(video):
    with chat_server(lambda _: "A") as (url, requests):
        remote_pipeline(TASK, url, "m")(video, "What is happening?", choices=["a", "b"], start=25, end=40, num_frames=1)
    assert "October" not in requests[0]["messages"][0]["content"][-1]["text"]


def test_subtitles_that_cannot_be_read_leave_the_picture(ask, tmp_path):
    shutil.copy(AWKWARD / "plain_no_audio.mp4", clip := tmp_path / "clip.mp4")
    clip.with_suffix(".srt").write_text("just some notes")
    with pytest.warns(VideoWarning, match="clip.srt"):
        assert ask("Who is there?", clip)[0]["answer"] == "A shape."
    with pytest.raises(ValueError, match=r"clip\.srt"):
        ask("What is said?", clip)


def test_a_trained_model_is_shown_the_moment(find, video, tiny_model):
    qa = pipeline(TASK, model=tiny_model, max_new_tokens=3)
    qa.index = find.index
    (best,) = qa(video, "What is behind the green triangle?")
    (moment,) = best["moments"]
    assert 50 <= moment["start"] < moment["end"] <= 80
    assert best["answer"] == qa(video, "What is behind the green triangle?", **moment)[0]["answer"]
    assert list(qa.stream(video, "When is the blue square shown?")) == ["From 0:21 to 0:50."]


def test_a_served_model_answers_from_the_same_moments(find, video):
    model, processor = tiny_hub_models.qwen3_vl()
    qa = pipeline(TASK, model=model, processor=processor, max_new_tokens=3)
    qa.index = find.index
    questions = ["What is behind the green triangle?", "When is the blue square shown?", "When are the invoices due?"]
    expected = [qa(video, question) for question in questions]
    with serve(qa, ServerSettings(port=0, allow_folders=[video.parent])) as url:
        remote = remote_pipeline(TASK, url)
        remote.index = find.index
        assert [remote(video, question) for question in questions] == expected

        client = openai.OpenAI(base_url=url, api_key="none")
        for question, (best,) in zip(questions, expected, strict=True):
            parts = [{"type": "video_url", "video_url": {"url": video.as_uri()}}, {"type": "text", "text": question}]
            *_, last = client.chat.completions.create(
                model="model", messages=[{"role": "user", "content": parts}], stream=True
            )
            assert (last.choices[0].answer, last.choices[0].moments) == (best["answer"], best["moments"])


def test_the_commands_write_chapters_and_take_a_transcript(cli, find, video, tmp_path):
    find(video, "a red circle")  # it is indexed, so the commands need no encoder
    with chat_server(lambda _: "A shape.") as (url, requests):
        cli("caption", video, "--chapters", "--url", url, "--output", tmp_path / "chapters.vtt")
        assert [cue[:2] for cue in read_subtitles(tmp_path / "chapters.vtt")] == [CIRCLE, SQUARE, TRIANGLE]
        ffmpeg("-i", video, "-t", 8, "-an", clip := tmp_path / "clip.mp4")
        for transcript, expected in ((video.with_suffix(".srt"), SPEECH[0].text), ("Hello there.", "Hello there.")):
            cli("ask", clip, "Who is there?", "--url", url, "--transcript", transcript)
            assert f'"{expected}"' in requests[-1]["messages"][0]["content"][-1]["text"]
