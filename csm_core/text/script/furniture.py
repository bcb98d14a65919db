"""What publishers, meeting and chat programs, and language models put around people's words."""

import re
from itertools import pairwise

from csm_core.text.script.names import TIME, is_surely_a_name
from csm_core.text.script.reading import Reading

BOOK = re.compile(r"\*{3} ?(START|END) OF TH\w+ PROJECT GUTENBERG")
NOTICE = re.compile(
    r"Transcribed by \S+|[^:]{1,60} (?:started|stopped) transcription|Meeting ended after .*|"
    r"Copyright (?:\u00a9|\(c\)).*|\d+ repl(?:y|ies)|Messages and calls are end-to-end .*|"
    r"BY (?:MRS?|MS)\. [A-Z'-]+:|(?:(?:RE)?DIRECT|(?:RE)?CROSS)[ -]EXAMINATION|Page \d+"
)
OFFER = re.compile(
    r"(?:Let me know if|Would you like me to|Feel free to|Want me to) .{0,200}"
    r"\b(?:script|version|tone|style|adjust|add|tweak|expand|edits?|changes)\b.*"
)
DATE = re.compile(rf"\u200e?\[?\d{{1,4}}[/.-]\d\d?[/.-]\d{{2,4}},? {TIME}(?:\]| -) ")
CHAT = re.compile(rf"{TIME}\s+From\s+(.{{1,60}}?)\s+to\s+(.{{1,60}}?)(?:\(Direct Message\))? ?:")
DAY = re.compile(rf"(?<=[\u2014-] )(?:Today|Yesterday) at (?={TIME}$)")
SENT = re.compile(r"\d\d?:\d\d [AP]M")  # below the sender's name
SPELT_TIME = re.compile(
    r"(?:\d+ (?:hours?|minutes?|seconds?)(?:, |$)){1,3}"
)  # below a time in digits
LINE_NUMBER = re.compile(r"(\d{1,2})(?:\s+|$)")
EXAMINATION = re.compile(r"([QA])\.?\s+(?=[A-Z\d\"'(])")


def without_furniture(reading: Reading) -> list[str]:
    """The same number of rows, stripped. Those that are nobody's words become comments."""
    texts = [text.strip() for text in reading.rows]
    marks = {found[1]: n for n, text in enumerate(texts) if (found := BOOK.match(text))}
    first, last = marks.get("START", -1) + 1, marks.get("END", len(texts))
    if not reading.settled:
        for outside in (slice(first), slice(last, None)):
            reading.leave_out(" ".join(texts[outside]))
            texts[outside] = [""] * len(texts[outside])
    texts = _with_names_marked(_without_line_numbers(texts))
    end = max((n for n, text in enumerate(texts) if text), default=0)
    for index, text in enumerate(texts):
        before = texts[index - 1] if index else ""
        if chat := CHAT.match(text):
            text = f"{chat[1]} (to {chat[2].strip()}): {text[chat.end() :]}".strip()
        elif stamp := DATE.match(text) or DAY.search(text[:200]):
            reading.leave_out(re.sub(r"[^A-Za-z ]|\b[AaPp][Mm]\b", "", stamp[0]))
            text = text[: stamp.start()] + text[stamp.end() :]
        elif (
            index + 1 < len(texts)
            and SENT.fullmatch(texts[index + 1])
            and is_surely_a_name(text or "-")
        ):
            text, texts[index + 1] = f"{text} {texts[index + 1]}", ""
        is_closing = index == end > 3 and not before and OFFER.fullmatch(text)
        is_spelt = re.fullmatch(TIME, before) and SPELT_TIME.fullmatch(text)
        if index + 1 in reading.settled:
            continue
        if is_spelt:
            reading.leave_out(text)
        texts[index] = (
            before if is_spelt else f"// {text}" if is_closing or NOTICE.fullmatch(text) else text
        )
    return texts


def _without_line_numbers(texts: list[str]) -> list[str]:
    """As a court's transcripts have."""
    numbers = [int(found[1]) for text in texts if (found := LINE_NUMBER.match(text))]
    counted = sum(after == number + 1 for number, after in pairwise(numbers))
    if counted < 5 or 3 * counted < 2 * sum(map(bool, texts)):
        return texts
    return [text[found.end() :] if (found := LINE_NUMBER.match(text)) else text for text in texts]


def _with_names_marked(texts: list[str]) -> list[str]:
    """Questions and answers, which alone of names can be one letter with no colon."""
    letters = "".join(found[1] for text in texts if (found := EXAMINATION.match(text)))
    if "QA" not in letters:
        return texts
    return [
        f"{found[1]}: {text[found.end() :]}" if (found := EXAMINATION.match(text)) else text
        for text in texts
    ]
