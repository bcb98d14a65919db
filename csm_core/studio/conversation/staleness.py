"""Tells whether a take still fits its turn, after changes to the text, speaker, voice or model."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Literal

from csm_core.studio.conversation.index import Snapshot
from csm_core.studio.conversation.records import Speaker, Turn
from csm_core.studio.conversation.take import FollowedVoice, Generation, StoredTake
from csm_core.studio.conversation.values import digest_of
from csm_core.synthesis.synthesizer import ModelId
from csm_core.text.asides import Silence
from csm_core.text.spoken.spoken_form import spoken_parts, with_pauses

#: Why a turn needs work.
Need = Literal[
    "",  # it needs none
    "unspoken",  # it has words, but no take
    "speaker",  # it has been given to another speaker since its take was made
    "voice",  # its speaker has another voice now
    "text",  # its take says other words
    "model",  # another model made its take
    "context",  # its take is provisional: it was spoken before the line ahead of it
    "check",  # its take fits, but the check and any retakes aren't done
]
#: The needs of a turn whose take no longer fits it.
STALE: frozenset[Need] = frozenset(["speaker", "voice", "text", "model"])


def spoken_text(text: str, pronunciations: Mapping[str, str]) -> str:
    """Return the spoken form of a text, without its pauses."""
    return " ".join(words for words, _ in cached_spoken_parts(text, pronunciations) if words)


def cached_spoken_parts(text: str, pronunciations: Mapping[str, str]) -> list[tuple[str, Silence]]:
    """Return the spoken form up to each pause, with that pause. Don't change the cached list."""
    return _cached_parts(text, tuple(pronunciations.items()))


@lru_cache(maxsize=10_000)  # every turn's parts are needed whenever a tab opens the conversation
def _cached_parts(
    text: str, pronunciations: tuple[tuple[str, str], ...]
) -> list[tuple[str, Silence]]:
    return spoken_parts(text, dict(pronunciations))


def is_made_by(made: Generation, model: ModelId) -> bool:
    """Tell whether this model made a take. The oldest takes know only their model's name."""
    if made.fingerprint:
        return made.fingerprint == model.fingerprint
    return made.model == model.name


class Staleness:
    """Tells which turns of one snapshot need a new take, and why."""

    def __init__(
        self, snapshot: Snapshot, pronunciations: Mapping[str, str], model: ModelId | None
    ) -> None:
        """If `model` is None, a take of any model fits."""
        self.conversation = snapshot.conversation
        self._index = snapshot.index
        self._pronunciations = pronunciations
        self._model = model
        self._speakers = {speaker.id: speaker for speaker in self.conversation.speakers}

    def premises(self) -> int:
        """Hash everything outside a turn that its need or its spoken form depends on.

        When the hash changes, any turn's need may have changed, even if the turn wasn't edited.
        """
        cast_voices = frozenset(
            (speaker.id, speaker.voice.audio if speaker.voice else None, speaker.own_voice)
            for speaker in self.conversation.speakers
            if speaker.has_voice
        )
        recorded_speakers = frozenset(self._index.recorded)
        lost_voices = frozenset(
            (speaker_id, voice)
            for (speaker_id, voice), holder in self._index.voice_holders.items()
            if holder is None and speaker_id in recorded_speakers
        )
        pronunciations = self._pronunciations.items()
        return hash((cast_voices, recorded_speakers, lost_voices, *pronunciations, self._model))

    def to_say(self, turn: Turn) -> str:
        """Return the spoken form of a turn's words, with its pauses written out."""
        text = turn.spoken or self.conversation.text_of(turn)
        return with_pauses(cached_spoken_parts(text, self._pronunciations))

    def need(self, turn: Turn) -> Need:
        """Return why the turn needs a take or a check, or an empty string if it needs neither."""
        if turn.kind != "speech":
            return ""
        take = self.conversation.chosen(turn)
        if not take:
            has_words = any(map(str.isalnum, turn.spoken or turn.text))
            return "unspoken" if has_words else ""
        if mismatch := self._mismatch(turn, take):
            return mismatch
        return "check" if take.unfinished else ""

    def voice_change(self, turn: Turn, take: StoredTake) -> Need:
        """Return "speaker" or "voice" if that has changed since the take was generated, else ""."""
        assert take.generation
        if take.speaker != turn.speaker or turn.speaker is None:
            return "speaker"
        speaker = self._speakers[turn.speaker]
        if take.generation.own_voice != speaker.own_voice:
            return "voice"
        return "" if self._is_voice_of(speaker, take.generation.voice) else "voice"

    def _is_voice_of(self, speaker: Speaker, followed: FollowedVoice | None) -> bool:
        """Tell whether the sound that a take got its voice from still sets this speaker's voice."""
        if speaker.voice:
            return followed is not None and followed.digest == digest_of(speaker.voice.audio)
        if speaker.id in self._index.recorded and not speaker.own_voice:
            if followed is None:
                return False
            return self._index.voice_holders[speaker.id, followed] is not None
        return True  # the person has given the speaker no sound to follow

    def _mismatch(self, turn: Turn, take: StoredTake) -> Need:
        """Return the first reason to replace a turn's chosen take, or an empty string."""
        if not take.generation:
            has_new_words = turn.text and turn.text != take.text
            return "text" if has_new_words else ""
        if change := self.voice_change(turn, take):
            return change
        said = with_pauses(take.parts).replace(" ", "")
        wanted = self.to_say(turn).replace(" ", "")
        if said != wanted:
            return "text"
        if self._model and not is_made_by(take.generation, self._model):
            return "model"
        return "context" if take.draft else ""
