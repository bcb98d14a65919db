"""A conversation as a script, and back. A line keeps its takes through an edit of the script."""

import re
from collections import Counter
from dataclasses import replace
from typing import Literal

from rapidfuzz.distance import Levenshtein

from csm_core import limits
from csm_core.errors import ConflictError, InputError
from csm_core.studio.conversation.alignment import CORRECTED, align, likeness
from csm_core.studio.conversation.casting import cast_all, voices_by_name
from csm_core.studio.conversation.schema import Conversation, Speaker, Turn
from csm_core.studio.store.workspace import Workspace
from csm_core.studio.voices.library import Library
from csm_core.text.script.columns import parse_columns
from csm_core.text.script.cues import Cue
from csm_core.text.script.reader import Script, read_script
from csm_core.text.script.writer import write_script

#: For a recorded line that has been given other words: correct its transcript, or speak it anew.
#: Any answer also agrees to remove the recordings that the script no longer has.
Rewording = Literal["correct", "respeak", "remove"]
MISHEARD_WORDS = 2  # that can be changed in a recording without the question


def as_script(conversation: Conversation) -> str:
    return write_script(_cues(conversation))


def read_over(conversation: Conversation, text: str, format: str = "", columns: str = "") -> Script:
    """As a new version of the conversation's script."""
    return read_script(text, _cues(conversation), format, parse_columns(columns))


def edit_script(
    library: Library,
    workspace: Workspace,
    conversation_id: str,
    script: str,
    was: str | None,
    rewording: Rewording | None = None,
    title: str | None = None,
    page: str = "",
    format: str = "",
    columns: str = "",
) -> Script:
    """`was` is the script that the person began with, so that nothing newer goes unseen."""
    before = workspace.conversations.get(conversation_id)
    old = _cues(before)
    if was is not None and was != write_script(old):
        raise _changed_meanwhile()
    # This can take seconds, so the workspace is locked only afterwards.
    read = read_over(before, script, format, columns)
    edit = ScriptEdit(before, read.cues, rewording)
    voices = voices_by_name(library, workspace, workspace, edit.newcomers)
    with workspace.conversations.edit(conversation_id, "script", page) as conversation:
        if (
            conversation.order != before.order
            or _cues(conversation) != old
            or _names(conversation) != _names(before)
        ):
            raise _changed_meanwhile()
        edit.apply(conversation)
        cast_all(conversation, voices)
        conversation.title = title or conversation.title
    return read


class ScriptEdit:
    """Which turn each cue is, and which speaker each name."""

    def __init__(
        self, conversation: Conversation, cues: list[Cue], rewording: Rewording | None = None
    ) -> None:
        self._cues, old = cues, _cues(conversation)
        self._names = _cast(conversation, old, cues)
        self._numbers = {name.casefold(): number for number, name in enumerate(self._names)}
        renamed = dict(zip(_names(conversation), self._names, strict=False))
        old = [replace(cue, speaker=renamed.get(cue.speaker, "")) for cue in old]
        origins = align(_folded(old), _folded(cues))
        turns = conversation.in_order()
        self._origins = [None if place is None else turns[place].id for place in origins]
        kept = [
            (n, old[place], turns[place]) for n, place in enumerate(origins) if place is not None
        ]
        self._same_words = {n for n, cue, _ in kept if cue.text == cues[n].text}

        reworded = [
            n
            for n, cue, turn in kept
            if conversation.recording_of(turn) and _is_reworded(cue, cues[n])
        ]
        gone = set(conversation.turns).difference(self._origins)
        lost = sum(bool(conversation.recording_of(conversation.turns[turn])) for turn in gone)
        removes = f"This script removes {lost} recording{'s' * (lost > 1)}. " * bool(lost)
        if lost and not (reworded or rewording):
            raise ConflictError(removes.strip(), {"Go on without them": "remove"})
        if reworded and rewording not in ("correct", "respeak"):
            first = cues[reworded[0]]
            more = f", and {len(reworded) - 1} more have too" if len(reworded) > 1 else ""
            raise ConflictError(
                f"{removes}A recording now has other words ("
                f"{first.speaker}: {first.text[:60]}){more}. "
                "Choose whether that corrects its transcript, or is to be spoken anew.",
                {"Correct the transcript": "correct", "Speak it anew": "respeak"},
            )
        self._respoken = set(reworded if rewording == "respeak" else ())

        #: The new names of speakers who have no sound to keep, or only their old name's voice.
        known = {name.casefold() for name in _names(conversation)}
        sounding = {
            turn.speaker
            for n, cue, turn in kept
            if turn.kind == "speech"
            and likeness(cue.text, cues[n].text) >= CORRECTED
            and (turn.chosen or conversation.speakers[turn.speaker].has_voice)
        }
        sounding -= {
            number
            for number, speaker in enumerate(conversation.speakers)
            if speaker.voice and speaker.voice.name.casefold() == speaker.name.casefold()
        }
        self.newcomers = [
            name
            for n, name in enumerate(self._names)
            if name.casefold() not in known and n not in sounding
        ]

    def apply(self, conversation: Conversation) -> None:
        speakers = [*conversation.speakers, *[Speaker(name="")] * len(self._names)]
        conversation.speakers = tuple(
            speaker.replace(name=name) for speaker, name in zip(speakers, self._names, strict=False)
        )
        turns = []
        for index, (cue, origin) in enumerate(zip(self._cues, self._origins, strict=True)):
            turn = conversation.turns[origin] if origin else Turn()
            fields = {name: value for name, value in vars(cue).items() if value is not None}
            fields |= {"speaker": self._numbers.get(cue.speaker.casefold(), 0)}
            # The turn's own text may have line breaks, or be empty for "as Whisper heard it".
            fields |= {"text": turn.text} if index in self._same_words else {"spoken": ""}
            turns.append(
                turn.replace(**fields | ({"chosen": None} if index in self._respoken else {}))
            )
        conversation.turns = {turn.id: turn for turn in turns}
        conversation.order = tuple(conversation.turns)


