"""Converts the records of formats 1 and 2 to those of the current format."""

import hashlib
from collections.abc import Callable

import soundfile

from csm_core import limits
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.excerpts import matching_opening
from csm_core.studio.conversation.records import UNTITLED, Details, Speaker, Turn
from csm_core.studio.conversation.speakers import numbered_name
from csm_core.studio.conversation.take import (
    Excerpt,
    Extent,
    FollowedVoice,
    Generation,
    Recording,
    Section,
    StoredTake,
)
from csm_core.studio.conversation.values import digest_of, one_line
from csm_core.studio.conversation.voice import Voice, VoiceClip
from csm_core.studio.store.migration.old import (
    Json,
    OldConversation,
    is_speech,
    recording_file_of,
    start_of,
)

LengthOf = Callable[[str], int]  # the samples of a stored audio file, or 0 if it can't be read

#: The fields of an old take that are gone, or have another form now.
UNCOPIED_TAKE_FIELDS = ("original", "source", "words", "generation", "pieces")


def length_of_file(path: object) -> int:
    """Return an audio file's length in samples, or 0 if it can't be read."""
    try:
        return int(soundfile.info(path).frames)
    except (soundfile.SoundFileError, OSError):
        return 0


def convert_voice(old: Json) -> Voice:
    """Convert an old voice, which held running totals in the place of clips.

    Its "earlier" list held the voice's total length and transcript before each added clip.
    """
    clips = []
    samples_before = 0
    transcript_before = ""
    for total in [*old.get("earlier", ()), old]:
        words = total["transcript"].removeprefix(transcript_before)
        clips.append(VoiceClip(samples=total["samples"] - samples_before, transcript=words))
        samples_before = total["samples"]
        transcript_before = total["transcript"]
    return Voice(name=old["name"], audio=old["audio"], clips=tuple(clips))


class Converter:
    """Converts the states of one conversation: the present one, and those that undo leads to.

    Ids are made from the old records, so that each state gives the same thing the same id.
    """

    def __init__(self, present: OldConversation, length_of: LengthOf) -> None:
        self._take_numbers = {take_id: number for number, take_id in enumerate(present.takes)}
        recorded = [take for take in present.takes.values() if not take.get("generation")]
        self._section_by_file = {take["audio"]: _section_of(take) for take in recorded}
        self._recordings = _recordings_of(recorded, length_of)

    def convert(self, old: OldConversation) -> Conversation:
        """Convert a state that is whole."""
        conversation = Conversation()
        self.update(conversation, None, old)
        return conversation

    def update(
        self, conversation: Conversation, last: OldConversation | None, old: OldConversation
    ) -> None:
        """Change `conversation` from the conversion of the state `last` into that of `old`."""
        title = one_line(old.title)[: limits.NAME_CHARACTERS] or UNTITLED
        conversation.put(Details(title=title, independent=old.independent))
        for speaker in conversation.speakers[len(old.speakers) :]:
            conversation.remove(speaker)
        for speaker in _convert_speakers(old.speakers):
            conversation.put(speaker)

        takes_by_turn: dict[str, list[Json]] = {}
        for take in old.takes.values():
            takes_by_turn.setdefault(take["turn"], []).append(take)
        turns = []
        for turn_id in old.order:
            old_turn = old.turns[turn_id]
            old_takes = takes_by_turn.get(turn_id, [])
            if last and _is_unchanged(last, old_turn, old_takes):
                turns.append(conversation.turns[turn_id])
            else:
                turn = self._convert_turn(conversation, old_turn, old_takes)
                turns.append(_with_failure(turn, old_turn, old.failures.get(turn.id)))
        edits.arrange(conversation, turns)
        conversation.remove_unused_recordings()

    def _convert_turn(
        self, conversation: Conversation, old_turn: Json, old_takes: list[Json]
    ) -> Turn:
        """Put a turn's takes and their recordings into the conversation, and return the turn."""
        if not is_speech(old_turn):
            return Turn.model_validate(old_turn | {"speaker": None, "chosen": None})
        speaker_id = _speaker_id(old_turn.get("speaker", 0))
        turn = Turn.model_validate(old_turn | {"speaker": speaker_id, "chosen": None})
        for old_take in old_takes:
            take = self._convert_take(old_take, speaker_id)
            is_chosen = take.id == old_turn.get("chosen")
            if not take.generation:
                take = _with_transcript(take, old_turn.get("text", ""), is_chosen)
            turn = _with_take(turn, take, is_chosen)
            conversation.put(take)
            for section in take.sections:
                conversation.put(self._recordings[section.recording])
        return turn

    def _convert_take(self, old: Json, speaker_of_turn: str) -> StoredTake:
        fields = {name: value for name, value in old.items() if name not in UNCOPIED_TAKE_FIELDS}
        fields["number"] = self._take_numbers.get(old["id"], 0)
        pieces = old.get("pieces", ())
        if generation := old.get("generation"):
            fields["speaker"] = _speaker_id(generation["speaker"])
            fields["generation"] = self._convert_generation(generation)
            fields["pieces"] = pieces
            return StoredTake.model_validate(fields)
        source = old.get("source") or {}  # only a take that was cut from a recording had one
        fields["speaker"] = speaker_of_turn
        fields["sections"] = [_section_of(old)]
        fields["clarity"] = source.get("clarity", 0)
        fields["awaits_listening"] = not source
        for opening in pieces[:1]:  # a long recording's excerpt was its first piece
            fields["excerpt"] = Excerpt(samples=opening["stop"], heard=opening["text"] or None)
        return StoredTake.model_validate(fields)

    def _convert_generation(self, old: Json) -> Generation:
        fields = {name: value for name, value in old.items() if name != "speaker"}
        if voice_file := old["voice"]:
            section = self._section_by_file.get(voice_file)  # if the voice was a recorded take
            sections = (section,) if section else ()
            fields["voice"] = FollowedVoice(digest=digest_of(voice_file), sections=sections)
        return Generation.model_validate(fields)


