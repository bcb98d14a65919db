"""Assigns a speaker of the cast to each person whom the diarization has found in a recording."""

from collections import Counter
from collections.abc import Collection, Iterable

from csm_core.recognition.embeddings import Embedding, are_one_person
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.speakers import add_speaker

#: A person's number in the diarization, and a speaker's id.
PersonAndSpeaker = tuple[int, str]


def assign_speakers(
    conversation: Conversation,
    people: list[Embedding],
    known_voices: dict[str, Embedding],
    shared_samples: Counter[PersonAndSpeaker],
    replaced: Collection[str],
    first_choice: str,
) -> dict[int, str]:
    """Return each person's speaker, and add speakers to the cast where there are too few.

    `replaced` holds the ids of the turns that are being split, and `shared_samples` counts how much
    of each person's sound each speaker had in them. A person stays with the speaker who had most.
    Else they go to a speaker who sounds like them, or to one who has no sound yet: if possible
    `first_choice`, the speaker to whom the recording was given.
    """
    if len(people) < 2:
        return {0: first_choice}
    candidates = [pair for pair, _ in shared_samples.most_common()]
    candidates += _similar_pairs(people, known_voices)
    cast_ids = {speaker.id for speaker in conversation.speakers}
    assigned = _one_to_one(
        (person, speaker_id) for person, speaker_id in candidates if speaker_id in cast_ids
    )

    taken = _speakers_with_sound(conversation, replaced)
    taken.update(assigned.values())
    by_preference = dict.fromkeys(
        [first_choice] + [speaker.id for speaker in conversation.speakers]
    )
    free = [speaker_id for speaker_id in by_preference if speaker_id not in taken]
    for person in range(len(people)):
        if person not in assigned:
            assigned[person] = free.pop(0) if free else add_speaker(conversation).id
    return assigned


def _similar_pairs(
    people: list[Embedding], known_voices: dict[str, Embedding]
) -> list[PersonAndSpeaker]:
    """List each person and speaker who could have the same voice, the most similar first."""
    similarities: dict[PersonAndSpeaker, float] = {}
    for person, voice in enumerate(people):
        for speaker_id, known in known_voices.items():
            if are_one_person(voice, known):
                similarities[person, speaker_id] = float(voice @ known)
    return sorted(similarities, key=lambda pair: similarities[pair], reverse=True)


def _speakers_with_sound(conversation: Conversation, replaced: Collection[str]) -> set[str | None]:
    """Return the ids of the speakers who have a voice, or a take in a turn that stays."""
    staying = [turn for turn in conversation.turns.values() if turn.id not in replaced]
    speaker_ids = {turn.speaker for turn in staying if turn.chosen}
    speaker_ids.update(speaker.id for speaker in conversation.speakers if speaker.has_voice)
    return speaker_ids


def _one_to_one(pairs: Iterable[PersonAndSpeaker]) -> dict[int, str]:
    """Take the pairs in order, and skip each whose person or speaker is already paired."""
    assigned: dict[int, str] = {}
    for person, speaker_id in pairs:
        if person not in assigned and speaker_id not in assigned.values():
            assigned[person] = speaker_id
    return assigned
