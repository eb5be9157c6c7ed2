"""How often a judge agrees with 100 model-labelled pairs, half of them right. Exact match is shown beside it.

python benchmarks/judge_agreement.py JUDGE [URL]
"""

import json
import sys
from pathlib import Path

from video_llms import load_metric

pairs = [json.loads(line) for line in Path(__file__).with_name("judge_pairs.jsonl").read_text().splitlines()]
judge = dict(zip(("judge", "url"), sys.argv[1:], strict=False))

for label in (True, False):
    rows = [pair for pair in pairs if pair["correct"] == label]
    columns = {"predictions": [row["prediction"] for row in rows], "references": [row["reference"] for row in rows]}
    judged = load_metric("llm_judge").compute(**columns, questions=[row["question"] for row in rows], **judge)
    exact = load_metric("video_qa").compute(**columns)
    print(f"Of {len(rows)} {'right' if label else 'wrong'} answers, the share accepted by", end=" ")
    print(f"the judge: {judged['accuracy']} ({judged['failed']} failed); by exact match: {exact['accuracy']}")
