"""Tells corrections of a transcript from new words, when a recorded turn is to be spoken anew.

Typing in a recorded turn corrects its transcript. But people also type there what they want said
in its place, and only asking for a new take shows that.
"""

from typing import Literal

from rapidfuzz.distance import Levenshtein

from csm_core.errors import ConflictError
from csm_core.studio.conversation.alignment import CORRECTED, likeness
from csm_core.studio.conversation.word_times import plain

#: What changed words mean: that the recording says them, or that they are to be said instead.
Meaning = Literal["corrections", "new words"]
LEAD_IN = 3  # words by which a person may begin the new take before what they have changed


def true_transcript(earlier: str, typed: str, word: int, meaning: Meaning | None = None) -> str:
    """Return what a recording says, given its transcript before and after the person's edits.

    The new take begins at the `word` with that index, so edits before it are corrections. Where
    later edits could be either, the person is asked for their `meaning`.
    """
    old, new = earlier.split(), typed.split()
    edits = Levenshtein.opcodes([plain(one) for one in old], [plain(one) for one in new])
    later = [
        edit
        for edit in edits
        if edit.tag != "equal" and (edit.dest_end > word or edit.dest_start >= word)
    ]
    if not later or meaning == "corrections":
        return typed
    first = later[0]
    said, wanted = " ".join(old[first.src_start :]), " ".join(new[first.dest_start :])
    is_at_the_word = word > 0 and first.dest_start <= word + LEAD_IN
    is_rewritten = likeness(" ".join(old[word:]), " ".join(new[word:])) < CORRECTED
    if not (meaning or is_at_the_word or is_rewritten):
        raise ConflictError(
            f"You changed “{_beginning(said)}” to “{_beginning(wanted)}”. "
            "Does the recording say your words, or are they new?",
            {"The recording says them": "corrections", "They are new": "new words"},
        )
    return " ".join([*new[: first.dest_start], *old[first.src_start :]])


def _beginning(text: str) -> str:
    words = text.split()
    return " ".join(words[:4]) + ("…" if len(words) > 4 else "")
