"""Judges a piece of a take by how it ended, by its length, and by Whisper's transcript of it."""

from csm_core.studio.conversation.take import Check, Piece
from csm_core.text.compare import Comparison, compare, count_syllables

BAD_ENDINGS = {
    "limit": "It ran on until it was cut off.",
    "silence": "It fell silent without ending.",
}
# People take 0.15 to 0.35 seconds for a syllable, and the practice model 0.55.
MIN_SECONDS_PER_SYLLABLE = 0.09
MAX_SECONDS_PER_SYLLABLE = 0.9
SPARE_SECONDS = 2  # how much longer any piece may last than its syllables allow


def is_bad(piece: Piece) -> bool:
    """Tell whether a piece has failed its check."""
    return bool(piece.check and piece.check.faults)


def judge(spoken: str, seconds: float, ending: str, transcript: str | None) -> Check | None:
    """Check speech that was to say `spoken`. Each bad ending, length or word counts as a fault.

    Without a transcript only the ending and the length are judged. If those are fine, the result
    is None, since the speech is then still unchecked.
    """
    words = spoken.split()
    problems = _problems_of_sound(words, seconds, ending)
    faults = len(problems)
    if transcript is None:
        if not problems:
            return None
        return Check(heard="", problems=tuple(problems), faults=faults)

    comparison = compare(spoken, transcript)
    problems += _problems_of_words(words, comparison)
    wrong = comparison.misheard if comparison.is_mostly_misheard else comparison.changed
    flagged = comparison.missing + wrong
    faults += len(flagged) + len(comparison.extra)
    return Check(heard=transcript, problems=tuple(problems), flagged=tuple(flagged), faults=faults)


def _problems_of_sound(words: list[str], seconds: float, ending: str) -> list[str]:
    problems = []
    if ending in BAD_ENDINGS:
        problems.append(BAD_ENDINGS[ending])
    syllables = count_syllables(words)
    shortest = MIN_SECONDS_PER_SYLLABLE * syllables
    longest = SPARE_SECONDS + MAX_SECONDS_PER_SYLLABLE * syllables
    if not shortest <= seconds <= longest:
        problems.append(f"It lasts {seconds:.1f} seconds, which doesn't fit its words.")
    return problems


def _problems_of_words(words: list[str], comparison: Comparison) -> list[str]:
    def quote(indices: list[int]) -> str:
        return " ".join(words[index] for index in indices)

    problems = []
    if comparison.missing:
        problems.append(f"Missing: {quote(comparison.missing)}")
    if comparison.extra:
        problems.append(f"Added or repeated: {' '.join(comparison.extra)}")
    if comparison.is_mostly_misheard:
        problems.append("It seems to say other words.")
    elif comparison.changed:
        problems.append(f"Said differently: {quote(comparison.changed)}")
    return problems