def _cast(conversation: Conversation, old: list[Cue], new: list[Cue]) -> list[str]:
    """The name in each place of the cast. A new name takes the place of one that has gone."""
    wanted = {cue.speaker.casefold(): cue.speaker for cue in new if cue.speaker}
    if any(len(name) > limits.NAME_CHARACTERS for name in wanted.values()):
        raise InputError(f"A speaker's name may have {limits.NAME_CHARACTERS} characters.")
    names = _names(conversation)
    gone = [name for name in names if wanted.pop(name.casefold(), None) is None]
    if gone and wanted:
        # First for the one whose lines it has; then in the order in which they first speak.
        origins = align(*([replace(cue, speaker="") for cue in cues] for cues in (old, new)))
        votes = Counter[tuple[str, str]]()
        for cue, place in zip(new, origins, strict=True):
            if place is not None and likeness(old[place].text, cue.text) >= CORRECTED:
                votes[old[place].speaker, cue.speaker.casefold()] += 1
        by_entrance = dict.fromkeys([*(cue.speaker for cue in old), *gone])
        pairs = [pair for pair, _ in votes.most_common()]
        for former, key in [*pairs, *((name, key) for name in by_entrance for key in wanted)]:
            if former in gone and key in wanted:
                gone.remove(former)
                names[names.index(former)] = wanted.pop(key)
    return [*names, *wanted.values()]


def _is_reworded(old: Cue, new: Cue) -> bool:
    """More than the correction of a transcript, or of who spoke."""
    if old.text in ("", new.text):
        return False
    before, after = (re.findall(r"\w+", cue.text.casefold()) for cue in (old, new))
    return (
        old.speaker.casefold() != new.speaker.casefold()
        or likeness(old.text, new.text) < CORRECTED
        or Levenshtein.distance(before, after) > max(MISHEARD_WORDS, len(before) // 10)
    )


def _names(conversation: Conversation) -> list[str]:
    return [speaker.name for speaker in conversation.speakers]


def _folded(cues: list[Cue]) -> list[Cue]:
    return [replace(cue, speaker=cue.speaker.casefold()) for cue in cues]


def _cues(conversation: Conversation) -> list[Cue]:
    cues = []
    for turn in conversation.in_order():
        text = " ".join(conversation.text_of(turn).split())
        if turn.kind == "speech":
            name = conversation.speakers[turn.speaker].name
            cues.append(Cue("speech", text, name, turn.note, line_id=turn.line_id))
        else:
            cues.append(
                Cue(turn.kind, text, "", "", round(turn.seconds, 6), turn.is_relative, turn.line_id)
            )
    return cues


def _changed_meanwhile() -> InputError:
    return InputError("The conversation has changed in this very moment. Apply the script again.")
