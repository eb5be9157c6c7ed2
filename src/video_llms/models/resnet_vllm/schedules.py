"""ResNetVLLM's schedule: warm up the visual side with SGD, then train it with the language model under AdamW."""

from dataclasses import replace

from ..stages import ONE_AT_A_TIME, Stage, batches_of

ADAPTER = ("temporal_encoder", "projector")

WARM_UP = Stage(
    "warm-up",
    ("vision_tower", *ADAPTER),
    {"optim": "sgd", "optim_args": "momentum=0.9", "learning_rate": 0.01, "weight_decay": 1e-4},
)
JOINT = Stage("joint", None, {"learning_rate": 1.5e-4, "weight_decay": 0.05, "warmup_steps": 0.05})

SCHEDULES = {
    "tiny": [
        WARM_UP.with_arguments(num_train_epochs=1),
        JOINT.with_arguments(num_train_epochs=6),
    ],
    "small": [
        replace(WARM_UP, trainable=ADAPTER, objective="alignment").with_arguments(num_train_epochs=4, **batches_of(32)),
        # Frozen embeddings keep the words that training never sees in line with those that it does.
        replace(JOINT, trainable=(*ADAPTER, "language_model"), frozen=("word_embeddings",))
        .with_arguments(num_train_epochs=1, **ONE_AT_A_TIME)
        .at_least(steps=32),
    ],
    # Each video brings 100 frames and all its answers, whose activations take an estimated 9 GB.
    "paper": [
        WARM_UP.with_arguments(num_train_epochs=150, **batches_of(2)),
        JOINT.with_arguments(num_train_epochs=50, **batches_of(2)),
    ],
}
