"""Whether a take still fits its turn, after changes to the text, the speaker, voice or model."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Literal

from csm_core.studio.conversation.index import Snapshot
from csm_core.studio.conversation.schema import Generation, StoredTake, Turn
from csm_core.synthesis.synthesizer import ModelId
from csm_core.text.asides import Silence
from csm_core.text.spoken.spoken_form import spoken_parts, with_pauses

Need = Literal["", "unspoken", "speaker", "voice", "text", "model", "context", "check"]


def spoken(text: str, pronunciations: Mapping[str, str]) -> str:
    return " ".join(said for said, _ in parts_of(text, pronunciations) if said)


def parts_of(text: str, pronunciations: Mapping[str, str]) -> list[tuple[str, Silence]]:
    return _parts(text, tuple(pronunciations.items()))


@lru_cache(maxsize=10_000)  # every turn's are needed whenever a page opens the conversation
def _parts(text: str, pronunciations: tuple[tuple[str, str], ...]) -> list[tuple[str, Silence]]:
    return spoken_parts(text, dict(pronunciations))


def is_made_by(made: Generation, model: ModelId) -> bool:
    """Takes of format 1 have only the model's name."""
    return made.fingerprint == model.fingerprint if made.fingerprint else made.model == model.name


class Staleness:
    def __init__(
        self, snapshot: Snapshot, pronunciations: Mapping[str, str], model: ModelId | None
    ) -> None:
        """With no `model`, a take of any will do."""
        self._conversation = snapshot.conversation
        self._pronunciations, self._model = pronunciations, model
        #: What a person gave each speaker to follow: the chosen voice, or else their recordings.
        self._voices = dict(snapshot.index.recordings)
        for number, speaker in enumerate(self._conversation.speakers):
            if speaker.voice or speaker.own_voice:
                self._voices[number] = frozenset([speaker.voice.audio] if speaker.voice else [])

    def premises(self) -> int:
        """Changes when a turn's need or spoken form may have, though the turn itself hasn't."""
        own = frozenset(
            (n, s.own_voice) for n, s in enumerate(self._conversation.speakers) if s.own_voice
        )
        return hash(
            (frozenset(self._voices.items()), own, *self._pronunciations.items(), self._model)
        )

    def to_say(self, turn: Turn) -> str:
        text = turn.spoken or self._conversation.text_of(turn)
        return with_pauses(parts_of(text, self._pronunciations))

    def voice_change(self, turn: Turn, made: Generation) -> Need:
        if made.speaker != turn.speaker:
            return "speaker"
        voices, own = (
            self._voices.get(turn.speaker),
            self._conversation.speakers[turn.speaker].own_voice,
        )
        return "voice" if (voices and made.voice not in voices) or made.own_voice != own else ""

    def need(self, turn: Turn) -> Need:
        """Why the turn wants a take, or a check of the one that it has; else nothing."""
        if take := self._conversation.chosen(turn):
            return self._change(turn, take) or ("check" if take.unfinished else "")
        has_words = turn.kind == "speech" and any(map(str.isalnum, turn.spoken or turn.text))
        return "unspoken" if has_words else ""

    def _change(self, turn: Turn, take: StoredTake) -> Need:
        if not (made := take.generation):
            return ""
        if change := self.voice_change(turn, made):
            return change
        if with_pauses(take.parts).replace(" ", "") != self.to_say(turn).replace(" ", ""):
            return "text"
        if self._model and not is_made_by(made, self._model):
            return "model"
        return "context" if take.draft else ""
