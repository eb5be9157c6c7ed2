"""coco-caption's tokenisation without Java: Penn Treebank tokens in lower case, without most punctuation.

The rules were derived from the behaviour of the tokenizer that pycocoevalcap runs, and are tested against it. At each
position the longest match wins, and the earliest rule among equals.
"""

import html
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import zip_longest

DROPPED = frozenset(("''", "'", "``", "`", ".", "?", "!", ",", ":", "-", "--", "...", ";", ""))

ALPHA = r"(?:[^\W\d_¹²³¼-¾\u2070-\u209f\u2150-\u215f\U00010000-\U0010ffff]|[\u0300-\u036f])"
ALNUM = rf"(?:{ALPHA}|\d)"
QUOTE = "['\u2019]"
CLITIC = rf"{QUOTE}(?:[msd]|re|ve|ll)"
WORD = rf"{ALPHA}{ALNUM}*(?:[.!?]{ALPHA}{ALNUM}*)*"
PIECE = rf"(?:[dol]{QUOTE}{ALNUM})?{ALNUM}+"
INITIALS = r"[a-z](?:\.[a-z])+"
ABBREVIATIONS = (
    r"jan|feb|mar|apr|jun|jul|aug|sep|sept|oct|nov|dec|mon|tue|tues|wed|thu|thurs|fri|calif|conn|fla|mich|va|"
    r"ariz|tenn|mo|md|ky|okla|wis|colo|ga|ala|ind|kan|kans|minn|neb|nev|vt|wyo|inc|co|cos|corp|ltd|plc|"
    r"bancorp|dept|bhd|assn|univ|intl|sys|tel|est|ext|sq|jr|sr|bros|ph\.d|ed\.d|blvd|rd|esq|etc|al|seq|bldg|mr|"
    r"mrs|ms|dr|drs|prof|profs|sen|sens|rep|reps|atty|lt|col|gen|messrs|gov|govs|adm|rev|maj|sgt|cpl|pvt|capt|"
    r"st|ste|ave|pres|lieut|hon|brig|cmdr|comdr|pfc|spc|supt|det|mme|mlle|vs|alex|wm|jos|cie|cf|treas|mt|ft|"
    r"natl|mfg|adj|adv|asst|assoc"
)
ABBREVIATED_IF_CAPITAL = "Ark|Del|Ill|La|Mass|Miss|Ore|Pa|Tex|Wash"
BEFORE_A_NUMBER = "ca|figs?|prop|nos?|art|pp|op"
SENTENCE_STARTS = (
    "A|About|According|Additionally|After|An|As|At|But|Earlier|He|Her|Here|However|If|In|It|Last|Many|More|Now|Once|One|"
    "Other|Our|She|Since|So|Some|Such|That|The|Their|Then|There|These|They|This|We|What|When|While|Yet|You"
)
SYMBOLS = {
    **{"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"},
    **{"£": "#", "€": "$", "¤": "$", "¢": "cents", "¼": "1/4", "½": "1/2", "¾": "3/4", "⅓": "1/3", "⅔": "2/3"},
    **dict.fromkeys(
        '"\u2013\u2014\u2015\u2026\u2018\u2019\u201c\u201d\u2039\u203a«»\u2010\u2011\u00ad\u200b\ufeff\ufe0f', ""
    ),
}


def _straighten_quotes(token: str) -> str:
    return token.replace("\u2019", "'")


def _with_no_break_spaces(token: str) -> str:
    return token.replace(" ", "\u00a0")


def _name_brackets(token: str) -> str:
    return _with_no_break_spaces(token).replace("(", "-lrb-").replace(")", "-rrb-")


def _drop(token: str) -> str:
    return ""


