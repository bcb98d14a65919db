"""Notices and cuts a *loop*: Whisper repeating a phrase on and on where it can't follow speech."""

import re
import zlib

from csm_core.recognition.passage import Passage

MAX_COMPRESSION_RATIO = 2.4  # Whisper's own rule: a text that compresses better may be a loop
MIN_LOOP_SHARE = 0.25  # of a text's characters
#: Matches a phrase that stands three times or more in a row.
REPEATED_PHRASE = re.compile(r"(?is)(?P<phrase>\w.{0,200}?)(?:\W*(?P=phrase)){2,}")


def compression_ratio(text: str) -> float:
    """Return how many times as long a text is as its compressed form."""
    encoded = text.encode()
    return len(encoded) / len(zlib.compress(encoded))


def may_be_loop(passage: Passage) -> bool:
    """Tell whether a passage's text never ended, or repeats itself more than people do."""
    return passage.is_cut_off or compression_ratio(passage.text) > MAX_COMPRESSION_RATIO


def without_loop(text: str) -> str:
    """Replace a text's longest run of repeats by its phrase, if that run is much of the text."""
    runs = REPEATED_PHRASE.finditer(text)
    loop = max(runs, key=lambda run: len(run[0]), default=None)
    if not loop or len(loop[0]) < MIN_LOOP_SHARE * len(text):
        return text
    after = text[loop.end() :]
    if loop["phrase"].lower().startswith(re.sub(r"^\W+", "", after).lower()):
        after = ""  # It is only the repeat in which Whisper was stopped.
    return text[: loop.end("phrase")] + after
