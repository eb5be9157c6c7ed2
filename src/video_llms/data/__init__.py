"""Users' tables, the benchmarks' formats, and rendered scenes.

`load_table`, `load_benchmark` and `load_utterances` are not imported here, because `datasets` is slow to import.
"""

from .examples import Example
from .folders import find_videos
from .rows import (
    Segment,
    Table,
    group_by_segment,
    is_stream,
    iterate_rows,
    question_and_references,
    select_rows,
    table_digest,
    undecoded,
)

__all__ = [
    "Example",
    "Segment",
    "Table",
    "find_videos",
    "group_by_segment",
    "is_stream",
    "iterate_rows",
    "question_and_references",
    "select_rows",
    "table_digest",
    "undecoded",
]
