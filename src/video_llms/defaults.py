"""Defaults and choices that the command line shows. This imports nothing, so that `--help` is quick."""

DEFAULT_MODEL = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"
DEFAULT_ENCODER = "google/siglip2-base-patch16-224"
DEFAULT_DETECTOR = "google/owlvit-base-patch32"

DEFAULT_MAX_NEW_TOKENS = 1024
DEFAULT_CONCURRENCY = 8  # calls to a server at once
KEY_VARIABLE = "VIDEO_LLMS_API_KEY"  # the environment variable that holds a server's key

DEFAULT_SEARCH_RESULTS = 5
FOUND = 0.5  # the score from which a search result counts as found

FILLS = ("interpolate", "repeat")  # how the frames between tracked ones get their boxes
MAX_BROKEN_SHARE = 0.2  # of the clips, which training may skip
SCENE_KINDS = ("shapes", "tiles", "narrated", "race", "beeps")