# Each rule is a pattern, and a function that rewrites its token. `str` leaves the token unchanged. If a pattern has a
# group named `token`, only that is consumed, and the rest of the match is context that must follow it.
RULE_SOURCES: list[tuple[str, Callable[[str], str]]] = [
    # Contractions that are split in two.
    (r"(?P<token>can)not", str),
    (r"(?P<token>gon|wan)na", str),
    (r"(?P<token>got)ta", str),
    (r"(?P<token>lem|gim)me", str),
    (rf"(?P<token>{QUOTE}t)(?:is|was)", _straighten_quotes),
    # HTML tags.
    (r"</?[a-z!?][\w:.-]*(?: +[a-z][\w:.-]*(?: *= *(?:\"[^\"]*\"|'[^']*'))?)* */?>", _with_no_break_spaces),
    # Words, without a following clitic such as 's or n't.
    (rf"(?P<token>{WORD}){CLITIC}", str),
    (rf"(?P<token>[a-z]*[a-mo-z])n{QUOTE}t", str),
    (WORD, str),
    # Words that keep their apostrophes.
    (rf"{QUOTE}(?:n{QUOTE}?|em|[2-9]0s|till?|cause)|[ldj]{QUOTE}|(?:dunkin|somethin|ol){QUOTE}", str),
    (rf"(?:(?-i:[A-HJ-XZn])){QUOTE}{ALPHA}{{2,}}", str),
    (rf"{ALPHA}+[aeiouy]{QUOTE}(?-i:[aeiouA-Z]){ALPHA}*", str),
    (r"c'mon|e'er|s'mores|ev'ry|anti-|pro-|li'l|nat'l|nor'easter|o'o", str),
    (rf"(?P<token>y{QUOTE}){ALPHA}", str),
    # URLs, email addresses, handles and hashtags.
    (r"https?://[^\s\"<>|()]+[^\s\"<>|.!?(){},-]", str),
    (
        r"(?:www\.(?:[\w-]+\.)+[a-z]{2,4}|(?:[a-z]+\.)+(?:com|net|org|edu))(?:/[^\s\"<>|()]+[^\s\"<>|.!?(){},-])?",
        str,
    ),
    (r"[a-z0-9][^\s\"<>|(){}]*@(?:[^\s\"<>|(){}.]+\.)*[^\s\"<>|(){}.]+", str),
    (rf"@[a-z_]\w*|#{ALPHA}+", str),
    # The clitics themselves.
    (rf"(?P<token>{CLITIC}|n{QUOTE}t)(?:[^a-z]|$)", _straighten_quotes),
    # Dates, numbers, fractions, words joined by slashes, and names with symbols.
    (r"\d{1,2}[-/]\d{1,2}[-/]\d{2,4}", str),
    (r"[-+]?(?:\d*(?:[.:,]\d+)+|\d+)", str),
    (r"(?:\d{1,4}[- ])?\d{1,4}/\d{1,4}", _with_no_break_spaces),
    (r"[a-z0-9]+(?:-[a-z]+){0,2}(?:/[a-z0-9]+(?:-[a-z]+){0,2}){1,2}", str),
    (r"(?-i:[A-Z]*)\$|c\+\+|[cf]#", str),
    # Full stops, which end a sentence or stay with an abbreviation.
    (rf"(?P<token>[a-z])\. +(?:(?=(?-i:[A-Z]))(?:{SENTENCE_STARTS})|</?[a-z][^<>]*>)(?: |$)", str),
    (rf"(?:{ABBREVIATIONS}|(?=(?-i:[A-Z]))(?:{ABBREVIATED_IF_CAPITAL}))\.", str),
    (rf"(?:{INITIALS}|[a-z])\.", str),
    (rf"(?P<token>(?:{BEFORE_A_NUMBER})\.) ?\d", str),
    (rf"(?P<token>(?:{WORD}|{PIECE}(?:[-_]{PIECE})*)\.)[,;:]", str),
    # Telephone numbers, short years such as '99, and emoticons.
    (r"(?:\(\d{2,3}\) ?|(?:\+\+?)?(?:\d{2,4}[- ])?\d{2,4}[- ])\d{3,4}[- ]?\d{3,5}", _name_brackets),
    (rf"(?P<token>{QUOTE}\d\d)(?: |$)", str),
    (r"(?P<token>[<>]?[:;=][-o*']?(?-i:[()DPdpO\\{@|\[\]]))(?:[^a-z0-9]|$)", _name_brackets),
    # Runs of punctuation.
    (r"-{5,}|@+|#+|_+|\*+|<<|>>|[?!]+", str),
    (r"-{2,4}|\.{3,5}|''|``", _drop),
    # Hyphenated words, and names such as AT&T.
    (rf"[a-z0-9][a-z0-9.,]*(?:-(?:{INITIALS}\.|[a-z0-9]+))+", str),
    (rf"{PIECE}(?:[-_\u2010\u2011]{PIECE})*", str),
    (r"(?-i:[A-Z]+(?:[+&][A-Z]+)+)", str),
    # Emoji and control characters are dropped. Any other character is a token by itself.
    (r"[\U00010000-\U0010ffff\x00-\x1f]", _drop),
    (r"\S", lambda symbol: SYMBOLS.get(symbol, symbol)),
]
RULES = [(re.compile(pattern, re.IGNORECASE), convert) for pattern, convert in RULE_SOURCES]
SPLIT_WORDS = {"cannot", "gonna", "wanna", "gotta", "lemme", "gimme"}
# A space ends every token and its context, except in tags, between numbers, and after some full stops.
CHUNK = re.compile(r"(?:<[^<>]{1,200}>|(?<=[\d).]) (?=\d)|(?<=\b[A-Za-z]\.) +(?=[A-Z<])|\S)+")
NEEDS_CONTEXT = re.compile(r"<|[\d).] \d|\. ")
MAY_END_IN_ABBREVIATION = re.compile(rf"\b(?:[a-z]|{BEFORE_A_NUMBER})\. *$", re.IGNORECASE)
ENTITY = re.compile(r"&(?:amp|lt|gt|quot|apos|nbsp);", re.IGNORECASE)
MAX_TOKEN = 256  # bounds each match, so that a long run without spaces takes linear time