def _recordings_of(recorded_takes: list[Json], length_of: LengthOf) -> dict[str, Recording]:
    """Make the recordings that these takes are cut from, by id. Old formats stored none."""
    last_takes: dict[str, Json] = {}
    used_lengths: dict[str, int] = {}  # the fallback for a file that can't be read
    for take in recorded_takes:
        section = _section_of(take)
        last_takes[section.recording] = take
        used_lengths[section.recording] = max(used_lengths.get(section.recording, 0), section.stop)
    recordings = {}
    for recording_id, take in last_takes.items():
        audio = recording_file_of(take)
        length = max(length_of(audio), used_lengths[recording_id])
        whole = Extent(start=0, stop=length, offset=0)
        recordings[recording_id] = Recording(
            id=recording_id, audio=audio, extents=(whole,), original=take.get("original")
        )
    return recordings


def _with_take(turn: Turn, take: StoredTake, is_chosen: bool) -> Turn:
    """Return the turn with its `chosen`, `recorded` and `text` set for one more of its takes."""
    if is_chosen:
        # A turn's empty text used to mean "the chosen take's words". Now it means that only if the
        # take is recorded.
        if take.generation:
            return turn.replace(chosen=take.id, text=turn.text or take.text)
        return turn.replace(chosen=take.id, recorded=take.id, text="")
    # Unless a recording is chosen, the latest one counts as the one that was chosen last.
    has_chosen_recording = turn.recorded is not None and turn.recorded == turn.chosen
    if take.generation or has_chosen_recording:
        return turn
    return turn.replace(recorded=take.id)


def _with_failure(turn: Turn, old_turn: Json, old_failure: Json | None) -> Turn:
    """Return the turn, marked with its old failure if that still applies."""
    if old_failure and old_failure["state"] == _old_digest(old_turn):
        return turn.failed(old_failure["cause"])
    return turn


def _with_transcript(take: StoredTake, text_of_turn: str, is_chosen: bool) -> StoredTake:
    """Return a recorded take with its whole transcript.

    The old formats spread that over the take, its turn and its excerpt.
    """
    excerpt_words = take.excerpt.heard if take.excerpt else None
    if text_of_turn and (is_chosen or not take.text):  # Typed words were stored in the turn.
        take = take.replace(text=text_of_turn, is_typed=True)
    elif take.text and excerpt_words:  # A person could also correct the excerpt's words.
        opening = matching_opening(take.text, excerpt_words)
        if take.text.startswith(opening) and opening != excerpt_words:
            text = excerpt_words + take.text.removeprefix(opening)
            take = take.replace(text=text, is_typed=True)
    return take.replace(awaits_listening=take.awaits_listening and is_chosen and not take.text)


def _convert_speakers(old: list[Json]) -> list[Speaker]:
    """Convert the cast. A speaker whose name is empty, or is an earlier one's, is numbered."""
    names = [one_line(fields["name"]) for fields in old]
    reserved = {name.casefold() for name in names}
    speakers: list[Speaker] = []
    for number, (fields, name) in enumerate(zip(old, names, strict=True)):
        is_repeated = any(speaker.name.casefold() == name.casefold() for speaker in speakers)
        if not name or is_repeated:
            name = numbered_name(number + 1, reserved)
            reserved.add(name.casefold())
        voice = convert_voice(fields["voice"]) if fields.get("voice") else None
        converted = {"id": _speaker_id(number), "position": number, "name": name, "voice": voice}
        speakers.append(Speaker.model_validate(fields | converted))
    return speakers


def _is_unchanged(last: OldConversation, turn: Json, takes: list[Json]) -> bool:
    """Tell whether a turn and its takes are the same as in the state `last`.

    Comparing identity is enough, since states share the objects that a step doesn't change.
    """
    is_same_turn = last.turns.get(turn["id"]) is turn
    return is_same_turn and all(last.takes.get(take["id"]) is take for take in takes)


def _section_of(take: Json) -> Section:
    """Return the section of its recording that an old recorded take holds."""
    recording_id = _id_for(f"{recording_file_of(take)} {take.get('original')}")
    start = start_of(take)
    return Section(recording=recording_id, start=start, stop=start + take["samples"])


def _speaker_id(number: int) -> str:
    return _id_for(f"speaker {number}")


def _id_for(description: str) -> str:
    """Derive an id that is always the same for the same description."""
    return hashlib.sha256(description.encode()).hexdigest()[:12]


def _old_digest(turn: Json) -> str:
    """Return the digest by which format 2 knew that a failure still applied to a turn."""
    state = repr((turn.get("speaker"), turn.get("text"), turn.get("spoken"), turn.get("chosen")))
    return hashlib.sha256(state.encode()).hexdigest()[:16]
