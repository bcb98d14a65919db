"""Converts the records of formats 1 and 2 to those of today."""

import hashlib
from collections.abc import Callable
from itertools import count

import soundfile

from csm_core import limits
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.excerpts import opening_like
from csm_core.studio.conversation.records import UNTITLED, Details, Speaker, Turn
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
from csm_core.studio.store.migration.old import Json, OldConversation, recording_file_of, start_of

LengthOf = Callable[[str], int]  # the samples of a stored audio file, or 0 if it can't be read


def length_of_file(path: object) -> int:
    try:
        return int(soundfile.info(path).frames)
    except (soundfile.SoundFileError, OSError):
        return 0


def convert_voice(old: Json) -> Voice:
    """An old voice noted how long it had been, and what it had said, before each added clip."""
    clips = []
    samples, transcript = 0, ""
    for so_far in [*old.get("earlier", ()), old]:
        words = so_far["transcript"].removeprefix(transcript)
        clips.append(VoiceClip(samples=so_far["samples"] - samples, transcript=words))
        samples, transcript = so_far["samples"], so_far["transcript"]
    return Voice(name=old["name"], audio=old["audio"], clips=tuple(clips))


class Converter:
    """Converts the states of one conversation: the present one, and those that undo leads to.

    Ids are made from the old records, so that each state gives the same thing the same id.
    """

    def __init__(self, present: OldConversation, length_of: LengthOf) -> None:
        self._numbers = {take_id: number for number, take_id in enumerate(present.takes)}
        self._recordings: dict[str, Recording] = {}
        self._sections: dict[str, Section] = {}  # by the audio file of a recorded take
        ends: dict[str, int] = {}
        recorded = [take for take in present.takes.values() if not take.get("generation")]
        for take in recorded:
            section = _section_of(take)
            self._sections[take["audio"]] = section
            ends[section.recording] = max(ends.get(section.recording, 0), section.stop)
        for take in {_section_of(take).recording: take for take in recorded}.values():
            recording_id = _section_of(take).recording
            audio = recording_file_of(take)
            whole = Extent(start=0, stop=max(length_of(audio), ends[recording_id]), offset=0)
            self._recordings[recording_id] = Recording(
                id=recording_id, audio=audio, extents=(whole,), original=take.get("original")
            )

    def convert(self, old: OldConversation) -> Conversation:
        """Convert a state that is whole."""
        conversation = Conversation()
        self.update(conversation, None, old)
        return conversation

    def update(
        self, conversation: Conversation, last: OldConversation | None, old: OldConversation
    ) -> None:
        """Change the conversion of the state `last` into that of the state `old`."""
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
            takes = takes_by_turn.get(turn_id, [])
            if last and _is_unchanged(last, old.turns[turn_id], takes):
                turns.append(conversation.turns[turn_id])
            else:
                turns.append(self._convert_turn(conversation, old, old.turns[turn_id], takes))
        edits.arrange(conversation, turns)
        conversation.remove_unused_recordings()

    def _convert_turn(
        self, conversation: Conversation, old: OldConversation, fields: Json, takes: list[Json]
    ) -> Turn:
        """Put a turn's takes into the conversation, and return the turn."""
        is_speech = fields.get("kind", "speech") == "speech"
        speaker_id = _speaker_id(fields.get("speaker", 0)) if is_speech else None
        turn = Turn.model_validate(fields | {"speaker": speaker_id, "chosen": None})
        for old_take in takes if is_speech else ():
            take = self._convert_take(old_take, speaker_id)
            is_chosen = take.id == fields.get("chosen")
            if is_chosen:
                turn = turn.replace(chosen=take.id)
            if not take.generation:
                take = _with_its_words(take, fields.get("text", ""), is_chosen)
                if is_chosen or turn.recorded is None or turn.recorded != turn.chosen:
                    turn = turn.replace(recorded=take.id)
            if is_chosen:  # an empty text stood for the take's, and now only a recording's does
                turn = turn.replace(text=(turn.text or take.text) if take.generation else "")
            conversation.put(take)
            for section in take.sections:
                conversation.put(self._recordings[section.recording])
        failure = old.failures.get(turn.id)
        if failure and failure["state"] == _old_state(fields):
            turn = turn.failed(failure["cause"])
        return turn

    def _convert_take(self, old: Json, turns_speaker: str | None) -> StoredTake:
        dropped = ("original", "source", "words", "generation", "pieces")
        fields = {name: value for name, value in old.items() if name not in dropped}
        fields["number"] = self._numbers.get(old["id"], 0)
        if generation := old.get("generation"):
            fields["speaker"] = _speaker_id(generation["speaker"])
            fields["generation"] = self._convert_generation(generation)
            fields["pieces"] = old.get("pieces", ())
            return StoredTake.model_validate(fields)
        source = old.get("source") or {}
        fields["speaker"] = turns_speaker
        fields["sections"] = [_section_of(old)]
        fields["clarity"] = source.get("clarity", 0)
        fields["awaits_listening"] = not source
        for opening in old.get("pieces", ())[:1]:
            fields["excerpt"] = Excerpt(samples=opening["stop"], heard=opening["text"] or None)
        return StoredTake.model_validate(fields)

    def _convert_generation(self, old: Json) -> Generation:
        fields = {name: value for name, value in old.items() if name != "speaker"}
        if audio := old["voice"]:
            sections = (self._sections[audio],) if audio in self._sections else ()
            fields["voice"] = FollowedVoice(digest=digest_of(audio), sections=sections)
        return Generation.model_validate(fields)


