"""Chooses the recording that sets a speaker's voice."""

from collections.abc import Collection

from csm_core.recognition.reference import merit
from csm_core.studio.conversation.index import Snapshot
from csm_core.studio.conversation.take import StoredTake


def best_recording(
    snapshot: Snapshot, speaker_id: str, without_turns: Collection[str] = ()
) -> StoredTake | None:
    """Return the speaker's cleanest stretch of a split recording, or else their first recording."""
    recorded = snapshot.index.recorded.get(speaker_id, {})
    takes = [take for turn_id, take in recorded.items() if turn_id not in without_turns]

    def rank(take: StoredTake) -> tuple[float, str]:
        worth = merit(take.clarity, take.samples) if take.clarity else 0
        return -worth, snapshot.conversation.turns[take.turn].sort_key

    return min(takes, key=rank, default=None)
