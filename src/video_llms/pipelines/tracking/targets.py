"""What to look for, from an English question and its answer."""

import re

COMMAND = re.compile(r"(?:please |can you |could you )?(?:track|follow|find|locate|where (?:is|are)) (.+)")
WHICH = re.compile(r"which (?:of the )?(\w+)")
ARTICLE = re.compile(r"^(?:(?:it|this|that) is |it's |they are )?(?:(?:the|an?) )?")
QUANTITY = re.compile(r"^(?:all|both|every|each|several|two|three|four|five|\d+) (?:of )?(?:the )?")
# Where a noun phrase's head ends, and its description begins.
CLAUSE = re.compile(r" (?:that|which|who|whose|whom|where|when)\b")
DESCRIPTION = re.compile(rf"{CLAUSE.pattern}| (?:in|on|at|of|with|by|from|near|next|under|behind|and|or)\b")
LIST = re.compile(r", (?:and )?| and (?=(?:the|an?) )")
VAGUE = {"object", "thing", "item", "one", "answer"}
PLURALS = {"people", "men", "women", "children", "geese", "mice", "feet", "teeth", "cattle", "everyone", "everybody"}


def tidy(text: str) -> str:
    return " ".join(text.lower().split()).strip(" .!?\"'")


def commanded_phrase(question: str) -> str | None:
    """The "the dog" of "Track the dog."."""
    match = COMMAND.fullmatch(tidy(question))
    return match[1] if match else None


def names_its_target(question: str) -> bool:
    """Whether no answer is needed. "Track the cup that hides the ball" and "Track the launched object" need one."""
    phrase = commanded_phrase(question)
    return bool(phrase and not CLAUSE.search(phrase) and _kind(phrase))


def choose_target(question: str, answer: str | None) -> str:
    """The answer, held to the kind of thing that the question asks for, so that a wrong one does little harm."""
    phrase, answer = commanded_phrase(question), ARTICLE.sub("", tidy(answer or ""))
    which = WHICH.match(tidy(question))
    if kind := _kind(phrase or (which[1] if which else "")):
        if re.search(rf"\b{re.escape(kind.removesuffix('s'))}", answer):
            return answer
        if phrase is None:  # "Which cup?" "Red."
            return f"{answer} {kind}".strip()
        return phrase.removeprefix("the ")
    return answer or ARTICLE.sub("", phrase or "")


def split_targets(target: str) -> list[str]:
    """The two things in "the cat and the dog". A "rider and bike" is one."""
    return list(dict.fromkeys(filter(None, (ARTICLE.sub("", part.strip()) for part in LIST.split(target)))))


def is_plural(target: str) -> bool:
    head = _head(target)
    return bool(QUANTITY.match(target) or head in PLURALS or re.search(r"[^sui']s$", head))


def detector_query(target: str) -> str:
    """With an article, OWL-ViT is several times surer of things that are there."""
    return f"the {QUANTITY.sub('', target)}"


def _head(phrase: str) -> str:
    return DESCRIPTION.split(phrase)[0].rpartition(" ")[2]


def _kind(phrase: str) -> str | None:
    return None if _head(phrase).removesuffix("s") in VAGUE else _head(phrase)
