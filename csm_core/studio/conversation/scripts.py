"""Converts a conversation to a script and back. A line keeps its takes when a script is edited."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal, NamedTuple

from rapidfuzz.distance import Levenshtein

from csm_core import limits
from csm_core.errors import ConflictError, InputError
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.alignment import MIN_CORRECTION_SIMILARITY, align, similarity
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.records import Speaker, Turn
from csm_core.text.script.columns import parse_columns
from csm_core.text.script.cues import Cue
from csm_core.text.script.reader import read_script
from csm_core.text.script.speakers import NO_CORRECTIONS, SpeakerCorrections
from csm_core.text.script.summary import Script
from csm_core.text.script.writer import write_script

#: The person's answer when a recorded line has been given other words: correct its transcript, or
#: speak it anew. Any answer also agrees to remove the recordings that the script no longer has.
Rewording = Literal["correct", "respeak", "remove"]

# A transcript is corrected without that question if at most MAX_CORRECTED_WORDS words change, or
# one word in every WORDS_PER_CORRECTION, whichever allows more.
MAX_CORRECTED_WORDS = 2
WORDS_PER_CORRECTION = 10

QUOTED_CHARACTERS = 60  # of a line, in the question


def as_script(conversation: Conversation) -> str:
    """Write the conversation as the text of a script."""
    return write_script(_cues_of(conversation))


@dataclass(frozen=True)
class ReadAs:
    """Holds what a person has said about how a script is to be read."""

    format: str = ""
    columns: str = ""  # such as "speaker=2, text=Line"
    corrections: SpeakerCorrections = NO_CORRECTIONS


AS_DETECTED = ReadAs()


def read_edited_script(conversation: Conversation, text: str, read_as: ReadAs) -> Script:
    """Read a text as a new version of the conversation's script.

    The conversation's own speaker names and long lines are accepted, even where a new script's
    wouldn't be.
    """
    columns = parse_columns(read_as.columns)
    return read_script(text, _cues_of(conversation), read_as.format, columns, read_as.corrections)


def read_to_render(text: str, read_as: ReadAs, voiced: Sequence[str]) -> Script:
    """Read a script that stands alone. `voiced` are the names that have been given voices.

    Nobody sees a preview here, so a correction of a label that the script lacks is refused.
    """
    columns = parse_columns(read_as.columns)
    script = read_script(text, (), read_as.format, columns, read_as.corrections, voiced)
    read_as.corrections.check_names(script.found)
    return script


def conversation_of(cues: list[Cue]) -> Conversation:
    """Make a new conversation of a script's cues."""
    conversation = Conversation.blank()
    ScriptEdit(conversation, cues).apply(conversation)
    return conversation


class _KeptTurn(NamedTuple):
    """A turn of the conversation that the new script still has."""

    turn: Turn
    old_cue: Cue  # with its speaker already renamed as in the new script
    new_cue: Cue


