import csv
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from datasets import ClassLabel, Dataset, DatasetDict, Video, load_dataset
from helpers import AWKWARD, write_jsonl
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from video_llms import load_table, load_video

ROWS = [
    {"video": "a.mp4", "question": 'Who, or "what"; and\nwhy?', "answer": "007"},
    {"video": "b c.mp4", "question": "Où?", "answer": "None"},
    {"video": "a.mp4", "question": "Is it?", "answer": "no"},
]


@pytest.fixture
def folder(tmp_path):
    for name in ("a.mp4", "b c.mp4"):
        (tmp_path / name).write_bytes((AWKWARD / "vfr.mp4").read_bytes())
    return tmp_path


def delimited(rows, separator=",", header=None, **dialect):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, **dialect).writerows(
        [header or list(rows[0]), *(row.values() for row in rows)]
    )
    return text.getvalue()


def load(folder, text, name="table.csv", **options):
    (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return load_table(folder / name, **options)


def located(rows, folder):
    return [{**row, "video": str(folder / row["video"])} for row in rows]


SAVED = {
    "plain.csv": delimited(ROWS),
    "semicolons.CSV": "\ufeff" + delimited(ROWS, ";"),
    "tabs.tsv": delimited(ROWS, "\t", lineterminator="\n"),
    "quoted.csv": delimited(ROWS, quoting=csv.QUOTE_ALL),
    "headers.csv": delimited(ROWS, header=[" Video ", "QUESTION", "Answer:"]),
    "titled.csv": "Video\nMy video, question list;;\n\n" + delimited(ROWS, ";") + ";;\n\n",
    "hinted.csv": "sep=|\n" + delimited(ROWS, "|"),
    "extra.csv": delimited([{"": "0", **row, "notes": "", " ": ""} for row in ROWS]),
    "lines.jsonl": "\ufeff\n" + "\r\n\r\n".join(map(json.dumps, ROWS)),
    "lines.json": "\n".join(map(json.dumps, ROWS)),
    "list.json": json.dumps(ROWS, indent=2),
    "wrapped.json": json.dumps({"version": 1, "data": ROWS}),
}


@pytest.mark.parametrize("name", SAVED)
def test_however_it_was_saved_the_table_is_the_same(folder, name):
    assert load(folder, SAVED[name], name).to_list() == located(ROWS, folder)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.text("ab0 ,;\t|\"'\n=é\\", min_size=1).filter(str.strip), min_size=1, max_size=4),
    st.sampled_from(",;\t|"),
)
def test_any_text_survives_a_spreadsheet(folder, answers, separator):
    rows = [{"video": "a.mp4", "question": answer, "answer": answer} for answer in answers]
    assert list(load(folder, delimited(rows, separator))["answer"]) == [answer.strip() for answer in answers]


def test_json_numbers_stay_as_written(folder):
    table = load(folder, '{"video": "a.mp4", "question": "?", "answer": [1.50, 7, true], "start": 0}', "a.jsonl")
    assert (table[0]["answer"], table[0]["start"]) == (["1.50", "7", "true"], 0)


def test_several_answers_and_windows(folder):
    text = "video;question;answer1;Answer 2;Start (s);end\na.mp4;Who?;me;you;1,5;1:02.5\n.\\a.mp4;Why?;so;;;\n"
    table = load(folder, text)
    assert table.select_columns(["answer", "start", "end"]).to_dict() == {
        "answer": [["me", "you"], ["so"]],
        "start": [1.5, None],
        "end": [62.5, None],
    }
    assert list(load(folder, delimited([{"video": "a.mp4", "captions": ["a, b", "c"]}]))["caption"]) == [["a, b", "c"]]


def test_parquet_with_paths_or_embedded_videos(folder):
    pq.write_table(pa.Table.from_pylist(ROWS), folder / "paths.parquet")
    assert load_table(folder / "paths.parquet").to_list() == located(ROWS, folder)
    embedded = Dataset.from_dict({"video": [(folder / "a.mp4").read_bytes()], "caption": ["x"]}).cast_column(
        "video", Video()
    )
    embedded.to_parquet(folder / "bytes.parquet")
    assert load_video(load_table(folder / "bytes.parquet")[0]["video"]).duration == 4


