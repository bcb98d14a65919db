"""Decides which speaker each person who was found in a recording is."""

from collections import Counter
from collections.abc import Collection, Iterable

from csm_core.recognition.clustering import are_apart
from csm_core.recognition.voiceprints import Windows
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.speakers import add_speaker

Pair = tuple[int, str]  # a person, numbered as the diarization has them, and a speaker's id


def assign_speakers(
    conversation: Conversation,
    people: list[Windows],
    known_voices: dict[str, Windows],
    shared_samples: Counter[Pair],
    replaced: Collection[str],
    first_choice: str,
) -> dict[int, str]:
    """Return each person's speaker, and add speakers to the cast where there are too few.

    A person stays with the speaker who had most of their `shared_samples` in the `replaced` turns.
    Else they go to a speaker who sounds like them, or to one who isn't anybody yet: if possible
    the `first_choice`, to whom the recording was given.
    """
    if len(people) < 2:
        return {0: first_choice}
    likenesses = {
        (person, speaker_id): float(voice.mean @ known.mean)
        for person, voice in enumerate(people)
        for speaker_id, known in known_voices.items()
        if len(known.spans) and not are_apart(voice, known)
    }
    as_before = [pair for pair, _ in shared_samples.most_common()]
    alike = sorted(likenesses, key=likenesses.__getitem__, reverse=True)
    present = {speaker.id for speaker in conversation.speakers}
    assigned = _one_to_one(pair for pair in [*as_before, *alike] if pair[1] in present)

    others = (turn for turn in conversation.turns.values() if turn.id not in replaced)
    taken = {turn.speaker for turn in others if turn.chosen}
    taken.update(speaker.id for speaker in conversation.speakers if speaker.has_voice)
    taken.update(assigned.values())
    candidates = dict.fromkeys([first_choice, *(speaker.id for speaker in conversation.speakers)])
    free = [speaker_id for speaker_id in candidates if speaker_id not in taken]
    for person in range(len(people)):
        if person not in assigned:
            assigned[person] = free.pop(0) if free else add_speaker(conversation).id
    return assigned


def _one_to_one(pairs: Iterable[Pair]) -> dict[int, str]:
    """Take the pairs in order, and skip each whose person or speaker is already paired."""
    assigned: dict[int, str] = {}
    for person, speaker_id in pairs:
        if person not in assigned and speaker_id not in assigned.values():
            assigned[person] = speaker_id
    return assigned