class ScriptEdit:
    """A plan to change a conversation so that it follows a script.

    Making the plan matches each cue with a turn and each name with a speaker, and changes nothing.
    That can be slow, so it is separate from `apply`. `still_fits` tells if the plan is still valid.
    """

    def __init__(
        self, conversation: Conversation, cues: list[Cue], rewording: Rewording | None = None
    ) -> None:
        """Make the plan, or raise a ConflictError if the person must first choose a `rewording`."""
        self._cues = cues
        self._basis = _basis(conversation)
        old_cues = _cues_of(conversation)
        self._names = _new_cast(conversation, old_cues, cues)  # in the order of the cast
        new_name_of = dict(zip(_speaker_names(conversation), self._names, strict=False))
        old_cues = [replace(cue, speaker=new_name_of.get(cue.speaker, "")) for cue in old_cues]

        turns = conversation.in_order()
        self._turn_ids: list[str | None] = []  # for each cue; None if it needs a new turn
        kept: list[_KeptTurn] = []
        origins = align(_with_folded_names(old_cues), _with_folded_names(cues))
        for cue, origin in zip(cues, origins, strict=True):
            if origin is None:
                self._turn_ids.append(None)
            else:
                self._turn_ids.append(turns[origin].id)
                kept.append(_KeptTurn(turns[origin], old_cues[origin], cue))

        reworded = [line for line in kept if _is_reworded_recording(conversation, line)]
        removed_recordings = _recorded_turn_ids(conversation).difference(self._turn_ids)
        _ask_about_recordings(reworded, len(removed_recordings), rewording)

        self._turns_with_same_text = {turn.id for turn, old, new in kept if old.text == new.text}
        self._turns_to_respeak: set[str] = set()
        if rewording == "respeak":
            self._turns_to_respeak = {line.turn.id for line in reworded}
        #: The new names for which the library's voice of the same name should be cast.
        self.newcomers = _newcomers(conversation, self._names, kept)

    def still_fits(self, conversation: Conversation) -> bool:
        """Tell whether the parts of the conversation that the plan relies on are unchanged."""
        return _basis(conversation) == self._basis

    def apply(self, conversation: Conversation) -> None:
        """Change the conversation's cast and turns to those of the script."""
        speaker_ids = self._apply_cast(conversation)
        turns = []
        for cue, turn_id in zip(self._cues, self._turn_ids, strict=True):
            speaker_id = speaker_ids[cue.speaker.casefold()] if cue.kind == "speech" else None
            if turn_id:
                self._apply_text(conversation, turn_id, cue.text)
                if speaker_id and speaker_id != conversation.turns[turn_id].speaker:
                    edits.reassign(conversation, speaker_id, turn_id)
                turn = conversation.turns[turn_id]
            else:
                turn = Turn(kind=cue.kind, speaker=speaker_id, text=cue.text)
            turns.append(_with_settings_of(cue, turn))
        edits.arrange(conversation, turns)

    def _apply_cast(self, conversation: Conversation) -> dict[str, str]:
        """Rename and add speakers, and return their ids by their casefolded names."""
        old_cast = list(conversation.speakers)
        for speaker, name in zip(old_cast, self._names, strict=False):
            conversation.put(speaker.replace(name=name))
        added_names = self._names[len(old_cast) :]
        for position, name in enumerate(added_names, start=old_cast[-1].position + 1):
            conversation.put(Speaker(position=position, name=name))

        speaker_ids = {"": old_cast[0].id}  # a line with no name goes to the first speaker
        for name, speaker in zip(self._names, conversation.speakers, strict=True):
            speaker_ids[name.casefold()] = speaker.id
        return speaker_ids

    def _apply_text(self, conversation: Conversation, turn_id: str, text: str) -> None:
        """Give a kept turn the words of its cue."""
        if turn_id in self._turns_with_same_text:
            return  # so that it keeps its line breaks, which a cue lacks
        if turn_id in self._turns_to_respeak:
            edits.change_turn(conversation, turn_id, chosen=None, text=text, spoken="")
        elif conversation.chosen_if_recorded(conversation.turns[turn_id]):
            edits.set_text(conversation, turn_id, text)
        else:
            edits.change_turn(conversation, turn_id, text=text, spoken="")


def _with_settings_of(cue: Cue, turn: Turn) -> Turn:
    """Return the turn with all that its cue sets beside the words and the speaker."""
    return turn.replace(
        note=cue.note,
        seconds=cue.seconds,
        is_relative=cue.is_relative,
        line_id=cue.line_id,
        speed=turn.speed if cue.speed is None else cue.speed,
        gain=turn.gain if cue.gain is None else cue.gain,
    )


# The cast


def _new_cast(conversation: Conversation, old_cues: list[Cue], new_cues: list[Cue]) -> list[str]:
    """Return the name for each place of the cast.

    A new name takes the place of a speaker whom the script no longer names, or else is appended.
    """
    script_names = {cue.speaker.casefold(): cue.speaker for cue in new_cues if cue.speaker}
    if any(len(name) > limits.NAME_CHARACTERS for name in script_names.values()):
        raise InputError(f"A speaker's name may have {limits.NAME_CHARACTERS} characters.")
    names = _speaker_names(conversation)
    known = {name.casefold() for name in names}
    unused = [name for name in names if name.casefold() not in script_names]
    added = {folded: name for folded, name in script_names.items() if folded not in known}
    if unused and added:
        # A new name goes first to the speaker whose lines it has. The others are paired in the
        # order in which they first speak.
        renames = _renames_by_shared_lines(old_cues, new_cues)
        by_entrance = dict.fromkeys([cue.speaker for cue in old_cues] + unused)
        renames.extend(product(by_entrance, added))
        for old_name, folded in renames:
            if old_name in unused and folded in added:
                unused.remove(old_name)
                names[names.index(old_name)] = added.pop(folded)
    return names + list(added.values())


def _renames_by_shared_lines(old_cues: list[Cue], new_cues: list[Cue]) -> list[tuple[str, str]]:
    """List each old name and casefolded new name that share lines, those with the most first."""
    origins = align(_without_names(old_cues), _without_names(new_cues))
    shared_lines: Counter[tuple[str, str]] = Counter()
    for new_cue, origin in zip(new_cues, origins, strict=True):
        if origin is not None and _has_similar_text(old_cues[origin], new_cue):
            shared_lines[old_cues[origin].speaker, new_cue.speaker.casefold()] += 1
    return [rename for rename, _ in shared_lines.most_common()]