def test_videofolders(folder):
    (folder / "metadata.csv").write_text(delimited(ROWS, header=["file_name", "question", "answer"]), encoding="utf-8")
    assert load_table(folder).to_list() == located(ROWS, folder)

    for name in ("train/007/a.MP4", "train/cat/b.mov", "train/cat/._b.mov", "train/cat/notes.txt", "val/cat/c.mp4"):
        (folder / "classes" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "classes" / name).touch()
    assert list(load_table(folder / "classes", "train")["label"]) == ["007", "cat"]
    assert list(load_table(folder / "classes", "validation")["label"]) == ["cat"]
    with pytest.raises(ValueError, match=r"splits \(train, validation\)"):
        load_table(folder / "classes")


def test_a_hub_data_set_keeps_its_class_names(folder, monkeypatch):
    """The download alone is replaced."""
    rows = Dataset.from_dict({"video": [str(folder / "a.mp4")], "label": [1]})
    rows = rows.cast_column("video", Video()).cast_column("label", ClassLabel(names=["cat", "dog"]))
    monkeypatch.setattr("video_llms.data.tables.load_dataset", lambda name, **_: DatasetDict(train=rows))
    (row,) = load_table("someone/pets")
    assert (row["label"], load_video(row["video"]).duration) == ("dog", 4)


def test_a_hub_data_set_of_csv_files_keeps_its_text(folder, monkeypatch):
    (folder / "repo").mkdir()
    (folder / "repo" / "train.csv").write_text("video,label,caption\na.mp4,007,None\n")
    monkeypatch.setattr("video_llms.data.tables.load_dataset", lambda _, **it: load_dataset(str(folder / "repo"), **it))
    expected = {"video": "hf://datasets/someone/pets/a.mp4", "label": "007", "caption": "None"}
    assert load_table("someone/pets").to_list() == [expected]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("video,question\na.mp4,Who?\n", "row 2: there is no 'answer' column"),
        ("video,answer\na.mp4,me\n", "there is no 'question' column"),
        ("video,text\na.mp4,me\n", "no 'answer', 'caption' or 'label' column"),
        ("clip,question,answer\na.mp4,Who?,me\n", "no header row with a 'video' column"),
        ("Title\nvideo,question,answer\na.mp4,Who?,me\n\na.mp4,Why?, \n", "row 5: the 'answer' cell is empty"),
        (
            "video,caption\nx.mp4,a\nx.mp4,b\ny.mp4,c\n",
            "row 2: the video 'x.mp4' does not exist.*row 4: the video 'y.mp4'",
        ),
        ("video,caption\na.mp4,red, green\n", "row 2: has more cells"),
        ('video,caption\na.mp4,"red\na.mp4,green\n', "row 2: unexpected end"),
        ("video,caption,start\na.mp4,red,soon\n", "row 2: start must be seconds"),
        ("video;caption;start\na.mp4;red;1,500\n", "ambiguous"),
        ("video,caption,start_ms\na.mp4,red,1500\n", "must be in seconds"),
        ("video,caption,start,end\na.mp4,red,2,1\n", "must come after"),
        ("video,Video,caption\na.mp4,a.mp4,red\n", "2 columns could be"),
        ("video,caption\n", "has no rows"),
        ("video,caption\na.mp4,é\n".encode("cp1252"), "is not UTF-8"),
    ],
)
def test_faults_name_the_file_the_row_and_the_cause(folder, text, message):
    with pytest.raises(ValueError, match=rf"table\.csv: .*{message}"):
        load(folder, text)


def test_faults_in_other_files(folder):
    path = write_jsonl(folder / "a.jsonl", ROWS)
    path.write_text(path.read_text() + '{"video": ')
    (folder / "a.parquet").write_text("not parquet")
    for source, message in (
        (path, "line 4: is not valid JSON"),
        (folder / "a.parquet", r"a\.parquet"),
        (folder / "a.mp4", "Save it as"),
        ("data/absent.csv", "no such file"),
    ):
        with pytest.raises(ValueError, match=message):
            load_table(source)
