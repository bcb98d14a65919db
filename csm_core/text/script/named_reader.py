"""Turns the rows of a script in the format "named" into lines, once its style of names is known."""

import re
from collections import Counter
from dataclasses import replace

from csm_core.text.script.layout import LEADING_TIMESTAMP, TextRow
from csm_core.text.script.name_styles import (
    ALONE,
    CAPITALS,
    COLON,
    NAME_STYLES,
    PRINTED,
    WITH_JOB_TITLE,
    NameStyle,
)
from csm_core.text.script.names import (
    CLAUSE_WORDS,
    COMMON_WORDS,
    DIRECTION_LABEL,
    LEAD_IN,
    NUMBERED_HEADING,
    SECTION_TITLE,
    TITLE_PAGE_LABEL,
    can_be_a_speaker,
    looks_like_a_name,
)
from csm_core.text.script.state import ParseState, ScriptLine, ends_sentence

#: Matches "Enter Ann" or "A hall. Re-enter Bob."
ENTRANCE_OR_EXIT = re.compile(r"(?:[^.]{1,60}\. )?(?:Enter|Re-enter|Exit)\b[^?!]*")
#: Matches "Ann crosses to the door."
MOVEMENT = re.compile(
    r"(?P<subject>[A-Z]\w+) (?:rushes|enters|exits|crosses|stands|sits|walks|goes out)\b[^?!]*$"
)
#: Matches a printed play's name that is set off: by capitals, by emphasis, or by space after it.
SET_OFF_NAME = re.compile(r"[A-Z]{3}[^a-z]*?[.(\[]|[*_]|[^.]{1,60}\.(?:\s\s|\t|$)")
#: Matches the heading of a list that is no dialogue, such as "Cast of Characters:" or "Sources".
CAST_LIST_HEADING = re.compile(
    r"(?i)(?:the |main )?(?:characters?(?: list)?|cast(?: of characters)?|dramatis person\w+|"
    r"persons|speakers|participants|roles|credits|references|sources|metadata)\W{0,4}"
)
WORDS_BEFORE_COLON = re.compile(r"([A-Z][^.?!:]{0,40}): ")
MAX_TITLE_WORDS = 8
MAX_SECTION_TITLE_WORDS = 3


