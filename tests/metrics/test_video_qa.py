import evaluate
import pytest
from hypothesis import given
from hypothesis import strategies as st

from video_llms import load_metric


def score(predictions, references, **options):
    return load_metric("video_qa").compute(predictions=predictions, references=references, **options)


@pytest.mark.parametrize(
    ("prediction", "reference", "expected"),
    [
        (" The Man.", "man", 1),
        ("Two", "2", 1),
        ("t-shirt", "T shirt", 1),
        ("woman", "man", 0),
        ("a man walks", "man", 0),
        ("1.5", "15", 0),
        ("-5", "5", 0),
        ("007", "7", 0),
        ("", "a", 0),
        ("the", "a", 0),
        ("c++", "c", 0),
        ("猫", "狗", 0),
    ],
)
def test_what_counts_as_equal(prediction, reference, expected):
    assert score([prediction], [reference])["accuracy"] == expected


def test_lone_references_mix_with_lists_and_rows_can_be_added():
    metric = load_metric("video_qa")
    assert isinstance(metric, evaluate.Metric)
    metric.add_batch(predictions=["x", "b"], references=[["x", "y"], "bc"])
    metric.add(prediction="bc", reference="bc")
    result = metric.compute(types=["who", "what", "what"])
    assert (result["accuracy"], result["accuracy_by_type"]) == (pytest.approx(2 / 3), {"what": 0.5, "who": 1})


def test_soft_accuracy_needs_two_references_to_agree():
    references = [["cat", "cat", "cat", "dog", "pet"]]
    assert [score([it], references, soft=True)["accuracy"] for it in ("cat", "dog", "cow")] == [1, 0.5, 0]


@pytest.mark.parametrize(
    ("prediction", "expected"),
    [("B", 1), ("(b)", 1), ("B. street", 1), ("Street", 1), ("A", 0), ("a street", 1), ("Z", 0)],
)
def test_a_letter_stands_for_its_choice(prediction, expected):
    assert score([prediction] * 2, ["street", "B"], choices=[["kitchen", "street"]] * 2)["accuracy"] == expected


def test_the_interval_resamples_videos_and_not_questions():
    predictions, references = ["x"] * 1000 + ["y"] * 1000, ["x"] * 2000
    for videos, count in ((None, 2000), ([row // 20 for row in range(2000)], 100)):
        result = score(predictions, references, videos=videos)
        assert result["accuracy_high"] - result["accuracy_low"] == pytest.approx(2 * 1.96 * 0.5 / count**0.5, rel=0.1)


@given(st.lists(st.tuples(st.text(), st.text()), min_size=1, max_size=8))
def test_any_text_equals_itself_and_the_interval_holds_the_score(rows):
    predictions, references = map(list, zip(*rows, strict=True))
    assert score(predictions, predictions)["accuracy"] == 1
    result = score(predictions, references)
    assert 0 <= result["accuracy_low"] <= result["accuracy"] <= result["accuracy_high"] <= 1


@pytest.mark.parametrize(
    ("predictions", "references", "message"),
    [
        ([], [], "not empty"),
        (["a"], ["a", "b"], "1 predictions but 2"),
        ([None], ["a"], r"predictions\[0\]"),
        (["a"], [[]], r"references\[0\]"),
    ],
)
def test_bad_input_is_named(predictions, references, message):
    with pytest.raises(ValueError, match=message):
        score(predictions, references)
