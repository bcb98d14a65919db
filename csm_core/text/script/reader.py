"""Reads a script's text into cues, with the first format that recognizes it.

A row is one line of the file. A line is what a speaker says, or a stage direction, and may span
rows. Each line gives one or more cues, each of which becomes a turn of the conversation.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from csm_core import limits
from csm_core.errors import InputError
from csm_core.text.machine_text import split_off_thinking, split_off_thinking_and_code
from csm_core.text.script.boilerplate import NOT_SAID
from csm_core.text.script.cues import Cue, cues_of
from csm_core.text.script.evidence import Mark, judge_lines
from csm_core.text.script.fountain import read_fountain
from csm_core.text.script.json_script import read_json
from csm_core.text.script.named import read_named
from csm_core.text.script.names import SPEAKING_ROLE
from csm_core.text.script.speakers import (
    NO_CORRECTIONS,
    SpeakerCorrections,
    Verdict,
    speaker_key,
    speaker_keys,
)
from csm_core.text.script.state import NARRATOR, ParseState, ScriptLine
from csm_core.text.script.subtitles import read_subtitles
from csm_core.text.script.summary import FORMAT_TITLES, Script
from csm_core.text.script.table import read_table
from csm_core.text.script.tags import read_tags
from csm_core.text.script.unambiguous import (
    find_unambiguous_lines,
    read_studio_script,
    split_off_id,
)
from csm_core.text.script.unnamed import read_bare, read_prose
from csm_core.text.script.unsupported import refuse_unsupported_file

#: The formats are tried in this order. `read(state, is_forced)` returns whether the script is in
#: its format, and if so fills the state. `is_forced` says that the person has chosen the format, so
#: less evidence is needed.
FORMATS: dict[str, Callable[[ParseState, bool], bool]] = {
    "json": read_json,
    "subtitles": read_subtitles,
    "table": read_table,
    "tags": read_tags,
    "fountain": read_fountain,
    "named": read_named,
    "bare": read_bare,
    "prose": read_prose,
}
INVISIBLE = re.compile(r"\ufeff|\x1b\[[\d;]{0,20}m")  # byte order marks, and a terminal's colours
OTHER_LINE_BREAK = re.compile(r"\r\n?|[\u2028\u2029\v\f\x85]")
COMMENT_OR_FENCE = re.compile(
    r"<!--(?P<comment>(?:(?!<!--|-->).)*+)-->"  # HTML's comment, which may span rows
    # Markdown's block of code in a language, and the fence around any other block.
    r"|^ {0,3}```(?!(?:te?xt|plain\w*|markdown|md|script)\b)[a-z][\w+#-]*+"
    r"(?P<code>\s(?:(?!```).)*+)```"
    r"|^ {0,3}```(?:[a-z]\w*)? *$",
    re.DOTALL | re.MULTILINE,
)
LOOKS_LIKE_JSON = re.compile(r"\s*[\[{]\s*[{\"]")


def read_script(
    text: str,
    known: Sequence[Cue] = (),
    format: str = "",
    columns: Mapping[str, str] | None = None,
    corrections: SpeakerCorrections = NO_CORRECTIONS,
    voiced: Sequence[str] = (),
) -> Script:
    """Read a script, or raise one InputError that lists all of its problems.

    If the text is to be applied to a conversation, `known` has that conversation's cues. Their
    speakers' names are recognized however odd they are, and their texts may exceed the length
    limit. `format`, `columns` and `corrections` are the person's choices, which overrule the
    reader. So are `voiced`, the names that have been given voices: each is surely a speaker, and
    two of them say short lines that have no names by turns.
    """
    if len(text) > limits.SCRIPT_BYTES:
        raise InputError(f"The script is larger than {limits.SCRIPT_BYTES / 1e6:g} MB. Split it.")
    if format and format not in FORMATS:
        raise InputError(f"There is no format called {format!r}. Choose {', '.join(FORMATS)}.")
    text = INVISIBLE.sub("", text).replace("\xa0", " ")
    text = OTHER_LINE_BREAK.sub("\n", text)
    known_names = {cue.speaker for cue in known if cue.speaker}

    # If every row is as `write_script` would write it, the formats needn't be tried.
    rows = [row.strip() for row in text.split("\n")]
    studio_lines = read_studio_script(rows, known_names) if format in ("", "named") else None
    if studio_lines and any(line.speaker for line in studio_lines):
        state = ParseState(rows, corrections=corrections, voiced=voiced, lines=studio_lines)
        judge_lines(state, Mark.SEPARATOR)
        format = "named"
    else:
        state, format = _try_formats(text, known_names, format, columns or {}, corrections, voiced)

    state.lines = list(_in_parts(state, known))
    found = _found_speakers(state)
    cues = _collect_cues(state)
    state.raise_problems()
    if not any(cue.kind == "speech" for cue in cues):
        raise InputError("The script has no lines to speak. Write each as `Name: what is said`.")
    return Script(
        format,
        cues,
        state.left_out,
        state.column_summary,
        found,
        state.continued,
        state.may_alternate,
    )


def cues_of_row(row: str) -> list[Cue]:
    """Return a single row's cues, or [] if its meaning depends on the rest of the script."""
    if not row.isprintable():
        return []
    lines = read_studio_script([row], known_names=set())
    return list(cues_of(lines[0])) if lines else []


