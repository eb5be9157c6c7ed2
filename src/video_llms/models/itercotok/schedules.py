"""IterCoTok's schedules: pretrain by completing transcripts, then fine-tune on questions."""

from ...data.examples import transcript_completion
from ..stages import ADAMW, ONE_AT_A_TIME, Stage, batches_of

TINY = [Stage("train", arguments=ADAMW).with_arguments(learning_rate=1e-3, num_train_epochs=8)]
SMALL = [
    Stage("align", None, ADAMW, "alignment", frozen=("backbones", "rounds", "language_model")).with_arguments(
        learning_rate=1e-3, num_train_epochs=4, **batches_of(32)
    ),
    Stage("joint", None, ADAMW, frozen=("backbones",))
    .with_arguments(learning_rate=5e-4, num_train_epochs=2, **ONE_AT_A_TIME)
    .at_least(steps=60),
]
PAPER = [Stage("train", arguments=ADAMW).with_arguments(num_train_epochs=20)]
SCHEDULES = {"tiny": TINY, "small": SMALL, "paper": PAPER}
for name, stages in list(SCHEDULES.items()):
    SCHEDULES[f"pretrain-{name}"] = [stage.on(transcript_completion) for stage in stages]
