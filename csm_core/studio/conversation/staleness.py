"""Whether a take still fits its turn, after changes to the text, the speaker, voice or model."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Literal

from csm_core.studio.conversation.index import Snapshot
from csm_core.studio.conversation.records import Turn
from csm_core.studio.conversation.take import Generation, StoredTake
from csm_core.studio.conversation.values import digest_of
from csm_core.synthesis.synthesizer import ModelId
from csm_core.text.asides import Silence
from csm_core.text.spoken.spoken_form import spoken_parts, with_pauses

Need = Literal["", "unspoken", "speaker", "voice", "text", "model", "context", "check"]
#: The needs of a turn whose take no longer fits it.
STALE: frozenset[Need] = frozenset(["speaker", "voice", "text", "model"])


def spoken(text: str, pronunciations: Mapping[str, str]) -> str:
    return " ".join(said for said, _ in parts_of(text, pronunciations) if said)


def parts_of(text: str, pronunciations: Mapping[str, str]) -> list[tuple[str, Silence]]:
    return _parts(text, tuple(pronunciations.items()))


@lru_cache(maxsize=10_000)  # every turn's are needed whenever a page opens the conversation
def _parts(text: str, pronunciations: tuple[tuple[str, str], ...]) -> list[tuple[str, Silence]]:
    return spoken_parts(text, dict(pronunciations))


def is_made_by(made: Generation, model: ModelId) -> bool:
    """Tell whether this model made a take. The oldest takes know only their model's name."""
    return made.fingerprint == model.fingerprint if made.fingerprint else made.model == model.name


class Staleness:
    """Judges the turns of one snapshot."""

    def __init__(
        self, snapshot: Snapshot, pronunciations: Mapping[str, str], model: ModelId | None
    ) -> None:
        """With no `model`, a take of any model will do."""
        self.conversation = snapshot.conversation
        self._index = snapshot.index
        self._pronunciations = pronunciations
        self._model = model
        self._speakers = {speaker.id: speaker for speaker in self.conversation.speakers}

    def premises(self) -> int:
        """Hash all that can change a turn's need or spoken form while the turn itself stays."""
        voices = frozenset(
            (speaker.id, speaker.voice and speaker.voice.audio, speaker.own_voice)
            for speaker in self.conversation.speakers
            if speaker.has_voice
        )
        recorded = frozenset(self._index.recorded)
        lost = frozenset(
            (speaker_id, voice)
            for (speaker_id, voice), holder in self._index.holders.items()
            if holder is None and speaker_id in recorded
        )
        return hash((voices, recorded, lost, *self._pronunciations.items(), self._model))

    def to_say(self, turn: Turn) -> str:
        text = turn.spoken or self.conversation.text_of(turn)
        return with_pauses(parts_of(text, self._pronunciations))

    def voice_change(self, turn: Turn, take: StoredTake) -> Need:
        """Tell whether a generated take is in another voice than its turn now has."""
        assert take.generation
        if take.speaker != turn.speaker or turn.speaker is None:
            return "speaker"
        speaker = self._speakers[turn.speaker]
        followed = take.generation.voice
        if take.generation.own_voice != speaker.own_voice:
            return "voice"
        if speaker.voice:
            fits = followed and followed.digest == digest_of(speaker.voice.audio)
        elif speaker.id in self._index.recorded and not speaker.own_voice:
            fits = followed and self._index.holders[speaker.id, followed] is not None
        else:
            fits = True  # the person has given them nothing to follow
        return "" if fits else "voice"

    def need(self, turn: Turn) -> Need:
        """Say why the turn wants a take, or a check of the one that it has; else nothing."""
        if turn.kind != "speech":
            return ""
        if take := self.conversation.chosen(turn):
            return self._change(turn, take) or ("check" if take.unfinished else "")
        has_words = any(map(str.isalnum, turn.spoken or turn.text))
        return "unspoken" if has_words else ""

    def _change(self, turn: Turn, take: StoredTake) -> Need:
        if not take.generation:
            return "text" if turn.text and turn.text != take.text else ""
        if change := self.voice_change(turn, take):
            return change
        if with_pauses(take.parts).replace(" ", "") != self.to_say(turn).replace(" ", ""):
            return "text"
        if self._model and not is_made_by(take.generation, self._model):
            return "model"
        return "context" if take.draft else ""
