"""Whether a take still fits its turn, after edits to the text, the speaker or the voice."""

from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache

from csm_core.studio.records import Conversation, Take, Turn
from csm_core.text.spoken import spoken_form


def spoken(text: str, pronunciations: Mapping[str, str]) -> str:
    return _spoken(text, tuple(pronunciations.items()))


@lru_cache(maxsize=10_000)  # every turn's is needed again at each change of the conversation
def _spoken(text: str, pronunciations: tuple[tuple[str, str], ...]) -> str:
    return spoken_form(text, dict(pronunciations))


class Staleness:
    def __init__(self, conversation: Conversation, pronunciations: Mapping[str, str]) -> None:
        self._conversation = conversation
        self._pronunciations = pronunciations
        #: What a person gave each speaker to follow: the chosen voice, or else their recordings.
        self.voices: dict[int, list[str]] = defaultdict(list)
        for turn in conversation.in_order():
            take = conversation.chosen(turn)
            if take and not take.generation and turn.in_context:
                self.voices[turn.speaker].append(take.audio)
        for number, speaker in enumerate(conversation.speakers):
            if speaker.voice:
                self.voices[number] = [speaker.voice.audio]
            elif speaker.own_voice:
                self.voices[number] = []

    def to_say(self, turn: Turn) -> str:
        return spoken(turn.spoken or self._conversation.text_of(turn), self._pronunciations)

    def of(self, turn: Turn, take: Take) -> str:
        """What has changed since the take was made: "speaker", "voice", "text", or nothing."""
        made, voices = take.generation, self.voices[turn.speaker]
        if made is None:
            return ""
        if made.speaker != turn.speaker:
            return "speaker"
        own_voice = self._conversation.speakers[turn.speaker].own_voice
        if (voices and made.voice not in voices) or made.own_voice != own_voice:
            return "voice"
        return "text" if take.spoken.replace(" ", "") != self.to_say(turn).replace(" ", "") else ""

    def needs_speaking(self, turn: Turn) -> bool:
        """Whether it has words, and no take that fits them."""
        if take := self._conversation.chosen(turn):
            return bool(self.of(turn, take))
        return turn.kind == "speech" and bool(self.to_say(turn))