def _newcomers(conversation: Conversation, names: list[str], kept: list[_KeptTurn]) -> list[str]:
    """List the new names whose speakers have no existing sound, and so may get a library voice.

    A renamed speaker has a sound if they keep a line, and that line has a take or they have a
    voice. A speaker whose voice has the same name as they had counts as having no sound.
    """
    numbers_with_sound = set()
    for turn, old_cue, new_cue in kept:
        is_same_line = turn.kind == "speech" and _has_similar_text(old_cue, new_cue)
        if is_same_line and (turn.chosen or conversation.speaker(turn.speaker).has_voice):
            numbers_with_sound.add(conversation.speaker_number(turn.speaker))
    for number, speaker in enumerate(conversation.speakers):
        if speaker.voice and speaker.voice.name.casefold() == speaker.name.casefold():
            numbers_with_sound.discard(number)
    known = {name.casefold() for name in _speaker_names(conversation)}
    return [
        name
        for number, name in enumerate(names)
        if name.casefold() not in known and number not in numbers_with_sound
    ]


def _speaker_names(conversation: Conversation) -> list[str]:
    return [speaker.name for speaker in conversation.speakers]


# Recorded turns


def _is_reworded_recording(conversation: Conversation, kept: _KeptTurn) -> bool:
    """Tell whether the script changes a recorded turn's words by more than a small correction.

    A change of only the speaker is a correction too. A change of both words and speaker is not.
    """
    turn, old_cue, new_cue = kept
    shows_transcript = conversation.chosen_if_recorded(turn) and not turn.text
    if not shows_transcript or old_cue.text in ("", new_cue.text):
        return False
    if old_cue.speaker.casefold() != new_cue.speaker.casefold():
        return True
    if not _has_similar_text(old_cue, new_cue):
        return True
    old_words = re.findall(r"\w+", old_cue.text.casefold())
    new_words = re.findall(r"\w+", new_cue.text.casefold())
    allowance = max(MAX_CORRECTED_WORDS, len(old_words) // WORDS_PER_CORRECTION)
    return Levenshtein.distance(old_words, new_words) > allowance


def _ask_about_recordings(
    reworded: list[_KeptTurn], removed_count: int, answer: Rewording | None
) -> None:
    """Raise a question if the script rewords or removes recordings, and the answer is missing."""
    removal = ""
    if removed_count:
        noun = "recordings" if removed_count > 1 else "recording"
        removal = f"This script removes {removed_count} {noun}. "
    if reworded and answer not in ("correct", "respeak"):
        first = reworded[0].new_cue
        more = f", and {len(reworded) - 1} more have too" if len(reworded) > 1 else ""
        raise ConflictError(
            f"{removal}A recording now has other words "
            f"({first.speaker}: {first.text[:QUOTED_CHARACTERS]}){more}. "
            "Choose whether that corrects its transcript, or is to be spoken anew.",
            {"Correct the transcript": "correct", "Speak it anew": "respeak"},
        )
    if removal and not answer:
        raise ConflictError(removal.strip(), {"Go on without them": "remove"})


def _recorded_turn_ids(conversation: Conversation) -> set[str]:
    """Return the ids of the turns whose chosen takes are recordings."""
    turns = conversation.turns.values()
    return {turn.id for turn in turns if conversation.chosen_if_recorded(turn)}


# Cues


def _basis(conversation: Conversation) -> tuple[object, ...]:
    """Return all of a conversation that a ScriptEdit depends on, for comparison."""
    return (
        list(conversation.order),
        _cues_of(conversation),
        _speaker_names(conversation),
        _recorded_turn_ids(conversation),
    )


def _cues_of(conversation: Conversation) -> list[Cue]:
    """Return a cue for each turn, with its text on one line."""
    cues = []
    for turn in conversation.in_order():
        text = " ".join(conversation.text_of(turn).split())
        if turn.kind == "speech":
            name = conversation.speaker_name(turn.speaker)
            cue = Cue("speech", text, speaker=name, note=turn.note, line_id=turn.line_id)
        else:
            cue = Cue(
                "pause" if turn.kind == "pause" else "direction",
                text,
                seconds=round(turn.seconds, 6),
                is_relative=turn.is_relative,
                line_id=turn.line_id,
            )
        cues.append(cue)
    return cues


def _has_similar_text(old: Cue, new: Cue) -> bool:
    return similarity(old.text, new.text) >= MIN_CORRECTION_SIMILARITY


def _with_folded_names(cues: list[Cue]) -> list[Cue]:
    return [replace(cue, speaker=cue.speaker.casefold()) for cue in cues]


def _without_names(cues: list[Cue]) -> list[Cue]:
    return [replace(cue, speaker="") for cue in cues]
