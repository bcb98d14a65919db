"""Turns the rows of a script in the format "named" into lines, once its labels are judged."""

import re
from collections.abc import Mapping
from dataclasses import replace

from csm_core.text.script.layout import TextRow
from csm_core.text.script.name_styles import COLON, NAME_STYLES
from csm_core.text.script.names import (
    CAST_LIST_HEADING,
    DIRECTION_LABEL,
    SECTION_TITLE,
    TALK,
    is_capitalized,
    names_part_of_a_text,
)
from csm_core.text.script.speakers import speaker_key
from csm_core.text.script.state import NARRATOR, ParseState, ScriptLine, ends_sentence, is_sentence

#: Matches a play's direction that has no brackets: "A hall. Enter Ann", "Ann crosses to the door."
ENTRANCE_OR_MOVEMENT = re.compile(
    r"(?:[^.:]{1,60}\. )?(?:Enter|Re-enter|Exit) [A-Z][^?!]*|"
    r"(?P<subject>[A-Z]\w+) (?!is|was|has|does|says|always)[a-z]+s\b.{0,120}\."
)
MAX_TITLE_WORDS = 8
#: If the text that is nobody's has at least this many characters and this share of all of them, it
#: is a story or a lesson around the dialogue, and the narrator says it.
MIN_NARRATION_CHARACTERS = 200
MIN_NARRATION_SHARE = 1 / 3


