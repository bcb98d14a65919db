"""Reads the format "named", in which a name begins each line or stands above it.

Most scripts, printed plays and transcripts are in this format. This module finds the labels in each
style of `name_styles.py`, has `evidence.py` judge them, and chooses the style that gives the most
speakers' lines. Then `named_reader.py` reads the rows. A row is a line of the file, and a line is
one speech or direction.
"""

from dataclasses import dataclass, replace

from csm_core.text.script.evidence import Label, Mark, Place, judge
from csm_core.text.script.layout import MIN_WRAPPED_ROW_CHARACTERS, TextRow, read_layout
from csm_core.text.script.name_styles import (
    ALONE,
    BOLD,
    BRACKETED,
    NAME_STYLES,
    WITH_TIME,
    LabelledRow,
    NameStyle,
)
from csm_core.text.script.named_reader import NamedReader
from csm_core.text.script.names import (
    DIRECTION_LABEL,
    is_capitalized,
    is_phrase,
    names_part_of_a_text,
)
from csm_core.text.script.speakers import Verdict, speaker_key, speaker_keys
from csm_core.text.script.state import ParseState, ScriptLine, ends_sentence, is_sentence

SAMPLED_CHARACTERS = 250  # of a paragraph, by which it is judged


@dataclass(frozen=True)
class _Reading:
    """What one style finds in a script."""

    lines: dict[int, ScriptLine]  # for each row that has a label, by its number
    labels: list[Label]
    verdicts: dict[str, Verdict]

    def score(self, confirmed: set[str]) -> tuple[int, int]:
        """Count the speakers' lines, and for a tie, the labels that the person would be shown."""
        speakers_lines = sum(
            verdict.lines
            for key, verdict in self.verdicts.items()
            if verdict.outcome != "no speaker" or key in confirmed
        )
        return speakers_lines, 0 if speakers_lines else len(self.worth_showing())

    def worth_showing(self) -> set[str]:
        """Return the keys of the labels that a person might take for speakers."""
        keys = set()
        for label in self.labels:
            key = speaker_key(label.name)
            is_in_sentence = is_phrase(label.name) or label.place == "sentence"
            is_short = is_capitalized(label.name) or len(label.name.split()) <= 2
            is_field = names_part_of_a_text(label.name) and not is_sentence(label.words)
            stands_out = label.mark and is_short and not is_in_sentence and not is_field
            if stands_out or self.verdicts[key].lines > 1:
                keys.add(key)
        return keys


def read_named(state: ParseState, is_forced: bool) -> bool:
    """Read the script if its rows name their speakers, and return whether they do."""
    rows = read_layout(state)
    confirmed = speaker_keys([*state.voiced, *state.corrections.names])
    readings = [_read_in_style(state, style, rows, is_forced) for style in NAME_STYLES]
    best = max(readings, key=lambda reading: reading.score(confirmed))

    shown = best.worth_showing() | confirmed
    state.settle(
        {
            key: verdict
            for key, verdict in best.verdicts.items()
            if verdict.outcome != "no speaker" or key in shown
        }
    )
    if not any(map(state.is_speaker, state.verdicts)):
        return False
    NamedReader(state, best.lines).read(rows)
    return True


def _read_in_style(
    state: ParseState, style: NameStyle, rows: list[TextRow], is_forced: bool
) -> _Reading:
    """Find the labels that the rows have in this style, and judge them."""
    found = _find_labelled_rows(style, rows)
    for index, row in enumerate(rows):
        line = state.unambiguous_lines.get(row.number)
        if line and line.speaker:
            found[index] = LabelledRow(line, is_marked=True)
    if not found:
        return _Reading({}, [], {})

    lines = {}
    labels = []
    unlabelled = 0
    has_sentence_come = False
    awaits_words = False  # the last label has a row to itself, and its words haven't come
    for index, row in enumerate(rows):
        if index in found:
            line = found[index].line
            words = _words_from(rows, index, found)
            awaits_words = not line.text
            if words or found[index].is_marked or DIRECTION_LABEL.fullmatch(line.speaker):
                lines[row.number] = line
            if line.has_exact_name or (words and not DIRECTION_LABEL.fullmatch(line.speaker)):
                label = _label_at(rows, index, found, words, style)
                labels.append(replace(label, opens_text=not has_sentence_come))
                has_sentence_come = has_sentence_come or is_sentence(words)
        elif not row.is_heading and not row.direction:
            if not awaits_words and _begins_unlabelled_paragraph(rows, index, found):
                unlabelled += 1
                has_sentence_come = True
            awaits_words = False
    return _Reading(lines, labels, judge(labels, unlabelled, is_forced))


