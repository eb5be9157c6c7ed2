"""Train each `paper` preset at its true size, on random frames, with no network and no video files.

python benchmarks/paper_presets.py [--presets NAME...] [--brief] [--pretrained] [--language-model FOLDER] [--fsdp]

One process trains on one repeated batch, and is killed in the last stage. Another resumes, saves, loads and answers.
A step's time leaves out reading its videos, and is the median after the first steps. On a CPU it is CPU time. FLOPs are
those of torch's counter, which counts a multiply-add as two.
"""

import argparse
import gc
import json
import multiprocessing
import os
import resource
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import asdict, dataclass, replace
from itertools import cycle, groupby, islice
from pathlib import Path
from typing import Any

import torch
import transformers as hf
from huggingface_hub import hf_hub_download
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

import video_llms
from video_llms.data.tracks import parse_tracks
from video_llms.hardware import best_device, best_dtype
from video_llms.models.lora import merge_adapter
from video_llms.training import trainer_class_for

FRAME_RATE = 5  # TubeDETR's, so that it reads every frame
PEAK_TFLOPS = 989  # dense bf16, by the data sheets of the H100 SXM and the H200
ON_CPU = best_device().type == "cpu"

COLOURS = {
    "What colour is the ball?": "red",
    "What colour is the cup?": "blue",
    "What colour is the box?": "white",
    "What colour is the hat?": "black",
}
SPEECH = "now we put the red ball into the blue cup and then we close the white box with the black hat"
TEXTS = [*COLOURS, *COLOURS.values(), SPEECH] * 2


@dataclass(frozen=True)
class Options:
    """Those of the command line."""

    brief: bool
    pretrained: bool
    language_model: str | None
    fsdp: bool

    @property
    def steps(self) -> int:
        return 4 if self.brief else 8

    @property
    def untimed_steps(self) -> int:
        """A process's first steps in a stage load kernels, make the optimiser's state and count FLOPs."""
        return 1 if self.brief else 3


class Parts:
    """Builds each preset from its parts' true configs, with random weights, or from the pretrained parts."""

    def __init__(self, options: Options) -> None:
        self.options = options

    def resnet_vllm(self, language_dtype: torch.dtype = torch.bfloat16) -> tuple[Any, Any]:
        language_model: Any = self.options.language_model
        if language_model is None:
            llama = hf.LlamaConfig(vocab_size=32_064, max_position_embeddings=4096)
            with best_device():  # a CPU takes minutes to draw seven billion weights
                language_model = hf.AutoModelForCausalLM.from_config(llama, dtype=language_dtype)
        return video_llms.build_resnet_vllm(
            "paper",
            language_model=language_model,
            language_dtype=language_dtype,
            num_frames=8 if self.options.brief else None,
            texts=TEXTS,
        )

    def whole_resnet_vllm(self) -> tuple[Any, Any]:
        """In fp32 and in main memory, from where FSDP takes its shards."""
        model, processor = self.resnet_vllm(torch.float32)
        return model.cpu(), processor

    def itercotok(self) -> tuple[Any, Any]:
        efficientnet = hf.TimmWrapperConfig(architecture="efficientnet_b0")
        t5 = hf.T5Config(d_model=768, d_ff=3072, num_heads=12, num_layers=12)
        model, processor = video_llms.build_itercotok(
            "paper",
            vision_model=self._part("timm/efficientnet_b0.ra_in1k", efficientnet),
            language_model=self._part("google-t5/t5-base", t5),
            texts=TEXTS,
        )
        restore_vocabulary(model.language_model, 32_128)
        return model, processor

    def mvgpt(self) -> tuple[Any, Any]:
        model, processor = video_llms.build_mvgpt(
            "paper",
            vision_model=self._part("google/vit-base-patch16-224", hf.ViTConfig()),
            text_model=self._part("google-bert/bert-base-uncased", hf.BertConfig()),
            language_model=self._part("openai-community/gpt2", hf.GPT2Config()),
            texts=TEXTS,
        )
        restore_vocabulary(model.text_encoder, 30_524)
        restore_vocabulary(model.language_model, 50_259)
        return model, processor

    def grounded_qa(self) -> tuple[Any, Any]:
        texts = [*TEXTS, "Track the"]
        answerer = video_llms.build_valor(
            "paper",
            vision_model=self._part("openai/clip-vit-base-patch16", hf.CLIPVisionConfig(patch_size=16)),
            audio_model=self._part("MIT/ast-finetuned-audioset-10-10-0.4593", hf.ASTConfig()),
            language_model=self._part("google-bert/bert-base-uncased", hf.BertConfig()),
            texts=texts,
        )
        restore_vocabulary(answerer[0].language_model, 30_522)
        # Frames in memory are silent, and VALOR would skip the sound's half of the work, as it cannot under FSDP.
        answerer[0].in_lockstep = True

        roberta = hf.RobertaConfig(max_position_embeddings=514, type_vocab_size=1)
        grounder = video_llms.build_tubedetr(
            "paper",
            vision_model=self._part("microsoft/resnet-101", hf.ResNetConfig(depths=[3, 4, 23, 3])),
            text_model=self._part("FacebookAI/roberta-base", roberta),
            freeze_batch_norm=True,
            augment=False,  # or each step would see another crop of the batch
            texts=texts,
        )
        restore_vocabulary(grounder[0].text_encoder, 50_265)
        return video_llms.build_grounded_qa("paper", answerer=answerer, grounder=grounder)

    def _part(self, name: str, config: hf.PreTrainedConfig) -> str | hf.PreTrainedConfig:
        if not self.options.pretrained:
            return config
        try:
            hf_hub_download(name, "config.json")
        except OSError:
            print(f"{name} does not download, so it has random weights.", file=sys.stderr)
            return config
        return name


