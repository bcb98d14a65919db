"""Decides which language a clip is in, from Whisper's probability for each.

Whisper's likeliest language is often wrong for a short clip, above all with an accent. So a clip
has the *usual* language, which is that of the rest of its recording or else English, unless the
odds against that are high.
"""

from collections.abc import Mapping

import numpy as np

ENGLISH = "en"
#: The odds that overrule the usual language are interpolated between these, by a clip's length.
CLIP_SECONDS = (1, 3, 6)
OVERRULING_ODDS = (100, 20, 5)


def language_of(probabilities: Mapping[str, float], seconds: float, usual: str) -> str:
    """Choose among the languages that have a probability. The usual one need not be among them."""
    likeliest = max(probabilities, key=lambda language: probabilities[language])
    odds = np.interp(seconds, CLIP_SECONDS, OVERRULING_ODDS)
    if probabilities[likeliest] >= odds * probabilities.get(usual, 0):
        return likeliest
    return usual


def language_name(code: str) -> str:
    """Return the English name of one of Whisper's languages, such as "German" for "de"."""
    from transformers.models.whisper.tokenization_whisper import LANGUAGES

    return LANGUAGES.get(code, code).title()
