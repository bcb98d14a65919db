"""What is asked of a conversation at every edit, kept up to date without looking at every turn."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain

from csm_core.recognition.reference import merit
from csm_core.studio.conversation.conversation import Change, Conversation
from csm_core.studio.conversation.take import FollowedVoice, StoredTake

Recorded = Mapping[str, StoredTake]  # by turn
Following = tuple[str | None, FollowedVoice]  # a speaker, and a sound that their lines followed


@dataclass(frozen=True)
class Index:
    #: How many lines each speaker has.
    lines: Counter[str | None] = field(default_factory=Counter)
    #: For each speaker who has any, the recordings that can set their voice: those of turns in the
    #: context, also where the turn has since been spoken anew.
    recorded: dict[str | None, Recorded] = field(default_factory=dict)
    #: Of those, each speaker's best.
    best: dict[str | None, StoredTake] = field(default_factory=dict)
    #: For each sound that generated lines have followed, a turn in `recorded` that still holds it.
    holders: dict[Following, str | None] = field(default_factory=dict)

    def updated(self, old: Conversation, new: Conversation, changes: Iterable[Change]) -> "Index":
        """Return the index of `new`, given that this is the index of `old`."""
        turn_ids = set()
        followings = set(self.holders)
        for change in changes:
            if change.turn_id:
                turn_ids.add(change.turn_id)
            take = change.new
            if isinstance(take, StoredTake) and take.generation and take.generation.voice:
                followings.add((take.speaker, take.generation.voice))

        lines = self.lines.copy()
        lines.subtract(old.turns[one].speaker for one in turn_ids if one in old.turns)
        lines.update(new.turns[one].speaker for one in turn_ids if one in new.turns)
        recorded = self._recorded_after(old, new, turn_ids)
        holders = {one: self._holder(one, recorded, turn_ids) for one in followings}
        best = {one: self._best(new, one, takes, turn_ids) for one, takes in recorded.items()}
        return Index(lines, recorded, best, holders)

    def _best(
        self, conversation: Conversation, speaker_id: str | None, takes: Recorded, changed: set[str]
    ) -> StoredTake:
        """Unless the best turn has itself changed, only a changed one can have become better."""
        last = self.best.get(speaker_id)
        if not last or last.turn in changed:
            return best_recording(conversation, takes.values())
        return best_recording(
            conversation, [last, *(takes[one] for one in changed if one in takes)]
        )

    def _holder(
        self, following: Following, recorded: dict[str | None, Recorded], changed: set[str]
    ) -> str | None:
        """Find a turn that holds the sound, looking at as few turns as will do."""
        speaker_id, voice = following
        takes = recorded.get(speaker_id, {})
        candidates: Iterable[str]
        if following not in self.holders:
            candidates = takes
        elif last_holder := self.holders[following]:
            candidates = chain([last_holder], takes)
        else:
            candidates = changed
        return next((one for one in candidates if one in takes and takes[one].holds(voice)), None)

    def _recorded_after(
        self, old: Conversation, new: Conversation, turn_ids: set[str]
    ) -> dict[str | None, Recorded]:
        changed: dict[str | None, dict[str, StoredTake]] = {}  # copies, made when first needed

        def recorded_by(speaker_id: str | None) -> dict[str, StoredTake]:
            if speaker_id not in changed:
                changed[speaker_id] = dict(self.recorded.get(speaker_id, {}))
            return changed[speaker_id]

        for turn_id in turn_ids:
            if before := _voice_recording(old, turn_id):
                del recorded_by(before.speaker)[turn_id]
            if after := _voice_recording(new, turn_id):
                recorded_by(after.speaker)[turn_id] = after
        everyone = {**self.recorded, **changed}
        return {speaker_id: takes for speaker_id, takes in everyone.items() if takes}


def best_recording(conversation: Conversation, takes: Iterable[StoredTake]) -> StoredTake:
    """Choose the cleanest stretch of a split recording, or else the first recording."""

    def rank(take: StoredTake) -> tuple[float, str]:
        worth = merit(take.clarity, take.samples) if take.clarity else 0
        return -worth, conversation.turns[take.turn].sort_key

    return min(takes, key=rank)


def _voice_recording(conversation: Conversation, turn_id: str) -> StoredTake | None:
    turn = conversation.turns.get(turn_id)
    if not (turn and turn.kind == "speech" and turn.in_context):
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
        """Index a whole conversation."""
        index = Index().updated(Conversation(), conversation, conversation.as_new())
        return cls(conversation, index, revision)
