"""Judges a piece of a take by how it ended, by its length, and by what Whisper heard."""

from csm_core.studio.conversation.take import Check
from csm_core.text.compare import compare, count_syllables

ENDINGS = {"limit": "It ran on until it was cut off.", "silence": "It fell silent without ending."}
# Seconds a syllable. People take 0.15 to 0.35, and the practice model 0.55.
FASTEST, SLOWEST = 0.09, 0.9


def judge(spoken: str, seconds: float, ending: str, heard: str | None) -> Check | None:
    """None if nothing is wrong as far as can be told without listening."""
    problems = [ENDINGS[ending]] if ending in ENDINGS else []
    count = count_syllables(spoken.split())
    if not FASTEST * count <= seconds <= 2 + SLOWEST * count:
        problems.append(f"It lasts {seconds:.1f} seconds, which doesn't fit its words.")
    faults = len(problems)
    if heard is None:
        return Check(heard="", problems=tuple(problems), faults=faults) if faults else None
    found, words = compare(spoken, heard), spoken.split()
    if found.missing:
        problems.append(f"Missing: {' '.join(words[index] for index in found.missing)}")
    if found.extra:
        problems.append(f"Added or repeated: {' '.join(found.extra)}")
    if found.is_mostly_misheard:
        problems.append("It seems to say other words.")
    elif found.changed:
        problems.append(f"Said differently: {' '.join(words[index] for index in found.changed)}")
    flagged = found.missing + (found.misheard if found.is_mostly_misheard else found.changed)
    faults += len(flagged) + len(found.extra)
    return Check(heard=heard, problems=tuple(problems), flagged=tuple(flagged), faults=faults)