def _with_its_words(take: StoredTake, turns_text: str, is_chosen: bool) -> StoredTake:
    """Gather a recording's words, which were kept in three places, in its take."""
    if turns_text and (is_chosen or not take.text):  # what a person typed stood in the turn
        take = take.replace(text=turns_text, is_typed=True)
    elif take.text and take.excerpt and take.excerpt.heard:  # they could correct the excerpt's too
        opening = opening_like(take.text, take.excerpt.heard)
        if take.text.startswith(opening) and opening != take.excerpt.heard:
            text = take.excerpt.heard + take.text.removeprefix(opening)
            take = take.replace(text=text, is_typed=True)
    return take.replace(awaits_listening=take.awaits_listening and is_chosen and not take.text)


def _convert_speakers(old: list[Json]) -> list[Speaker]:
    """A speaker whose name is empty, or is another's too, gets a numbered one."""
    names = [one_line(fields["name"]) for fields in old]
    reserved = {name.casefold() for name in names}
    speakers: list[Speaker] = []
    for number, (fields, name) in enumerate(zip(old, names, strict=True)):
        if not name or name.casefold() in (speaker.name.casefold() for speaker in speakers):
            numbered = (f"Speaker {other}" for other in count(number + 1))
            name = next(one for one in numbered if one.casefold() not in reserved)
            reserved.add(name.casefold())
        voice = convert_voice(fields["voice"]) if fields.get("voice") else None
        new = {"id": _speaker_id(number), "position": number, "name": name, "voice": voice}
        speakers.append(Speaker.model_validate(fields | new))
    return speakers


def _is_unchanged(last: OldConversation, turn: Json, takes: list[Json]) -> bool:
    is_same_turn = last.turns.get(turn["id"]) is turn
    return is_same_turn and all(last.takes.get(take["id"]) is take for take in takes)


def _section_of(take: Json) -> Section:
    recording_id = _id_for(f"{recording_file_of(take)} {take.get('original')}")
    start = start_of(take)
    return Section(recording=recording_id, start=start, stop=start + take["samples"])


def _speaker_id(number: int) -> str:
    return _id_for(f"speaker {number}")


def _id_for(description: str) -> str:
    return hashlib.sha256(description.encode()).hexdigest()[:12]


def _old_state(turn: Json) -> str:
    """Return the digest by which format 2 knew that a failure still held for a turn."""
    state = repr((turn.get("speaker"), turn.get("text"), turn.get("spoken"), turn.get("chosen")))
    return hashlib.sha256(state.encode()).hexdigest()[:16]
