"""Tell speech from the telemetry that drones, dash cams and security cameras write as subtitles."""

import re
from collections import Counter
from collections.abc import Sequence

from .subtitles import Cue

DIGITS = re.compile(r"\d+")
WORD = re.compile(r"[^\W\d_]+")
# A value with its label, as in `iso : 100` or `GPS (8.6`; a date; or an NMEA sentence from a GPS receiver.
READING = re.compile(r"[A-Za-z] ?[:=(] ?[-+]?\d|\d{4}[-./]\d\d?[-./]\d|\$G[A-Z]{4},")
MEASUREMENT = re.compile(r"\d[.:]\d")
MIN_NUMBERS = 4  # in one cue
MIN_REPEATS = 3  # of one template
MIN_SHARE = 0.8  # of the cues


def is_telemetry(cues: Sequence[Cue]) -> bool:
    """Whether nearly every cue is mostly numbers, which are labelled or follow one repeated template."""
    templates = [DIGITS.sub("0", cue.text) for cue in cues]
    repeats = Counter(templates)
    readings = 0
    for cue, template in zip(cues, templates, strict=True):
        numbers = len(DIGITS.findall(cue.text))
        is_mostly_numbers = numbers >= MIN_NUMBERS and 2 * numbers >= len(WORD.findall(cue.text))
        follows_template = repeats[template] >= MIN_REPEATS and MEASUREMENT.search(cue.text)
        if is_mostly_numbers and (follows_template or READING.search(cue.text)):
            readings += 1
    return readings > 0 and readings >= MIN_SHARE * len(cues)
