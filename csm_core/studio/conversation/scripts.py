"""A conversation as a script, and back. A line keeps its takes through an edit of the script."""

import re
from collections import Counter
from dataclasses import replace
from typing import Literal

from rapidfuzz.distance import Levenshtein

from csm_core import limits
from csm_core.errors import ConflictError, InputError
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.alignment import CORRECTED, align, likeness
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.records import Speaker, Turn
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


def conversation_of(cues: list[Cue]) -> Conversation:
    """Make a new conversation of a script's cues."""
    conversation = Conversation.blank()
    ScriptEdit(conversation, cues).apply(conversation)
    return conversation


class ScriptEdit:
    """Which turn each cue is, and which speaker each name."""

    def __init__(
        self, conversation: Conversation, cues: list[Cue], rewording: Rewording | None = None
    ) -> None:
        self._cues, old = cues, _cues(conversation)
        self._basis = _basis(conversation)
        self._names = _cast(conversation, old, cues)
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
            if conversation.chosen_if_recorded(turn)
            and not turn.text
            and _is_reworded(cue, cues[n])
        ]
        gone = set(conversation.turns).difference(self._origins)
        lost = len(gone & _recorded(conversation))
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
            conversation.speaker_number(turn.speaker)
            for n, cue, turn in kept
            if turn.kind == "speech"
            and likeness(cue.text, cues[n].text) >= CORRECTED
            and (turn.chosen or conversation.speaker(turn.speaker).has_voice)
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

    def still_fits(self, conversation: Conversation) -> bool:
        """Tell whether all that the script was matched with is still as it was."""
        return _basis(conversation) == self._basis

    def apply(self, conversation: Conversation) -> None:
        speaker_ids = self._apply_cast(conversation)
        turns = []
        for index, (cue, origin) in enumerate(zip(self._cues, self._origins, strict=True)):
            speaker_id = speaker_ids[cue.speaker.casefold()] if cue.kind == "speech" else None
            if origin:
                self._apply_line(conversation, index, origin, speaker_id)
                turn = conversation.turns[origin]
            else:
                turn = Turn(kind=cue.kind, speaker=speaker_id, text=cue.text)
            turns.append(
                turn.replace(
                    note=cue.note,
                    seconds=cue.seconds,
                    is_relative=cue.is_relative,
                    line_id=cue.line_id,
                    speed=turn.speed if cue.speed is None else cue.speed,
                    gain=turn.gain if cue.gain is None else cue.gain,
                )
            )
        edits.arrange(conversation, turns)

    def _apply_cast(self, conversation: Conversation) -> dict[str, str]:
        """Rename and add speakers, and return their ids by their names in lower case."""
        old = list(conversation.speakers)
        for speaker, name in zip(old, self._names, strict=False):
            conversation.put(speaker.replace(name=name))
        for position, name in enumerate(self._names[len(old) :], start=old[-1].position + 1):
            conversation.put(Speaker(position=position, name=name))
        speakers = zip(self._names, conversation.speakers, strict=True)
        return {"": old[0].id} | {name.casefold(): speaker.id for name, speaker in speakers}

    def _apply_line(
        self, conversation: Conversation, index: int, turn_id: str, speaker_id: str | None
    ) -> None:
        """Give a turn that stays the words and the speaker of its cue."""
        text = self._cues[index].text
        turn = conversation.turns[turn_id]
        if index in self._respoken:
            edits.change_turn(conversation, turn_id, chosen=None, text=text, spoken="")
        elif index not in self._same_words:  # else the turn keeps its line breaks
            if conversation.chosen_if_recorded(turn):
                edits.set_text(conversation, turn_id, text)
            else:
                edits.change_turn(conversation, turn_id, text=text, spoken="")
        if speaker_id and speaker_id != turn.speaker:
            edits.give(conversation, speaker_id, turn_id)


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


def _basis(conversation: Conversation) -> tuple[object, ...]:
    order = list(conversation.order)
    return order, _cues(conversation), _names(conversation), _recorded(conversation)


def _recorded(conversation: Conversation) -> set[str]:
    """Return the ids of the turns whose chosen takes are recordings."""
    return {
        turn.id for turn in conversation.turns.values() if conversation.chosen_if_recorded(turn)
    }


def _folded(cues: list[Cue]) -> list[Cue]:
    return [replace(cue, speaker=cue.speaker.casefold()) for cue in cues]


def _cues(conversation: Conversation) -> list[Cue]:
    cues = []
    for turn in conversation.in_order():
        text = " ".join(conversation.text_of(turn).split())
        if turn.kind == "speech":
            name = conversation.speaker_name(turn.speaker)
            cues.append(Cue("speech", text, name, turn.note, line_id=turn.line_id))
        else:
            kind: Literal["direction", "pause"] = "pause" if turn.kind == "pause" else "direction"
            seconds = round(turn.seconds, 6)
            cues.append(Cue(kind, text, "", "", seconds, turn.is_relative, turn.line_id))
    return cues
