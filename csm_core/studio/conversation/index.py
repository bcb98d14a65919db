"""Lookups that every edit needs, kept up to date without looking at every turn."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain

from csm_core.recognition.reference import merit
from csm_core.studio.conversation.conversation import Change, Conversation
from csm_core.studio.conversation.take import FollowedVoice, StoredTake

TakesByTurn = Mapping[str, StoredTake]
RecordedBySpeaker = dict[str | None, TakesByTurn]
SpeakerVoice = tuple[str | None, FollowedVoice]  # a speaker's id, and a source of their voice


@dataclass(frozen=True)
class Index:
    """Each speaker's count of lines, and the recorded takes that can set their voice."""

    #: How many lines each speaker has.
    lines: Counter[str | None] = field(default_factory=Counter)
    #: For each speaker who has any, the recorded takes that can set their voice: those of turns in
    #: the context, even where a generated take has since been chosen.
    recorded: RecordedBySpeaker = field(default_factory=dict)
    #: Each speaker's best take in `recorded`.
    best: dict[str | None, StoredTake] = field(default_factory=dict)
    #: For each sound that generated lines have *followed* (taken their voice from), the id of a
    #: turn in `recorded` that still holds the sound, or None if there is no such turn.
    voice_holders: dict[SpeakerVoice, str | None] = field(default_factory=dict)

    def updated(self, old: Conversation, new: Conversation, changes: Iterable[Change]) -> "Index":
        """Return the index of `new`, given that this is the index of `old`."""
        changed_turns: set[str] = set()
        voices = set(self.voice_holders)
        for change in changes:
            if change.turn_id:
                changed_turns.add(change.turn_id)
            take = change.new
            if isinstance(take, StoredTake) and take.generation and take.generation.voice:
                voices.add((take.speaker, take.generation.voice))

        lines = self.lines.copy()
        lines.subtract(_speakers_of(old, changed_turns))
        lines.update(_speakers_of(new, changed_turns))
        recorded = self._updated_recorded(old, new, changed_turns)
        holders = {voice: self._find_holder(voice, recorded, changed_turns) for voice in voices}
        best = {
            speaker_id: self._updated_best(new, speaker_id, takes, changed_turns)
            for speaker_id, takes in recorded.items()
        }
        return Index(lines=lines, recorded=recorded, best=best, voice_holders=holders)

    def _updated_recorded(
        self, old: Conversation, new: Conversation, changed_turns: set[str]
    ) -> RecordedBySpeaker:
        """Return `recorded` for the new conversation, copying only the speakers that change."""
        copies: dict[str | None, dict[str, StoredTake]] = {}

        def takes_of(speaker_id: str | None) -> dict[str, StoredTake]:
            if speaker_id not in copies:
                copies[speaker_id] = dict(self.recorded.get(speaker_id, {}))
            return copies[speaker_id]

        for turn_id in changed_turns:
            if before := _voice_recording(old, turn_id):
                del takes_of(before.speaker)[turn_id]
            if after := _voice_recording(new, turn_id):
                takes_of(after.speaker)[turn_id] = after
        everyone = {**self.recorded, **copies}
        return {speaker_id: takes for speaker_id, takes in everyone.items() if takes}

    def _updated_best(
        self,
        conversation: Conversation,
        speaker_id: str | None,
        takes: TakesByTurn,
        changed_turns: set[str],
    ) -> StoredTake:
        """Return the best of a speaker's recorded takes, comparing as few as possible."""
        previous = self.best.get(speaker_id)
        if not previous or previous.turn in changed_turns:
            return best_recording(conversation, takes.values())
        # The previous best is as it was, so only a changed turn can have become better.
        changed = [takes[turn_id] for turn_id in changed_turns if turn_id in takes]
        return best_recording(conversation, [previous, *changed])

    def _find_holder(
        self, speaker_voice: SpeakerVoice, recorded: RecordedBySpeaker, changed_turns: set[str]
    ) -> str | None:
        """Find a turn of the speaker that holds the sound, looking at as few turns as possible."""
        speaker_id, voice = speaker_voice
        takes = recorded.get(speaker_id, {})
        candidates: Iterable[str]
        if speaker_voice not in self.voice_holders:  # it hasn't been searched for yet
            candidates = takes
        elif previous := self.voice_holders[speaker_voice]:
            candidates = chain([previous], takes)
        else:  # no turn held it, so only a changed turn can hold it now
            candidates = changed_turns
        for turn_id in candidates:
            if turn_id in takes and takes[turn_id].holds(voice):
                return turn_id
        return None


def best_recording(conversation: Conversation, takes: Iterable[StoredTake]) -> StoredTake:
    """Choose the take that is the best reference for a voice.

    Takes are rated by `merit`. Only those that come from splitting a recording by speaker have the
    clarity that it needs. Among the rest, the earliest in the conversation wins.
    """

    def rank(take: StoredTake) -> tuple[float, str]:
        score = merit(take.clarity, take.samples) if take.clarity else 0
        return -score, conversation.turns[take.turn].sort_key

    return min(takes, key=rank)


def _speakers_of(conversation: Conversation, turn_ids: set[str]) -> list[str | None]:
    """List the speaker of each of these turns that the conversation has."""
    turns = conversation.turns
    return [turns[turn_id].speaker for turn_id in turn_ids if turn_id in turns]


def _voice_recording(conversation: Conversation, turn_id: str) -> StoredTake | None:
    """Return the turn's recorded take, if the turn is one that can set its speaker's voice."""
    turn = conversation.turns.get(turn_id)
    if not turn or turn.kind != "speech" or not turn.in_context:
        return None
    return conversation.last_recorded(turn)


@dataclass(frozen=True)
class Snapshot:
    """A conversation at one revision. Many readers share it, so none may change it."""

    conversation: Conversation
    index: Index
    revision: int

    @classmethod
    def of(cls, conversation: Conversation, revision: int = 0) -> "Snapshot":
        """Make a snapshot by indexing a whole conversation."""
        index = Index().updated(Conversation(), conversation, conversation.as_new())
        return cls(conversation, index, revision)
