"""Time the caption metrics beside pycocoevalcap, on 3,000 clips with 20 references each.

python benchmarks/captioning_metric.py CAPTIONS.jsonl...

The clips are drawn from the given files, which hold a list of captions on each line, and repeat if there are too few.
"""

import json
import random
import sys
import time
from pathlib import Path

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

from video_llms import load_metric

rng = random.Random(0)
pool = [json.loads(line)["caption"] for name in sys.argv[1:] for line in Path(name).read_text().splitlines()]
references = [[f"{text.capitalize()}." for text in rng.choices(clip, k=20)] for clip in rng.choices(pool, k=3000)]
predictions = [f"{rng.choice(clip)[:-1]}, {rng.choice(rng.choice(pool))}." for clip in references]

start = time.perf_counter()
ours = load_metric("captioning").compute(predictions=predictions, references=references)
middle = time.perf_counter()
targets, candidates = (
    PTBTokenizer().tokenize({clip: [{"caption": text} for text in texts] for clip, texts in enumerate(clips)})
    for clips in (references, [[text] for text in predictions])
)
theirs = Bleu(4).compute_score(targets, candidates, verbose=0)[0]
theirs += [scorer().compute_score(targets, candidates)[0] for scorer in (Rouge, Cider)]
end = time.perf_counter()

print(f"ours {middle - start:.2f} s, pycocoevalcap {end - middle:.2f} s: {(end - middle) / (middle - start):.1f}x")
print(f"largest difference {max(abs(a - b) for a, b in zip(ours.values(), theirs, strict=True)):.1e}")