def restore_vocabulary(model: hf.PreTrainedModel, size: int) -> None:
    """A model with random weights is given the few tokens of a new tokenizer."""
    if model.get_input_embeddings().weight.shape[0] != size:
        model.resize_token_embeddings(size, mean_resizing=False)


@dataclass(frozen=True)
class Preset:
    """
    Attributes:
        frames: A video's number of frames, their height and their width.
        questions: On each video, about as many as in the paper's training data.
        answer_words: In each answer.
        videos: In the table. A stage's own batch size may be smaller.
        schedules: Run one after the other.
        is_huge: It takes 140 GB and FSDP, and is run only if it is named. Nothing is saved, as a checkpoint is 81 GB.
    """

    build: Callable[[Parts], tuple[Any, Any]]
    frames: tuple[int, int, int]
    questions: int
    answer_words: int = 1
    schedules: tuple[str, ...] = ("paper",)
    lora: bool = False
    is_huge: bool = False
    videos: int = 8

    def brief(self) -> Preset:
        """One short video with one short answer."""
        count, height, width = self.frames
        answer_words = min(self.answer_words, 4)
        return replace(self, frames=(min(count, 32), height, width), videos=1, questions=1, answer_words=answer_words)

    def one_batch(self) -> list[dict[str, Any]]:
        """The videos are copies, so that a stage with a smaller batch also sees the same one at every step."""
        num_frames, height, width = self.frames
        generator = torch.Generator().manual_seed(0)
        frames = torch.randint(256, (num_frames, 3, height, width), dtype=torch.uint8, generator=generator)
        times = [index / FRAME_RATE for index in range(num_frames)]
        tracks = parse_tracks({"frame_ids": [0, num_frames - 1], "boxes": [[20, 20, 40, 40], [30, 30, 60, 50]]})

        rows = []
        for _ in range(self.videos):
            video = video_llms.Clip(frames, times, num_frames / FRAME_RATE)
            for question, colour in islice(cycle(COLOURS.items()), self.questions):
                answer = " ".join([colour, *islice(cycle(SPEECH.split()), self.answer_words - 1)])
                rows.append(
                    {"video": video, "question": question, "answer": answer, "transcript": SPEECH, "tracks": tracks}
                )
        return rows


PRESETS = {
    "resnet-vllm-lora": Preset(Parts.resnet_vllm, (100, 256, 256), questions=8, answer_words=80, lora=True),
    "resnet-vllm": Preset(Parts.whole_resnet_vllm, (100, 256, 256), questions=8, answer_words=80, is_huge=True),
    "itercotok": Preset(Parts.itercotok, (32, 224, 224), questions=24),
    "mvgpt": Preset(Parts.mvgpt, (32, 224, 224), questions=1, answer_words=10, schedules=("pretrain-paper", "paper")),
    "grounded-qa": Preset(Parts.grounded_qa, (200, 224, 373), questions=4),
}


class WidenedProducts(TorchDispatchMode):
    """Multiplies bf16 matrices in fp32. On a CPU without bf16, torch's own backward pass takes forty times as long."""

    ROWS = 64  # of the larger matrix at a time, so that their fp32 copy stays in the processor's cache

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is not torch.ops.aten.mm.default or args[0].dtype is not torch.bfloat16:
            return function(*args, **kwargs or {})
        inputs = args[0].float()
        weight = args[1]
        if not weight.is_contiguous():  # the forward pass reads it transposed
            return torch.cat([inputs @ block.float() for block in weight.split(self.ROWS, 1)], 1).bfloat16()
        output = inputs.new_zeros(len(inputs), weight.shape[1])
        for columns, block in zip(inputs.split(self.ROWS, 1), weight.split(self.ROWS), strict=True):
            output.addmm_(columns, block.float())
        return output.bfloat16()