def _find_labelled_rows(style: NameStyle, rows: list[TextRow]) -> dict[int, LabelledRow]:
    """Return the rows that have a label in this style, by their indices."""
    found: dict[int, LabelledRow] = {}
    for index, row in enumerate(rows):
        # A name that stands alone, as "[Ann]" or "*Ann*", looks like a direction.
        if row.direction and style is not ALONE:
            continue
        is_above_timestamp = index + 1 < len(rows) and rows[index + 1].has_timestamp
        may_begin_turn = _opens_paragraph(rows, index) or ends_sentence(rows[index - 1].text)
        if not (style.is_marked or may_begin_turn or is_above_timestamp or _is_set_off(row)):
            continue
        labelled = style.read(row)
        if labelled and not _are_words_of(found.get(index - 1), labelled.line, style):
            is_timed = style is ALONE and is_above_timestamp
            found[index] = LabelledRow(labelled.line, labelled.is_marked or is_timed)

    # Where turns are paragraphs, a name within one is someone who is called, unless it stands out.
    if 2 * sum(_opens_paragraph(rows, index) for index in found) <= len(found):
        return found
    return {
        index: labelled
        for index, labelled in found.items()
        if labelled.is_marked or _is_set_off(rows[index]) or _opens_paragraph(rows, index)
    }


def _are_words_of(above: LabelledRow | None, line: ScriptLine, style: NameStyle) -> bool:
    """Tell whether a row such as "One thing: we leave." is said by a name that stands above it."""
    if not above or above.line.text or not line.text:
        return False
    return style is WITH_TIME or (" " in line.speaker and not is_capitalized(line.speaker))


def _is_set_off(row: TextRow) -> bool:
    """Tell whether a row begins in capitals, and so may begin a turn even within a sentence."""
    return len(row.text) > 2 and row.text[:3].isalpha() and row.text[:3].isupper()


def _opens_paragraph(rows: list[TextRow], index: int) -> bool:
    row = rows[index]
    return row.opens_paragraph or row.has_timestamp or bool(rows[index - 1].direction)


def _begins_unlabelled_paragraph(
    rows: list[TextRow], index: int, found: dict[int, LabelledRow]
) -> bool:
    """Tell whether a paragraph of sentences begins here. A row that isn't wrapped is one too."""
    row = rows[index]
    is_whole_row = ends_sentence(rows[index - 1].text) and ends_sentence(row.text)
    follows_whole_row = is_whole_row and index - 1 not in found
    if not (row.opens_paragraph or row.is_list_item or follows_whole_row):
        return False
    return is_sentence(row.text) or is_sentence(_words_from(rows, index, found))


def _words_from(rows: list[TextRow], start: int, found: dict[int, LabelledRow]) -> str:
    """Return the first words of the paragraph or the turn that begins here, without its label."""
    words = found[start].line.text if start in found else rows[start].text
    for index in range(start + 1, len(rows)):
        row = rows[index]
        if index in found or row.is_heading or (words and row.opens_paragraph):
            break
        if len(words) > SAMPLED_CHARACTERS:
            break
        if not row.direction:
            words = f"{words} {row.text}".strip()
    return words


def _label_at(
    rows: list[TextRow], index: int, found: dict[int, LabelledRow], words: str, style: NameStyle
) -> Label:
    """Describe the label of the row at this index, for `evidence.py` to judge."""
    line, is_marked = found[index]
    mark = Mark.SEPARATOR if is_marked else Mark.NONE
    if line.has_exact_name:
        mark = Mark.EXACT

    row = rows[index]
    previous = rows[index - 1].text
    is_wrapped = index - 1 not in found or len(previous) >= MIN_WRAPPED_ROW_CHARACTERS
    is_only_a_name = not line.text and not line.note and index + 1 < len(rows)
    place: Place = "paragraph"
    if row.is_heading:
        place = "heading"
    elif row.is_list_item:
        place = "list"
    elif is_only_a_name and (row.direction or rows[index + 1].opens_paragraph):
        place = "apart"
    elif (
        not _opens_paragraph(rows, index)
        and is_wrapped
        and _breaks_off(previous)
        and not _is_set_off(row)
    ):
        place = "sentence"
    return Label(
        line.speaker,
        words,
        mark,
        place,
        runs_on=style is BOLD and line.text[:1].islower(),
        may_be_direction=style is BRACKETED or row.direction is not None,
    )


def _breaks_off(text: str) -> bool:
    """Tell whether a row ends in the middle of a sentence, as a title doesn't."""
    return not ends_sentence(text) and not is_capitalized(text)
