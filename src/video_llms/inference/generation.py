"""Write answers with transformers' own `generate`: greedy, by sampling or by beam search, for every local back end."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from transformers import GenerationConfig, LogitsProcessorList, PreTrainedModel, StoppingCriteriaList

from ..schemas import SchemaLogitsProcessor, collapse_loops, find_mismatch
from .answer_tracker import AnswerTracker
from .listener import Listener
from .prompts import PromptBuilder
from .requests import Answer, Failure, GenerationOptions, Outcome, Request, Result

# Arguments of `generate` that are no fields of a `GenerationConfig`.
CALLBACK_ARGUMENTS = {"logits_processor", "stopping_criteria", "prefix_allowed_tokens_fn"}
# These would change what `generate` returns or how it steps, so that the answers could not be read back or scored.
UNSUPPORTED_ARGUMENTS = {
    "assistant_early_exit",
    "eos_token_id",
    "max_length",
    "max_time",
    "num_return_sequences",
    "prompt_lookup_num_tokens",
    "return_dict_in_generate",
    "token_healing",
}
# With these, a row can stop without an end token, and would be padded if others went on.
OWN_STOP_ARGUMENTS = {"stop_strings", "stopping_criteria"}
SENTENCE_END = re.compile(r"[.!?\N{IDEOGRAPHIC FULL STOP}](?!\w)|\n")


def check_generate_kwargs(generate_kwargs: Mapping[str, Any]) -> None:
    supported = (vars(GenerationConfig()).keys() | CALLBACK_ARGUMENTS) - UNSUPPORTED_ARGUMENTS
    if refused := generate_kwargs.keys() - supported:
        raise ValueError(f"generate_kwargs cannot set {min(refused)!r}: it is unknown, or the pipeline needs its own.")


def beam_count(options: GenerationOptions, model: PreTrainedModel) -> int:
    if not model.can_generate() or (options.samples and options.num_beams is None):
        return options.top_k
    return max(options.top_k, options.num_beams or model.generation_config.num_beams or 1)


def write_answers(
    model: PreTrainedModel,
    inputs: Mapping[str, Any],
    prompts: PromptBuilder,
    request: Request,
    listeners: Sequence[Listener | None],
) -> list[Outcome]:
    """The answers to each row of `inputs`.

    Args:
        inputs: For `model.generate`. Rows are padded on the left.
        request: Gives the options and the schema, which all the rows share.
        listeners: One for each row.
    """
    options = request.generation
    # A decoder of its own starts from one token.
    prompt_length = 1 if model.config.is_encoder_decoder else inputs["input_ids"].shape[1]

    # JSON cannot be cut short, so a schema ends loops in its own way.
    stops_loops = request.schema is None and not options.generate_kwargs.get("min_new_tokens")
    has_beams = beam_count(options, model) > 1
    is_draft = has_beams or request.schema is not None
    tracker = AnswerTracker(prompts, listeners, prompt_length, stops_loops, is_draft)

    def give_result_early(index: int, token_ids: list[int]) -> None:
        if listener := listeners[index]:
            listener.usage.completion_tokens = len(token_ids)
            outcome = _best_answers([_read_answer(token_ids, index, tracker, prompts, request)], request)
            if isinstance(outcome, Result):
                listener.on_result(outcome)

    if any(listeners) and not has_beams:
        tracker.on_end = give_result_early

    settings = _settings(model, options)
    processors = LogitsProcessorList(settings.pop("logits_processor", None) or ())
    if request.schema is not None:
        processors.append(
            SchemaLogitsProcessor(request.schema, prompts.tokenizer, prompts.end_token_ids, prompt_length)
        )
    processors.append(tracker.probabilities)
    criteria = StoppingCriteriaList([*(settings.pop("stopping_criteria", None) or ()), tracker])
    if "stop_strings" in settings:
        settings["tokenizer"] = prompts.tokenizer
    settings.update(eos_token_id=prompts.end_token_ids, pad_token_id=prompts.end_token_ids[0])
    sequences = model.generate(**inputs, **settings, logits_processor=processors, stopping_criteria=criteria)

    outcomes = []
    for index, beams in enumerate(sequences[:, prompt_length:].chunk(len(listeners))):
        answers = [_read_answer(token_ids, index, tracker, prompts, request) for token_ids in beams.tolist()]
        outcomes.append(_best_answers(answers, request))
        if listener := listeners[index]:
            lengths = [tracker.find_end(index, token_ids)[0] for token_ids in beams[: options.top_k].tolist()]
            listener.usage.completion_tokens = sum(lengths)
    return outcomes


def _settings(model: PreTrainedModel, options: GenerationOptions) -> dict[str, Any]:
    beams = beam_count(options, model)
    settings: dict[str, Any] = {
        "max_new_tokens": options.max_new_tokens,
        "max_length": None,
        "do_sample": options.samples,
        "num_beams": beams,
        "num_return_sequences": beams,
        "return_dict_in_generate": False,
        "use_cache": True,
    }
    if options.samples:
        if model.generation_config.top_k == 1:
            # Some releases make sampling greedy this way, and a temperature would then do nothing.
            settings.update(top_k=0, top_p=1.0, temperature=1.0)
        if options.temperature is not None:
            settings["temperature"] = float(options.temperature)
        if options.top_p is not None:
            settings["top_p"] = float(options.top_p)
    return settings | dict(options.generate_kwargs)


def _read_answer(
    token_ids: list[int], index: int, tracker: AnswerTracker, prompts: PromptBuilder, request: Request
) -> Answer:
    """One sequence from `generate`, which may end in a loop or in padding."""
    length, loop = tracker.find_end(index, token_ids)
    token_ids = token_ids[:length]
    if loop:
        once = token_ids[: loop.start + loop.period]
        twice = token_ids[: loop.start + 2 * loop.period]
        text = _without_repeats(prompts.decode_answer(once), prompts.decode_answer(twice))
        return Answer(text, tracker.score(index, once), num_tokens=len(once))

    has_ended = token_ids[-1] in prompts.end_token_ids
    text = prompts.decode_answer(token_ids[:-1] if has_ended else token_ids)
    if has_ended and request.schema is not None:
        collapsed = prompts.decode_answer(collapse_loops(token_ids[:-1], prompts.decode_answer))
        # The schema may need the repeats, as it does with `minItems`.
        if collapsed != text and not find_mismatch(collapsed, request.schema):
            text = collapsed
    was_cut = not has_ended and len(token_ids) == request.generation.max_new_tokens
    return Answer(text, tracker.score(index, token_ids), "length" if was_cut else "stop", len(token_ids))


def _without_repeats(once: str, twice: str) -> str:
    """The text up to the end of a loop's first copy. A copy can start in mid-sentence, so the sentence is finished."""
    if sentence_end := SENTENCE_END.search(twice, max(len(once) - 1, 0)):
        return twice[: sentence_end.end()].strip()
    return once.rstrip(",; ")


def _best_answers(answers: Sequence[Answer], request: Request) -> Outcome:
    """Different tokens can spell the same text. A beam that was never possible has a score of 0."""
    best: dict[str, Answer] = {}
    for answer in sorted(answers, key=lambda answer: answer.score or 0, reverse=True):
        if answer.score:
            best.setdefault(answer.text, answer)
    kept = tuple(best.values())[: request.generation.top_k]
    if not kept:
        return Failure(ValueError("The model can write no answer under these options."))
    for answer in kept:
        # A vocabulary may lack what the schema needs, such as braces.
        is_finished_json = request.schema is not None and answer.finish_reason == "stop"
        if is_finished_json and (mismatch := find_mismatch(answer.text, request.schema or {})):
            return Failure(ValueError(f"The model could not follow the schema: {mismatch}."))
    return Result(kept)
