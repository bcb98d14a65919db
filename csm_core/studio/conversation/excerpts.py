"""What the model hears of a recorded take: all of a short one, and the opening of a long one."""

from functools import lru_cache

from rapidfuzz import fuzz

from csm_core import limits
from csm_core.studio.conversation.records import Turn
from csm_core.studio.conversation.take import StoredTake
from csm_core.studio.conversation.word_times import plain

LEAST_LIKENESS = 60  # of 100, from which the transcript is taken to begin with the excerpt's words


def context_samples(take: StoredTake) -> int:
    return take.excerpt.samples if take.excerpt else take.samples


def transcript_of(turn: Turn, take: StoredTake) -> str:
    """Return a take's words, in the spoken form that the person has given them, if any."""
    is_overruled = turn.spoken and turn.chosen == take.id and not turn.text
    return turn.spoken if is_overruled else take.text


def context_words(turn: Turn, take: StoredTake) -> str:
    """Return the words that the model hears of a take. They are empty while they aren't known."""
    text = transcript_of(turn, take)
    if not take.excerpt:
        return text
    if take.excerpt.heard is None:
        return ""
    if take.excerpt.heard:
        return opening_like(text[: limits.LINE_CHARACTERS], take.excerpt.heard)
    words = text.split()  # without Whisper, they are taken to come at an even pace
    return " ".join(words[: max(1, len(words) * take.excerpt.samples // take.samples)])


@lru_cache(maxsize=256)
def opening_like(transcript: str, heard: str) -> str:
    """Return the transcript's first words that match what was heard, with their corrections."""
    words = transcript.split()[: 2 * len(heard.split())]
    openings = [" ".join(words[:count]) for count in range(1, len(words) + 1)]
    likeness = {opening: fuzz.ratio(plain(opening), plain(heard)) for opening in openings}
    best = max(openings, key=likeness.__getitem__, default="")
    return best if best and likeness[best] >= LEAST_LIKENESS else heard