class NamedReader:
    """Goes through the rows once, and adds their lines to the state.

    A row may begin a speaker's line, continue one, be a stage direction, or be left out.
    """

    def __init__(self, state: ParseState, labelled: Mapping[int, ScriptLine]) -> None:
        """Prepare to read. `labelled` has the rows with a label in the main style, by number."""
        self._state = state
        self._lines = state.lines
        self._labelled = labelled
        # A paragraph with no name goes to the speaker of this line.
        self._speaker: ScriptLine | None = None
        self._is_line_open = False  # whether the next row of this paragraph adds to the last line
        self._has_dialogue_begun = False
        self._nobodys_rows: set[int] = set()  # the numbers of the rows that begin nobody's text
        self._has_row_for_each_turn = False
        self._is_punctuated = False

    def read(self, rows: list[TextRow]) -> None:
        texts = [line.text for line in self._labelled.values() if line.text]
        self._has_row_for_each_turn = 2 * len(texts) >= len(rows)
        self._is_punctuated = 2 * sum(map(is_sentence, texts)) > len(texts)

        cast_list: list[TextRow] | None = None  # its rows so far, or None outside a cast list
        for row in rows:
            if cast_list is not None and _continues_cast_list(row, cast_list):
                self._state.leave_out(row.text)
                cast_list.append(row)
                continue
            cast_list = None
            line = self._state.unambiguous_lines.get(row.number)
            if line and (not line.speaker or self._state.is_speaker(line.speaker)):
                self._add_line(line)
            elif CAST_LIST_HEADING.fullmatch(row.text.strip("*_")):
                self._end_section(row)
                cast_list = []
            else:
                self._read_row(row)
        self._settle_nobodys_text()
        self._report_empty_lines()

    def _read_row(self, row: TextRow) -> None:
        awaits_words = self._is_line_open and not self._lines[-1].text  # only a name has come
        if row.opens_paragraph and not awaits_words:
            self._is_line_open = False
        line = self._labelled_line(row)

        if line and self._is_field(line) and not awaits_words:
            self._state.leave_out(row.text)
            self._is_line_open = False
        elif line and self._state.is_speaker(line.speaker):
            self._add_line(line)
        elif (
            line and DIRECTION_LABEL.fullmatch(line.speaker) and not (row.direction or awaits_words)
        ):
            self._add_line(ScriptLine(row.number, speaker="", text=row.text.replace("*", "")))
            self._speaker = None
            self._is_line_open = True
        elif row.is_heading:
            self._end_section(row)
        elif row.direction and awaits_words:  # between a name and its words, it is a note
            self._lines[-1] = self._lines[-1].with_note(row.direction.text)
        elif row.direction:
            self._add_line(row.direction)
        elif not awaits_words and self._is_unbracketed_direction(row):
            self._add_line(ScriptLine(row.number, speaker="", text=row.text))
        else:
            self._add_unlabelled_row(row)

    def _labelled_line(self, row: TextRow) -> ScriptLine | None:
        """Return a row's line in the main style, or in another if that shows a known label."""
        line = self._labelled.get(row.number)
        if row.direction or (line and self._state.is_speaker(line.speaker)):
            return line
        for style in NAME_STYLES:
            if not (labelled := style.read(row)):
                continue
            name = labelled.line.speaker
            stands_out = labelled.is_marked or (name.isupper() and row.opens_paragraph)
            if stands_out and self._state.is_speaker(name):
                return labelled.line
            if style is COLON:
                line = line or labelled.line
        return line

    def _is_field(self, line: ScriptLine) -> bool:
        """Tell whether a label has a value after it and no speech, as "Duration: 5 minutes" has."""
        if is_sentence(line.text):
            return False
        if self._state.is_speaker(line.speaker):  # as in "Host: Ann Lee", above the dialogue
            is_a_name = " " in line.text and is_capitalized(line.text) and line.text.istitle()
            return is_a_name and self._is_punctuated and not self._has_dialogue_begun
        is_denied = speaker_key(line.speaker) in self._state.corrections.denied
        return names_part_of_a_text(line.speaker) and not self._is_line_open and not is_denied

    def _is_unbracketed_direction(self, row: TextRow) -> bool:
        match = ENTRANCE_OR_MOVEMENT.fullmatch(row.text)
        if not match or (self._is_line_open and not ends_sentence(self._lines[-1].text)):
            return False
        subject = match["subject"]
        if not subject:
            return True
        if TALK.search(row.text) or (self._is_line_open and not self._has_row_for_each_turn):
            return False
        return subject in ("He", "She") or self._state.is_speaker(subject)

    def _end_section(self, heading: TextRow) -> None:
        self._state.leave_out(heading.text)
        self._speaker = None
        self._is_line_open = False

    def _add_line(self, line: ScriptLine) -> None:
        self._lines.append(line)
        self._is_line_open = bool(line.speaker) and not line.is_literal
        if line.speaker:
            self._speaker = line
            self._has_dialogue_begun = True

    def _add_unlabelled_row(self, row: TextRow) -> None:
        """Give a row to the last speaker. As a title, or with no speaker, it is nobody's."""
        line = self._labelled.get(row.number)
        is_denied = line and speaker_key(line.speaker) in self._state.corrections.denied
        if is_denied and not self._speaker:
            self._add_line(ScriptLine(row.number, NARRATOR, row.text))
        elif self._is_line_open:
            last = self._lines[-1]
            may_have_ended = ends_sentence(last.text) or (last.text and not self._is_punctuated)
            if last.speaker and self._has_row_for_each_turn and may_have_ended:
                self._state.continued.append(row.text)
            if row.is_list_item and last.text[-1:].isalnum():  # so that the items are heard apart
                self._lines[-1] = replace(last, text=f"{last.text},")
            self._state.continue_line(row.text)
        elif self._speaker and (is_denied or not _is_title(row.text)):
            self._state.continued.append(row.text)
            paragraph = ScriptLine(row.number, self._speaker.speaker, row.text)
            self._add_line(replace(paragraph, has_exact_name=self._speaker.has_exact_name))
        else:
            self._add_line(ScriptLine(row.number, speaker="", text=row.text))
            self._nobodys_rows.add(row.number)
            self._is_line_open = not _is_title(row.text)

    def _settle_nobodys_text(self) -> None:
        """Give nobody's text to the narrator if there is much. Else it is titles or directions."""
        nobodys = [line for line in self._lines if line.number in self._nobodys_rows]
        size = sum(len(line.text) for line in nobodys if is_sentence(line.text))
        total_size = sum(len(line.text) for line in self._lines)
        is_narration = size >= max(MIN_NARRATION_CHARACTERS, MIN_NARRATION_SHARE * total_size)

        lines = []
        is_above_dialogue = True
        for line in self._lines:
            is_above_dialogue = is_above_dialogue and not line.speaker
            if line.number not in self._nobodys_rows:
                lines.append(line)
            elif is_narration and not _is_title(line.text):
                lines.append(replace(line, speaker=NARRATOR))
            elif is_above_dialogue:
                self._state.leave_out(line.text)
            else:
                lines.append(line)
        self._lines[:] = lines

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


def _is_title(text: str) -> bool:
    """Tell whether a row is a title, such as "Act Two", "THE END" or "The Long Walk"."""
    word_count = len(text.split())
    if word_count <= 2 and SECTION_TITLE.fullmatch(text.strip("*_.")):
        return True
    if word_count > MAX_TITLE_WORDS or text.rstrip('*_"\u201d').endswith(tuple(".?!,\u2026")):
        return False
    is_bold = text.startswith("**") and text.endswith("**")
    return is_bold or text.isupper() or (word_count > 1 and text.istitle())