def _try_formats(
    text: str,
    known_names: set[str],
    chosen_format: str,
    chosen_columns: Mapping[str, str],
    corrections: SpeakerCorrections,
    voiced: Sequence[str],
) -> tuple[ParseState, str]:
    """Return what the first format that accepts the text has found, and that format's name."""
    refuse_unsupported_file(text)
    text, hidden_texts = _split_off_hidden(text)
    rows, ids = _split_off_ids(text)
    unambiguous = find_unambiguous_lines(rows, known_names)

    if chosen_format:
        candidates = [chosen_format]
    elif chosen_columns:
        candidates = ["json", "table"]
    else:
        candidates = list(FORMATS)
        if any(line.is_literal and line.speaker for line in unambiguous.values()):
            candidates.remove("table")  # the quotes are the studio's, and not those of CSV

    rejected: dict[str, Verdict] = {}  # the labels for which a format found too little evidence
    for name in candidates:
        known_lines = unambiguous if name == "named" else {}
        state = ParseState(rows, chosen_columns, known_lines, corrections, voiced)
        is_forced = bool(chosen_format) or (name == "table" and bool(chosen_columns))
        if FORMATS[name](state, is_forced):
            state.verdicts = rejected | state.verdicts
            state.lines = [
                replace(line, id=line.id or ids.get(line.number, ""))
                for line in _without_what_is_not_said(state)
            ]
            for hidden in hidden_texts:
                state.leave_out(hidden)
            return state, name
        rejected |= state.verdicts
    title = FORMAT_TITLES[candidates[-1]]
    raise InputError(f"The script can't be read as {title}. Choose another format.")


def _split_off_hidden(text: str) -> tuple[str, list[str]]:
    """Remove comments, code and a language model's <think> blocks from the text.

    Return the remaining text, and the removed words. Line breaks stay, so that the rows keep their
    numbers.
    """
    hidden_texts: list[str] = []
    if not LOOKS_LIKE_JSON.match(text):  # in JSON, a <think> block ends with its string
        text, hidden_texts, _ = split_off_thinking(text)

    def hide(match: re.Match[str]) -> str:
        code = match["code"] or ""
        if 2 * len(code) > len(text):  # it is the script, as when a language model gives JSON
            return code
        hidden_texts.append(match["comment"] or code)
        return "\n" * match[0].count("\n")

    text = COMMENT_OR_FENCE.sub(hide, text)
    return text, hidden_texts


def _split_off_ids(text: str) -> tuple[list[str], dict[int, str]]:
    """Return the rows without the ids that stand before them, and those ids by row number."""
    rows = []
    ids = {}
    for number, row in enumerate(text.split("\n"), start=1):
        line_id, rest = split_off_id(row)
        rows.append(rest)
        if line_id:
            ids[number] = line_id
    return rows, ids


def _without_what_is_not_said(state: ParseState) -> Iterator[ScriptLine]:
    """Yield the lines without any music, chat's reactions or code in them, and list those."""
    for line in state.lines:
        if line.speaker and not line.is_literal:  # These go when the line is made into cues.
            for hidden in split_off_thinking_and_code(line.text).hidden:
                state.leave_out(hidden)
        not_said = [] if line.has_exact_name or not line.speaker else NOT_SAID.findall(line.text)
        for text in not_said:
            state.leave_out(text)
        if not not_said:
            yield line
        elif rest := NOT_SAID.sub(" ", line.text).strip():
            yield replace(line, text=rest)
        else:
            state.leave_out(line.note)


