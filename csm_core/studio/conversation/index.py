"""What is asked of a conversation at every edit, kept up to date without looking at every turn."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from csm_core.recognition.reference import merit
from csm_core.studio.conversation.schema import Conversation


@dataclass(frozen=True)
class Index:
    takes_of: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by turn, oldest first
    lines: Counter[int] = field(default_factory=Counter)  # how many each speaker has
    #: For each speaker who has any, the audio of their recordings that are in the context.
    recordings: dict[int, frozenset[str]] = field(default_factory=dict)
    #: For each speaker whose turns were cut from a recording, the one that shows their voice best.
    cleanest: dict[int, str] = field(default_factory=dict)
    _recorded: dict[str, tuple[int, str, float]] = field(default_factory=dict)  # by turn

    def updated(
        self, old: Conversation, new: Conversation, turns: Collection[str], takes: Collection[str]
    ) -> "Index":
        """Given the ids of the turns and takes that differ."""
        added = [new.takes[take] for take in takes if take in new.takes and take not in old.takes]
        takes_of = dict(self.takes_of) if added else self.takes_of
        for take in added:
            takes_of[take.turn] = (*takes_of.get(take.turn, ()), take.id)

        lines = self.lines.copy()
        for conversation, step in ((old, -1), (new, 1)):
            for turn in filter(None, map(conversation.turns.get, turns)):
                lines[turn.speaker] += step * (turn.kind == "speech")

        found = {turn: _recording(new, turn) for turn in turns}
        if all(self._recorded.get(turn) == recording for turn, recording in found.items()):
            return Index(takes_of, lines, self.recordings, self.cleanest, self._recorded)
        recorded = {turn: one for turn, one in (self._recorded | found).items() if one}
        by_speaker, cleanest = defaultdict(set), dict[int, str]()
        for id_, (speaker, audio, worth) in sorted(recorded.items(), key=lambda one: one[1][::-1]):
            by_speaker[speaker].add(audio)
            cleanest |= {speaker: id_} if worth else {}
        recordings = {speaker: frozenset(audio) for speaker, audio in by_speaker.items()}
        return Index(takes_of, lines, recordings, cleanest, recorded)


def _recording(conversation: Conversation, turn_id: str) -> tuple[int, str, float] | None:
    turn = conversation.turns.get(turn_id)
    if turn and turn.in_context and (take := conversation.recording_of(turn)):
        return (
            turn.speaker,
            take.audio,
            merit(take.source.clarity, take.samples) if take.source else 0,
        )
    return None


@dataclass(frozen=True)
class Snapshot:
    """A conversation at one revision. Many readers share it, so none may change it."""

    conversation: Conversation
    index: Index = field(default_factory=Index)
    revision: int = -1