@dataclass(frozen=True)
class Step:
    """What was measured of one step. The first of a stage has `flops`, and only later ones have `seconds`."""

    stage: str
    trained_parameters: int
    videos: int
    peak_bytes: int
    flops: int | None
    seconds: float | None


class Meter(hf.TrainerCallback):
    """Writes each step to a file that outlasts the kill, and saves a checkpoint only where the resume needs one."""

    def __init__(self, path: Path, options: Options, stage_to_kill: str | None) -> None:
        self.path = path
        self.options = options
        self.stage_to_kill = stage_to_kill

    def on_train_begin(self, args: hf.TrainingArguments, *_: Any, model: torch.nn.Module, **__: Any) -> None:
        self.stage = Path(args.output_dir).name
        self.trained_parameters = sum(weight.numel() for weight in model.parameters() if weight.requires_grad)
        self.steps_taken = 0

    def on_step_begin(self, args: hf.TrainingArguments, state: hf.TrainerState, *_: Any, **__: Any) -> None:
        if self.stage == self.stage_to_kill and state.global_step == self.options.steps - 1:
            os.kill(os.getpid(), signal.SIGKILL)
        if state.global_step == 0:
            self.counter = FlopCounterMode(display=False).__enter__()
        reset_peak_memory()
        self.start = now()

    def on_step_end(self, args: Any, state: hf.TrainerState, control: hf.TrainerControl, **_: Any) -> None:
        self.steps_taken += 1
        seconds = now() - self.start if self.steps_taken > self.options.untimed_steps else None
        flops = None
        if state.global_step == 1:
            self.counter.__exit__(None, None, None)
            flops = self.counter.get_total_flops()
        videos = 1 if self.options.brief else args.train_batch_size
        step = Step(self.stage, self.trained_parameters, videos, peak_memory(), flops, seconds)
        with self.path.open("a") as file:
            print(json.dumps(asdict(step)), file=file)

        last_step = self.options.steps - 1 if self.stage == self.stage_to_kill else self.options.steps
        control.should_save = self.stage_to_kill is not None and state.global_step == last_step


def now() -> float:
    if ON_CPU:
        return time.process_time()
    torch.accelerator.synchronize()
    return time.perf_counter()


def reset_peak_memory() -> None:
    if ON_CPU:
        with suppress(OSError):  # only Linux can
            Path("/proc/self/clear_refs").write_text("5")
    else:
        torch.accelerator.reset_peak_memory_stats()


def peak_memory() -> int:
    if ON_CPU:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return torch.accelerator.max_memory_allocated()