def tokenize(sentences: Sequence[str]) -> list[list[str]]:
    """The tokens of each sentence.

    coco-caption reads all sentences as one text, so whether "plan B." keeps its full stop depends on the next sentence.
    """
    results = []
    for sentence, following in zip_longest(sentences, sentences[1:], fillvalue=""):
        next_word = following.partition(" ")[0]
        tail_start = max(len(sentence) - 8, 0)
        if next_word and MAY_END_IN_ABBREVIATION.search(sentence, tail_start):
            # Tokenise with the next word as context, and then take its tokens off again.
            tokens = _tokenize_text(f"{sentence} {next_word}")
            results.append(tokens[: len(tokens) - len(_tokenize_text(next_word))])
        else:
            results.append(_tokenize_text(sentence))
    return results


def _tokenize_text(sentence: str) -> list[str]:
    chunks = CHUNK.findall(sentence) if NEEDS_CONTEXT.search(sentence) else sentence.split()
    return [token for chunk in chunks for token in _tokenize_chunk(chunk)]


@lru_cache(maxsize=2**17)
def _tokenize_chunk(chunk: str) -> tuple[str, ...]:
    if chunk.isascii() and chunk.isalpha() and chunk.lower() not in SPLIT_WORDS:
        return (chunk.lower(),)
    chunk = ENTITY.sub(lambda entity: html.unescape(entity[0].lower()), chunk)
    tokens = []
    position = 0
    while position < len(chunk):
        if chunk[position].isspace():
            position += 1
            continue
        match, convert = _longest_match(chunk, position)
        token = match.groupdict().get("token") or match[0]
        tokens.append(convert(token).lower())
        position += len(token)
    return tuple(token for token in tokens if token not in DROPPED)


def _longest_match(chunk: str, position: int) -> tuple[re.Match, Callable[[str], str]]:
    """The winning rule's match and function. There always is one, as the last rule matches any character."""
    matches = []
    for pattern, convert in RULES:
        if match := pattern.match(chunk, position, position + MAX_TOKEN):
            matches.append((match, convert))
    return max(matches, key=lambda found: found[0].end())