class NamedReader:
    """Goes through the rows once, and adds their lines to the state.

    A row may begin a speaker's line, continue one, be a stage direction, or be left out. Several
    methods take the *open line*: the last line, if the row may add to its text, and else None.
    """

    def __init__(self, state: ParseState, style: NameStyle, named_lines: list[ScriptLine]) -> None:
        """Prepare to read in the script's main style, in which `named_lines` have been found."""
        self._state = state
        self._lines = state.lines
        self._style = style
        self._name_counts = Counter(line.speaker.casefold() for line in named_lines)
        self._most_rows_are_named = False

        # The last line that had a name. A paragraph with no name belongs to its speaker.
        self._last_named_line: ScriptLine | None = None
        # The last paragraph that had no speaker, and so became a direction.
        self._last_unowned_line: ScriptLine | None = None
        self._has_dialogue_begun = False
        self._in_title_page = False
        self._in_spoken_list = False  # a line has ended with a colon, and only items have followed

    def read(self, rows: list[TextRow]) -> None:
        named_rows = sum(1 for row in rows if self._style.read(row))
        self._most_rows_are_named = 2 * named_rows >= len(rows)

        cast_list: list[TextRow] | None = None  # its rows so far, or None outside a cast list
        for row in rows:
            if cast_list is not None and _continues_cast_list(row, cast_list):
                self._state.leave_out(row.text)
                cast_list.append(row)
                continue
            cast_list = None
            if row.number in self._state.unambiguous_lines:
                self._add_line(self._state.unambiguous_lines[row.number])
            elif CAST_LIST_HEADING.fullmatch(row.text.strip("*_")):
                self._state.leave_out(row.text)
                self._last_named_line = None
                cast_list = []
            else:
                self._read_row(row)
                if not row.is_list_item:
                    has_text = bool(self._lines and self._lines[-1].text)
                    self._in_spoken_list = has_text and row.text.endswith(":")
        self._report_empty_lines()

    def _read_row(self, row: TextRow) -> None:
        open_line = self._open_line(row)
        named = self._read_name(row, open_line)
        awaits_text = open_line is not None and not open_line.text  # only its name has come

        if not awaits_text and self._is_unbracketed_direction(row, named, open_line):
            self._lines.append(ScriptLine(row.number, speaker="", text=row.text))
        elif named and not (self._is_lead_in(row, named) or self._is_clause(named, open_line)):
            self._add_named_row(row, named)
        elif row.is_heading:
            self._state.leave_out(row.text)
            self._last_named_line = None
        elif direction := row.direction:
            if open_line and awaits_text:  # between a name and its words, a direction is a note
                self._lines[-1] = open_line.with_note(direction.text)
            else:
                self._lines.append(direction)
        elif self._is_preamble(row):
            self._state.leave_out(row.text)
        elif not named and not awaits_text and _may_have_unread_name(row.text, open_line):
            self._state.report(
                row.number,
                f"who says {row.text[:40]!r}? Put `Name:` before it, join it to the line above, "
                "or put it in [brackets] if it is not to be read aloud.",
            )
        else:
            self._add_unnamed_row(row, open_line)

    def _open_line(self, row: TextRow) -> ScriptLine | None:
        """Return the last line if it is speech that has no words yet, or is in this paragraph."""
        if not self._lines or not self._last_named_line:
            return None
        last = self._lines[-1]
        if not last.speaker or last.is_literal:
            return None
        if last.text and row.opens_paragraph:
            return None
        return last

    def _times_named(self, line: ScriptLine) -> int:
        """Count the rows that have this line's name in the script's main style."""
        return self._name_counts[line.speaker.casefold()]

    # Finding a row's name

    def _read_name(self, row: TextRow, open_line: ScriptLine | None) -> ScriptLine | None:
        """Return the line that this row begins, if it has a name in some style."""
        if row.direction and self._style is not ALONE:
            return None
        for style in (self._style, *NAME_STYLES):
            line = style.read(row)
            if not line:
                continue
            if style is self._style:
                is_name = self._is_name_in_main_style(row, line, open_line)
            else:
                is_name = self._is_name_in_other_style(row, line, style)
            if is_name:
                return line
        return None

    def _is_name_in_main_style(
        self, row: TextRow, line: ScriptLine, open_line: ScriptLine | None
    ) -> bool:
        times_named = self._times_named(line)
        if not self._style.is_weak or times_named > 1:
            return True
        return times_named == 1 and self._may_be_new_speaker(row, open_line)

    def _may_be_new_speaker(self, row: TextRow, open_line: ScriptLine | None) -> bool:
        """Tell whether a name that occurs only once, and has no separator, is really a speaker."""
        if row.is_heading:  # On the first row it is a title, if any other heading repeats.
            no_name_repeats = max(self._name_counts.values()) == 1
            return self._has_dialogue_begun or row.number > 1 or no_name_repeats
        if row.direction:
            return False
        if open_line and not ends_sentence(open_line.text):
            return False
        if self._style is not PRINTED:
            return True
        if open_line:
            return self._most_rows_are_named or bool(SET_OFF_NAME.match(row.text))
        # Right below a scene's number, a setting such as "A hall." looks like a name.
        return self._has_dialogue_begun or row.opens_paragraph

    def _is_name_in_other_style(self, row: TextRow, line: ScriptLine, style: NameStyle) -> bool:
        """Tell whether a row has a name, although it isn't in the script's main style."""
        is_known = self._times_named(line) > 0  # from other rows, with another separator
        if is_known and not style.is_weak and not row.direction:
            return True
        if style is COLON:  # a label before the dialogue, such as "Title:"
            return not self._has_dialogue_begun and not can_be_a_speaker(line.speaker)
        if style is CAPITALS:  # "ANN [rising] Hello"
            return bool(line.text and line.note)
        if style is WITH_JOB_TITLE:
            return row.opens_paragraph
        # Among speakers who have job titles, one may have none.
        return style is ALONE and self._style is WITH_JOB_TITLE and row.opens_paragraph

    # Rows that are no speaker's line, although they may look like one

    def _is_unbracketed_direction(
        self, row: TextRow, named: ScriptLine | None, open_line: ScriptLine | None
    ) -> bool:
        """Tell whether a play has set a direction on this row with no brackets around it."""
        if named and self._times_named(named) > 1:
            return False
        movement = MOVEMENT.match(row.text)
        if movement and (not open_line or ends_sentence(open_line.text)):
            subject = movement["subject"]
            return subject in ("He", "She") or subject.casefold() in self._name_counts
        return self._style in (PRINTED, ALONE) and bool(ENTRANCE_OR_EXIT.fullmatch(row.text))

    def _is_lead_in(self, row: TextRow, named: ScriptLine) -> bool:
        """Tell whether the apparent name is speech, like "Remember:" or a list item's label."""
        if not self._last_named_line or not named.text:
            return False
        if self._in_spoken_list and row.is_list_item and self._times_named(named) <= 1:
            return True
        return bool(LEAD_IN.fullmatch(named.speaker))

    def _is_clause(self, named: ScriptLine, open_line: ScriptLine | None) -> bool:
        """Tell whether the apparent name is part of a sentence, as "one thing:" is.

        Where it could be either, this also reports a problem.
        """
        name = named.speaker
        if self._times_named(named) > 1 or not named.text:
            return False
        if looks_like_a_name(name):
            if not open_line or ends_sentence(open_line.text):
                return False
            return name.islower() and not open_line.speaker.islower()
        if not open_line:
            has_common_word = not COMMON_WORDS.isdisjoint(name.casefold().split())
            return self._has_dialogue_begun and has_common_word
        if ends_sentence(open_line.text):
            self._state.report(
                named.number,
                f"is {name!r} a speaker? If so, write the name with capitals. "
                "If not, join this line to the one before.",
            )
        return True

    def _is_preamble(self, row: TextRow) -> bool:
        """Tell whether a row with no name comes before the dialogue, as a title does."""
        if self._has_dialogue_begun:
            return False
        may_be_first_line = ends_sentence(row.text) and _may_have_unread_name(row.text, None)
        return not may_be_first_line

    # Adding lines

    def _add_line(self, line: ScriptLine) -> None:
        self._lines.append(line)
        if line.speaker:
            self._last_named_line = line
            self._has_dialogue_begun = True

    def _add_named_row(self, row: TextRow, line: ScriptLine) -> None:
        """Add a speaker's line, unless its name is the label of a title, a credit or a sound."""
        name = line.speaker
        stands_once = self._times_named(line) <= 1
        may_be_title_page = stands_once and not self._has_dialogue_begun
        self._in_title_page = may_be_title_page and self._is_title_page_field(row, line)
        is_credit_or_heading = name.lower().endswith(" by") or NUMBERED_HEADING.fullmatch(name)

        if self._in_title_page or (stands_once and is_credit_or_heading):
            self._state.leave_out(row.text)
        elif DIRECTION_LABEL.fullmatch(name):
            self._lines.append(ScriptLine(row.number, speaker="", text=row.text.replace("*", "")))
            self._last_named_line = None
        elif LEADING_TIMESTAMP.fullmatch(line.note):  # "Ann (0:03): Hello"
            self._add_line(replace(line, note=""))
        else:
            self._add_line(line)

    def _is_title_page_field(self, row: TextRow, line: ScriptLine) -> bool:
        """Tell whether the name is a known label, or follows one and its text is no sentence."""
        if TITLE_PAGE_LABEL.fullmatch(line.speaker):
            return True
        return self._in_title_page and not row.opens_paragraph and not ends_sentence(line.text)

    def _add_unnamed_row(self, row: TextRow, open_line: ScriptLine | None) -> None:
        """Give a row to the last speaker. With no speaker, or as a title, it is a direction."""
        if open_line:
            self._lines[-1] = open_line.continued_by(row.text)
            return
        if self._last_named_line and not _is_title(row.text):
            paragraph = replace(
                self._last_named_line, number=row.number, text=row.text, note="", is_literal=False
            )
            self._lines.append(paragraph)
            return
        unowned = self._last_unowned_line
        if unowned and self._lines[-1] is unowned and not row.opens_paragraph:
            unowned = unowned.continued_by(row.text)
            self._lines[-1] = unowned
        else:
            unowned = ScriptLine(row.number, speaker="", text=row.text)
            self._lines.append(unowned)
        self._last_unowned_line = unowned

    def _report_empty_lines(self) -> None:
        for line in self._lines:
            is_empty = not line.text and not line.note
            if line.speaker and is_empty and not line.has_exact_name:
                problem = f"{line.speaker} says nothing. Add the words, or remove the line."
                self._state.report(line.number, problem)