class Trial:
    """One preset, from its first step to an answer. Its two halves run in separate processes."""

    def __init__(self, name: str, folder: Path, options: Options) -> None:
        self.name = name
        self.folder = folder
        self.options = options
        self.preset = PRESETS[name].brief() if options.brief else PRESETS[name]
        self.steps_file = folder / "steps.jsonl"
        self.saved = str(folder / "model")

    def train_until_killed(self) -> None:
        self._train(kill=True)

    def finish(self) -> None:
        trainer = self._train(kill=False)
        losses_fell = self._report(trainer.state.log_history)
        if not self.preset.is_huge:
            trainer.save_model(self.saved)
            trainer.accelerator.end_training()
            del trainer
            print(f"{self.name} answered {self._answer()!r}.", file=sys.stderr, flush=True)
        if not losses_fell:
            sys.exit(f"A loss of {self.name} did not fall.")

    def _build(self) -> tuple[Any, Any]:
        gc.collect()
        hf.logging.set_verbosity_error()
        hf.logging.disable_progress_bar()
        hf.set_seed(0)
        model, processor = self.preset.build(Parts(self.options))
        self.parameters = model.num_parameters()
        return model, processor

    def _train(self, kill: bool) -> Any:
        has_bf16 = best_dtype(best_device()) is torch.bfloat16
        args = hf.TrainingArguments(
            self.folder,
            max_steps=self.options.steps,
            bf16=has_bf16 or self.preset.lora,
            use_cpu=ON_CPU,
            fsdp=self.options.fsdp,
            logging_steps=1,
            disable_tqdm=True,
            log_level="error",
        )
        model, processor = self._build()
        trainer_class = trainer_class_for(model)
        stages = [stage for schedule in self.preset.schedules for stage in trainer_class.schedule(schedule, model)]
        if self.preset.lora:
            model = video_llms.add_lora(model)

        meter = Meter(self.steps_file, self.options, stages[-1].name if kill else None)
        data = {"train_dataset": self.preset.one_batch(), "processing_class": processor}
        trainer = trainer_class(model, args, stages=stages, callbacks=[meter], **data)
        trainer.remove_callback(hf.PrinterCallback)
        with WidenedProducts() if args.bf16 and not has_bf16 else nullcontext():
            trainer.train(resume_from_checkpoint=True, check_inputs=False)
        return trainer

    def _answer(self) -> str:
        task = "grounded-video-question-answering" if self.name == "grounded-qa" else "video-question-answering"
        if self.preset.lora:
            # The adapter's base is built again, in place of 13 GB on disk.
            base, processor = self._build()
            model = merge_adapter(base, self.saved, torch.bfloat16)
            # Without a dtype, a CPU that lacks bf16 would make it 27 GB of fp32.
            answering = hf.pipeline(task, model=model, processor=processor, dtype=torch.bfloat16)
        else:
            answering = hf.pipeline(task, model=self.saved)
        row = self.preset.one_batch()[0]
        (result,) = answering(row["video"], row["question"], max_new_tokens=4)
        return result["answer"]

    def _report(self, history: list[dict[str, Any]]) -> bool:
        """Print a row for each stage, and say whether every loss fell."""
        all_steps = [Step(**json.loads(line)) for line in self.steps_file.read_text().splitlines()]
        losses_fell = True
        for stage, group in groupby(all_steps, key=lambda step: step.stage):
            first, *later = group
            # The first losses come from the checkpoint, so they are all there only if the run resumed.
            losses = [entry["loss"] for entry in history if entry["stage"] == stage and "loss" in entry]
            if not len(losses) == 1 + len(later) == self.options.steps:
                raise RuntimeError(f"{stage} took {1 + len(later)} steps, and logged {len(losses)}.")
            # Dropout and masked words make single steps noisy.
            half = len(losses) // 2
            losses_fell &= sum(losses[half:]) < sum(losses[:half])

            seconds = statistics.median(step.seconds for step in later if step.seconds)
            tflop = (first.flops or 0) / 1e12
            cells = [
                self.name,
                stage,
                f"{self.parameters / 1e6:,.0f}M",
                f"{first.trained_parameters / 1e6:,.0f}M",
                str(first.videos),
                f"{max(step.peak_bytes for step in later) / 2**30:.1f} GiB",
                f"{seconds:.3g} s",
                f"{tflop:.2f}",
                "" if ON_CPU else f"{tflop / seconds / PEAK_TFLOPS:.1%}",
                ", ".join(f"{loss:.3g}" for loss in losses),
            ]
            print("|", " | ".join(cells), "|", flush=True)
        return losses_fell


def exit_code(work: Callable[[], None]) -> int | None:
    """Run `work` in a process of its own."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["__main__"])  # so that the libraries are imported once
    process = context.Process(target=work)
    process.start()
    process.join()
    return process.exitcode


def passes(name: str, options: Options) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(name, Path(folder), options)
        if not trial.preset.is_huge and exit_code(trial.train_until_killed) != -signal.SIGKILL:
            return False
        code = exit_code(trial.finish)
    if code == -signal.SIGKILL:
        print(f"The system killed {name}, as it does when memory runs out.", file=sys.stderr)
    return code == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    default = [name for name, preset in PRESETS.items() if not preset.is_huge]
    parser.add_argument("--presets", nargs="+", choices=PRESETS, default=default)
    parser.add_argument("--brief", action="store_true", help="four steps on one short video, which a CPU can take")
    parser.add_argument("--pretrained", action="store_true", help="use the pretrained parts that download, but LLaVA")
    parser.add_argument("--language-model", help="ResNetVLLM's, by id or folder, in place of random weights")
    parser.add_argument("--fsdp", action="store_true", help="take FSDP's route; start it with torchrun, on one GPU")
    args = parser.parse_args()
    if ON_CPU and not args.brief:
        parser.exit(1, "There is no accelerator here. To run on a CPU, pass --brief.\n")
    options = Options(args.brief, args.pretrained, args.language_model, args.fsdp)

    print("| Preset | Stage | Parameters | Trained | Videos | Peak memory | Step | TFLOP | Of peak FLOP/s | Losses |")
    print("|---" * 10 + "|", flush=True)
    if failed := [name for name in args.presets if not passes(name, options)]:
        parser.exit(1, f"Failed: {', '.join(failed)}.\n")


if __name__ == "__main__":
    main()
