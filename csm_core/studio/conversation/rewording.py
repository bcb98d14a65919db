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
NEARBY = 3  # words between the chosen word and an edit, or between two edits that belong together


def true_transcript(earlier: str, typed: str, word: int, meaning: Meaning | None = None) -> str:
    """Return what a recording says, given its transcript before and after the person's edits.

    The new take begins at the `word` with that index, so edits before it are corrections. Edits
    that begin close to it are new words, and so is a text that is rewritten from there on. The
    person is asked for the `meaning` of any others.
    """
    old, new = earlier.split(), typed.split()
    is_rewritten = likeness(" ".join(old[word:]), " ".join(new[word:])) < CORRECTED
    reach = word + NEARBY if word else -1  # the last word at which an edit is surely new
    transcript = []
    for edit in Levenshtein.opcodes([plain(one) for one in old], [plain(one) for one in new]):
        before = old[edit.src_start : edit.src_end]
        after = new[edit.dest_start : edit.dest_end]
        is_earlier = edit.dest_start < word and edit.dest_end <= word
        if edit.tag == "equal" or is_earlier:
            transcript += after
        elif is_rewritten or edit.dest_start <= reach:
            transcript += before
            reach = edit.dest_end + NEARBY
        elif meaning:
            transcript += after if meaning == "corrections" else before
        else:
            raise ConflictError(
                f"You changed “{_beginning(old[edit.src_start :])}” to "
                f"“{_beginning(new[edit.dest_start :])}”. "
                "Does the recording say your words, or are they new?",
                {"The recording says them": "corrections", "They are new": "new words"},
            )
    return typed if transcript == new else " ".join(transcript)


def _beginning(words: list[str]) -> str:
    return " ".join(words[:4]) + ("…" if len(words) > 4 else "")
