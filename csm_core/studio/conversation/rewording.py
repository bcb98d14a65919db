"""Tells corrections of a transcript from new words, when a recorded turn is to be spoken anew.

Typing in a recorded turn corrects its transcript. But people also type there what they want said
in its place, and only asking for a new take shows that.
"""

from typing import Literal

from rapidfuzz.distance import Levenshtein

from csm_core.errors import ConflictError
from csm_core.studio.conversation.alignment import MIN_CORRECTION_SIMILARITY, similarity
from csm_core.studio.conversation.word_times import normalized_word

#: What changed words mean: that the recording says them, or that they are to be said instead.
Meaning = Literal["corrections", "new words"]
#: An edit counts as new words if it begins within this many words after the start of the new take,
#: or after another edit that counts as new words.
NEARBY_WORDS = 3
QUOTED_WORDS = 4  # how many words of an edit the question quotes


def true_transcript(earlier: str, typed: str, word: int, meaning: Meaning | None = None) -> str:
    """Return what a recording says, given its transcript before and after the person's edits.

    The new take begins at the `word` with that index, so edits before it are corrections. Edits
    that begin close to it are new words, and so is a text that is rewritten from there on. For any
    other edit, a ConflictError asks the person for its `meaning`.
    """
    old_words = earlier.split()
    new_words = typed.split()
    old_ending = " ".join(old_words[word:])
    new_ending = " ".join(new_words[word:])
    is_rewritten = similarity(old_ending, new_ending) < MIN_CORRECTION_SIMILARITY
    # An edit that begins at this index or before it is surely new words. `word` is 0 when the whole
    # turn is spoken anew. That singles out no word, so -1 keeps any edit from qualifying.
    surely_new_until = word + NEARBY_WORDS if word else -1

    transcript = []
    old_plain = [normalized_word(text) for text in old_words]
    new_plain = [normalized_word(text) for text in new_words]
    for edit in Levenshtein.opcodes(old_plain, new_plain):
        unedited = old_words[edit.src_start : edit.src_end]
        edited = new_words[edit.dest_start : edit.dest_end]
        is_before_word = edit.dest_start < word and edit.dest_end <= word
        if edit.tag == "equal" or is_before_word:
            transcript += edited
        elif is_rewritten or edit.dest_start <= surely_new_until:
            transcript += unedited
            surely_new_until = edit.dest_end + NEARBY_WORDS
        elif meaning == "corrections":
            transcript += edited
        elif meaning:
            transcript += unedited
        else:
            raise _question(old_words[edit.src_start :], new_words[edit.dest_start :])
    if transcript == new_words:
        return typed  # with its line breaks
    return " ".join(transcript)


def _question(old_words: list[str], new_words: list[str]) -> ConflictError:
    """Make the error that asks what an edit means, given the words from that edit on."""
    return ConflictError(
        f"You changed “{_beginning(old_words)}” to “{_beginning(new_words)}”. "
        "Does the recording say your words, or are they new?",
        {"The recording says them": "corrections", "They are new": "new words"},
    )


def _beginning(words: list[str]) -> str:
    beginning = " ".join(words[:QUOTED_WORDS])
    return f"{beginning}…" if len(words) > QUOTED_WORDS else beginning