def _continues_cast_list(row: TextRow, cast_list: list[TextRow]) -> bool:
    """Tell whether a row belongs to the list, which is a run of items or else one paragraph."""
    if row.is_heading:
        return False
    if not cast_list:
        return True
    return row.is_list_item if cast_list[0].is_list_item else not row.opens_paragraph


def _may_have_unread_name(text: str, open_line: ScriptLine | None) -> bool:
    """Tell whether a row may have a name that no style reads, as "Ann & Bob: Hello" has.

    That is so if the words before its colon are few, and neither begin nor continue a sentence.
    """
    match = WORDS_BEFORE_COLON.match(text)
    if not match or (open_line and not ends_sentence(open_line.text)):
        return False
    words = match[1].casefold().replace(",", " ").split()
    return CLAUSE_WORDS.isdisjoint(words)


def _is_title(text: str) -> bool:
    """Tell whether a row is a title, such as "Act Two", "THE END" or "The Long Walk"."""
    word_count = len(text.strip("*_").split())
    if word_count <= MAX_SECTION_TITLE_WORDS and SECTION_TITLE.fullmatch(text.strip("*_.")):
        return True
    if word_count > MAX_TITLE_WORDS or text.endswith((".", "?", "!", ",", "\u2026")):
        return False
    return text.isupper() or (word_count > 1 and text.istitle())