def _in_parts(state: ParseState, known: Sequence[Cue]) -> Iterator[ScriptLine]:
    """Yield the lines, of which each that is too long for one turn is split.

    A conversation's transcript may be longer than that, and stays whole. Since an edited one can't
    be told from a new speech, a speaker who has one may have no other line that is too long.
    """
    long_cues = [cue for cue in known if len(cue.text) > limits.LINE_CHARACTERS]
    transcripts = {cue.text for cue in long_cues}
    recorded_speakers = {cue.speaker for cue in long_cues}
    for line in state.lines:
        if line.text in transcripts:
            yield line
        elif len(line.text) > limits.LINE_CHARACTERS and line.speaker in recorded_speakers:
            state.report(
                line.number, f"it has over {limits.LINE_CHARACTERS:,} characters. Split it."
            )
        else:
            yield from line.in_parts()


def _found_speakers(state: ParseState) -> list[Verdict]:
    """Return the verdict on each speaker in the order of their entrance, and then on the rest."""
    line_counts = Counter(speaker_key(line.speaker) for line in state.lines)
    found: dict[str, Verdict] = {}
    for line in state.lines:
        key = speaker_key(line.speaker)
        if line.speaker and key not in found:
            verdict = state.verdicts.get(key, Verdict(line.speaker, "sure", has_label=False))
            found[key] = replace(verdict, name=line.speaker, lines=line_counts[key])
    corrected = speaker_keys(state.corrections.names)
    for line in state.lines:  # "Host (Sarah):" beside "Sarah:"
        key = speaker_key(line.speaker)
        is_role = SPEAKING_ROLE.fullmatch(line.speaker) and key not in corrected
        if is_role and speaker_key(line.note) in found.keys() - {key}:
            reason = f"it may be the same person as {line.note}"
            found[key] = replace(found[key], outcome="doubtful", reason=reason)
    for key, verdict in state.verdicts.items():
        if verdict.outcome == "no speaker" or key in corrected:
            found.setdefault(key, verdict)
    return list(found.values())


def _corrected_lines(state: ParseState) -> Iterator[ScriptLine]:
    """Yield the lines as the person has corrected their speakers, and list those left out."""
    corrections = state.corrections
    left_out = speaker_keys(corrections.leave_out)
    previous_speaker = NARRATOR
    for line in state.lines:
        if not line.speaker:
            yield line
            continue
        # A format whose lines each have a speaker's field leaves it to this to undo one.
        if speaker_key(line.speaker) in corrections.denied:
            text = f"{line.speaker}: {line.text}" if line.has_label else line.text
            line = replace(line, speaker=previous_speaker, text=text)
        previous_speaker = line.speaker
        speaker = corrections.merged_name(line.speaker)
        if speaker_key(speaker) in left_out:
            state.leave_out(f"{line.id} {line.speaker}: {line.text} {line.note}")
        else:
            yield replace(line, speaker=speaker)


def _collect_cues(state: ParseState) -> list[Cue]:
    """Turn the lines into cues with one spelling of each name, and report what exceeds a limit."""
    spellings: dict[str, str] = {}  # each speaker's name as it was first written
    cues: list[Cue] = []
    for line in _corrected_lines(state):
        if line.speaker:
            spelling = spellings.setdefault(_spelling_key(line), line.speaker)
            line = replace(line, speaker=spelling)
        if len(spellings) > limits.SPEAKERS:
            five_before = list(spellings.values())[-6:-1]
            state.report(
                line.number,
                f"{line.speaker!r} is one speaker more than the {limits.SPEAKERS} a script may "
                f"have (the latest: {', '.join(five_before)}). Check the names.",
            )
            break
        try:
            cues += cues_of(line)
        except InputError as error:
            state.report(line.number, str(error))
        if len(cues) > limits.TURNS:
            state.report(line.number, f"a script may have {limits.TURNS:,} turns. Split it.")
            break
    return cues


def _spelling_key(line: ScriptLine) -> str:
    """Return a key that is the same for all spellings of a name, such as "Ann" and "ANN."."""
    if line.has_exact_name:
        return line.speaker.casefold()
    return speaker_key(line.speaker)
