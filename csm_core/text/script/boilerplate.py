"""Removes the boilerplate that stands around people's words.

Publishers, courts, meeting and chat programs, and language models each add their own.
"""

import re
from itertools import pairwise

from csm_core.text.asides import POSSIBLE_ASIDE
from csm_core.text.script.names import CAST_LIST_HEADING, TIME
from csm_core.text.script.state import ParseState
from csm_core.text.spoken.markup import FORMATTING_TAG

GUTENBERG_MARK = re.compile(r"\*{3} ?(?P<edge>START|END) OF TH\w+ PROJECT GUTENBERG")
#: Matches a whole row that a program, a publisher or a court's reporter has added.
NOTICE = re.compile(
    r"Transcribed by \S+|[^:]{1,60} (?:started|stopped) transcription|Meeting ended after .*|"
    r"Copyright (?:\u00a9|\(c\)).*|\d+ repl(?:y|ies)|Messages and calls are end-to-end .*|"
    r"BY (?:MRS?|MS)\. [A-Z'-]+:|(?:(?:RE)?DIRECT|(?:RE)?CROSS)[ -]EXAMINATION|Page \d+|:::.*|"
    r"\|.*\||!\[[^\[\]]*\]\([^()]*\)|\[[^\[\]]+\]: https?:\S+"  # Markdown's table, picture or link
)
#: Matches the credit with which a book or a recording's transcript begins.
OPENING_CREDIT = re.compile(r"(?:Produced|Transcribed|E-text prepared) by [A-Z]")
MAX_CREDIT_ROWS = 4
#: Matches the heading with which a play itself begins.
FIRST_ACT = re.compile(r"(?i)(?:the )?(?:act (?:i|1|one)|first act|prologue|induction)\.?")
MAX_FRONT_MATTER_ROWS = 300
#: Matches what a program puts in a person's line, although they didn't say it.
NOT_SAID = re.compile(
    r"[\u266a\u266b][^\u266a\u266b]*+[\u266a\u266b]*|"  # music, between two notes or after one
    r"^(?:Reacted to|Removed a \S+ reaction from) [\"\u201c].*|"
    r"^Replying to [\"\u201c][^\"\u201d]*.|^<Media omitted>$"
)
#: Matches an HTML tag at either end of a row.
OUTER_TAG = re.compile(r"^</?[A-Za-z][\w-]*+(?: [^<>]*+)?/?>|</[A-Za-z][\w-]*+>$")
#: Matches "<ann> Hello", in which the tag is a name in a chat's log.
NICKNAME = re.compile(r"<\w+> [^<>]*")
#: Matches a language model's last words, such as "Let me know if you want a longer version."
CLOSING_OFFER = re.compile(
    r"(?:Let me know if|Would you like me to|Feel free to|Want me to) .{0,200}"
    r"\b(?:script|version|tone|style|adjust|add|tweak|expand|edits?|changes)\b.*"
)
MIN_ROWS_BEFORE_OFFER = 4

#: Matches "10:02:11 From Ann to Everyone:".
MEETING_CHAT_HEADER = re.compile(
    rf"{TIME}\s+From\s+(?P<sender>[^:]{{1,60}}?)(?:\s+to\s+(?P<recipient>[^:]{{1,60}}?))?"
    r"(?:\(Direct Message\))? ?:"
)
#: Matches "3/5/24, 10:02 AM - " or "[5.3.2024 10:02:11] ", with which a message begins.
MESSAGE_DATE = re.compile(rf"\u200e?\[?\d{{1,4}}[/.-]\d\d?[/.-]\d{{2,4}},? {TIME}(?:\]| -) ")
#: Matches the "Today at " of "Ann - Today at 10:02 AM".
MESSAGE_DAY = re.compile(rf"(?<=[\u2014-] )(?:Today|Yesterday) at (?={TIME}$)")
#: Matches "1 minute, 5 seconds", which repeats the time in digits on the row above.
TIME_IN_WORDS = re.compile(r"(?:\d+ (?:hours?|minutes?|seconds?)(?:, |$)){1,3}")

LINE_NUMBER = re.compile(r"(\d{1,2})(?:\s+|$)")
MIN_CONSECUTIVE_LINE_NUMBERS = 5
#: Matches the "Q. " or "A " with which a court's transcript begins a question or an answer.
QUESTION_OR_ANSWER = re.compile(r"([QA])\.?\s+(?=[A-Z\d\"'(])")


