"""The part of a recorded take that serves as context: all of it, or a long take's opening."""

from functools import lru_cache

from rapidfuzz import fuzz

from csm_core import limits
from csm_core.studio.conversation.records import Turn
from csm_core.studio.conversation.take import StoredTake
from csm_core.studio.conversation.word_times import normalized_word

#: From this similarity, of 100, a transcript is taken to begin with the excerpt's words.
MIN_OPENING_SIMILARITY = 60


def context_samples(take: StoredTake) -> int:
    """Return how many samples, from the start of a take, go into a line's context."""
    return take.excerpt.samples if take.excerpt else take.samples


def transcript_of(turn: Turn, take: StoredTake) -> str:
    """Return a take's words, in the spoken form that the person has given them, if any."""
    # A recorded turn's own text is empty, unless the person wants other words than the take's.
    turn_shows_take = turn.chosen == take.id and not turn.text
    if turn.spoken and turn_shows_take:
        return turn.spoken
    return take.text


def context_words(turn: Turn, take: StoredTake) -> str:
    """Return the words of a take's context samples, or an empty string while they are unknown."""
    text = transcript_of(turn, take)
    if not take.excerpt:
        return text
    if take.excerpt.heard is None:  # Whisper hasn't been asked yet
        return ""
    if take.excerpt.heard:
        return matching_opening(text[: limits.LINE_CHARACTERS], take.excerpt.heard)
    # An empty string means that Whisper gave no words, so they are taken to come at an even pace.
    words = text.split()
    count = len(words) * take.excerpt.samples // take.samples
    return " ".join(words[: max(1, count)])


@lru_cache(maxsize=256)
def matching_opening(transcript: str, recognized: str) -> str:
    """Return the opening of a transcript that best matches the words that Whisper `recognized`.

    That opening has the person's corrections. If none is close enough, return Whisper's words.
    """
    words = transcript.split()[: 2 * len(recognized.split())]
    openings = [" ".join(words[:count]) for count in range(1, len(words) + 1)]
    target = normalized_word(recognized)
    scores = {opening: fuzz.ratio(normalized_word(opening), target) for opening in openings}
    best = max(openings, key=lambda opening: scores[opening], default="")
    if best and scores[best] >= MIN_OPENING_SIMILARITY:
        return best
    return recognized