def without_boilerplate(state: ParseState) -> list[str]:
    """Return the file's rows (its lines of text), stripped and without boilerplate.

    Boilerplate becomes a comment or an empty row, so that the other rows keep their numbers.
    """
    rows = [row.strip() for row in state.rows]
    if not state.unambiguous_lines:
        _blank_gutenberg_licence(state, rows)
        _blank_opening_credit(state, rows)
        _blank_front_matter_of_play(state, rows)
    rows = _without_line_numbers(rows)
    rows = _with_colons_after_q_and_a(rows)

    last_filled = max((index for index, row in enumerate(rows) if row), default=0)
    for index in range(len(rows)):
        row = _simplify_chat_header(state, rows[index])
        if index + 1 in state.unambiguous_lines:
            continue
        previous = rows[index - 1] if index else ""
        is_last_paragraph = index == last_filled and not previous
        may_be_offer = is_last_paragraph and index >= MIN_ROWS_BEFORE_OFFER
        if re.fullmatch(TIME, previous) and TIME_IN_WORDS.fullmatch(row):
            state.leave_out(row)
            rows[index] = previous  # an empty row would end the paragraph, and a time doesn't
        elif NOTICE.fullmatch(row) or (may_be_offer and CLOSING_OFFER.fullmatch(row)):
            rows[index] = f"// {row}"
        elif NICKNAME.fullmatch(row):
            rows[index] = row
        else:
            rows[index] = _without_outer_tags(state, row)
    return rows


def _without_outer_tags(state: ParseState, row: str) -> str:
    """Remove the tags that frame an article's paragraph, such as "<Note>" and "</Note>"."""

    def remove(tag: re.Match[str]) -> str:
        if POSSIBLE_ASIDE.fullmatch(tag[0]) or re.fullmatch(FORMATTING_TAG, tag[0]):
            return tag[0]  # it means something within a line
        state.leave_out(tag[0])
        return ""

    return OUTER_TAG.sub(remove, row).strip()


def _blank_opening_credit(state: ParseState, rows: list[str]) -> None:
    """Empty the rows of a short first paragraph such as "Produced by A Volunteer"."""
    start = next((index for index, row in enumerate(rows) if row), 0)
    following = rows[start : start + MAX_CREDIT_ROWS + 1]
    if OPENING_CREDIT.match(rows[start]):
        stop = start + (following.index("") if "" in following else 1)
        state.leave_out(" ".join(rows[start:stop]))
        rows[start:stop] = [""] * (stop - start)


def _blank_front_matter_of_play(state: ParseState, rows: list[str]) -> None:
    """Empty the rows from a play's list of characters up to its first act.

    Its lists of parts, scenes and actors come in every layout, and many look like dialogue.
    """
    start = None
    for index, row in enumerate(rows[:MAX_FRONT_MATTER_ROWS]):
        heading = row.strip("#*_ ")
        if start is None and CAST_LIST_HEADING.fullmatch(heading):
            start = index
        elif start is not None and FIRST_ACT.fullmatch(heading):
            state.leave_out(" ".join(rows[start:index]))
            rows[start:index] = [""] * (index - start)
            return
        elif start is not None and row.endswith(("?", "!")):  # People are talking already.
            return


def _blank_gutenberg_licence(state: ParseState, rows: list[str]) -> None:
    """Empty the rows that stand outside the marks around a Project Gutenberg book."""
    start = 0
    stop = len(rows)
    for index, row in enumerate(rows):
        if mark := GUTENBERG_MARK.match(row):
            if mark["edge"] == "START":
                start = index + 1
            else:
                stop = index
    for outside in (slice(0, start), slice(stop, None)):
        state.leave_out(" ".join(rows[outside]))
        rows[outside] = [""] * len(rows[outside])


def _simplify_chat_header(state: ParseState, row: str) -> str:
    """Return a row with any chat's header in a form that the format "named" knows."""
    if header := MEETING_CHAT_HEADER.match(row):
        message = row[header.end() :]
        note = f" (to {header['recipient'].strip()})" if header["recipient"] else ""
        return f"{header['sender']}{note}: {message}".strip()
    if date := MESSAGE_DATE.match(row) or MESSAGE_DAY.search(row[:200]):
        words_in_date = re.sub(r"[^A-Za-z ]|\b[AaPp][Mm]\b", "", date[0])
        state.leave_out(words_in_date)
        return row[: date.start()] + row[date.end() :]
    return row


def _without_line_numbers(rows: list[str]) -> list[str]:
    """Remove a court transcript's line numbers, if two thirds of the rows are numbered in order."""
    matches = [LINE_NUMBER.match(row) for row in rows]
    numbers = [int(match[1]) for match in matches if match]
    consecutive = sum(later == earlier + 1 for earlier, later in pairwise(numbers))
    if consecutive < MIN_CONSECUTIVE_LINE_NUMBERS:
        return rows
    filled_rows = sum(1 for row in rows if row)
    if 3 * consecutive < 2 * filled_rows:
        return rows
    return [row[match.end() :] if match else row for row, match in zip(rows, matches, strict=True)]


def _with_colons_after_q_and_a(rows: list[str]) -> list[str]:
    """Rewrite "Q. Why?" as "Q: Why?", if a question is followed by an answer.

    These are the only names that can be one letter with no colon.
    """
    matches = [QUESTION_OR_ANSWER.match(row) for row in rows]
    letters = "".join(match[1] for match in matches if match)
    if "QA" not in letters:
        return rows
    return [
        f"{match[1]}: {row[match.end() :]}" if match else row
        for row, match in zip(rows, matches, strict=True)
    ]
