"""Assembles a request for the Synthesizer from a line's text and its context.

The speech queue, Talk and the APIs all make their requests here, so they say a line alike.
A *span* is as much of a line as the model says in one breath.
"""

import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from csm_core import limits
from csm_core.bundled import PRACTICE
from csm_core.errors import InputError
from csm_core.rates import Codes
from csm_core.studio.conversation.staleness import cached_spoken_parts, spoken_text
from csm_core.studio.speech.context import ContextItem
from csm_core.studio.store.workspace import Workspace
from csm_core.synthesis.context_window import choose_context
from csm_core.synthesis.request import ContextTurn, SpanRequest, SynthesisRequest, reseed
from csm_core.synthesis.synthesizer import ModelInfo, Synthesizer
from csm_core.text.asides import Silence
from csm_core.text.compare import count_syllables
from csm_core.text.sentences import split_line

SEED_BITS = 31
# For estimating how long speech will last.
SECONDS_PER_SPAN = 0.4
SECONDS_PER_SYLLABLE = 0.24
PRACTICE_SECONDS_PER_SYLLABLE = 0.55


def checked_line(text: str) -> str:
    """Return a line that a program wants said, or refuse it before any model is loaded."""
    text = text.strip()
    if len(text) > limits.LINE_CHARACTERS:
        raise InputError(
            f"Give a text of at most {limits.LINE_CHARACTERS:,} characters. `render` takes more."
        )
    if text != text.encode(errors="replace").decode():
        raise InputError("The text isn't valid Unicode. Check the terminal's encoding.")
    parts = cached_spoken_parts(text, {})
    for _, pause in parts:
        pause.checked()
    if not any(words for words, _ in parts):
        raise InputError(
            "Give a text of words. What is in [brackets] isn't said, nor thinking or code."
        )
    return text


def silence_of(text: str, pronunciations: Mapping[str, str]) -> float | None:
    """Return the seconds of the pauses in a text that has nothing to say, such as "..." or "[hm]".

    The result is None if the text has words, whether or not the model can say them.
    """
    parts = cached_spoken_parts(text, pronunciations)
    if any(character.isalnum() for words, _ in parts for character in words):
        return None
    _check_length(parts)
    return sum(pause.seconds_after(0) for _, pause in parts)


def spelt_words(info: ModelInfo, spoken: str) -> list[str]:
    """List the words that the practice model doesn't know, and so says letter by letter."""
    if info.id.name != PRACTICE:
        return []
    words = [word.strip(".,?!'") for word in spoken.replace("-", " ").split()]
    return [word for word in dict.fromkeys(words) if info.tokens(word) > 1]


def random_seed() -> int:
    return secrets.randbits(SEED_BITS)


class Assembler:
    """Makes the parts of a request, with the settings that a workspace has at this moment."""

    def __init__(self, synthesizer: Synthesizer, workspace: Workspace) -> None:
        self.synthesizer = synthesizer
        self.info = synthesizer.info
        self.workspace = workspace
        self.settings = workspace.settings()

    def spans(self, speaker: int, text: str, seed: int | None) -> list[SpanRequest]:
        """Turn a typed line into spans in spoken form, each with its own seed and its pause."""
        parts = cached_spoken_parts(text, self.settings.pronunciations)
        _check_length(parts)
        if seed is None:
            seed = random_seed()

        spans: list[SpanRequest] = []
        for words, pause in parts:
            for span_text in self._split_into_spans(words):
                span_seed = reseed(seed, len(spans))
                spans.append(SpanRequest(speaker, span_text, span_seed, ends_line=False))
            if spans:
                spans[-1] = replace(spans[-1], pause=pause)
        if not spans:
            raise InputError("The line has no words that this model can say. Type some in English.")

        first_words, first_pause = parts[0]
        lead = 0 if first_words else first_pause.amount  # the line may begin with a pause
        spans[0] = replace(spans[0], lead=lead)
        spans[-1] = replace(spans[-1], ends_line=True)
        return spans

    def estimate_seconds(self, spans: Iterable[SpanRequest]) -> float:
        """Estimate how many seconds these spans take to say."""
        is_practice = self.info.id.name == PRACTICE
        pace = PRACTICE_SECONDS_PER_SYLLABLE if is_practice else SECONDS_PER_SYLLABLE
        return sum(SECONDS_PER_SPAN + pace * count_syllables(span.text.split()) for span in spans)

    def fit_to_window(self, candidates: Sequence[ContextItem], speaker: int) -> list[ContextItem]:
        """Choose the context of a speaker's line: the candidates that the prompt has room for."""
        kept = choose_context(
            candidates,
            speaker,
            rows=lambda index: self.rows(candidates[index]),
            room=self.info.context_rows,
        )
        return [candidates[index] for index in kept]

    def said(self, item: ContextItem) -> str:
        """Return an item's text in spoken form, which a generated piece's text is in already."""
        if item.generation:
            return item.text
        return spoken_text(item.text, self.settings.pronunciations)

    def rows(self, item: ContextItem) -> int:
        """Count the rows (positions in the model's context) that an item's text and audio fill."""
        return self.info.rows(self.said(item), item.frames)

    def encode(self, item: ContextItem) -> ContextTurn:
        """Return an item as the Synthesizer takes it, with codes in the place of audio."""
        codes = self._stored_codes(item)
        if codes is None:
            files = self.workspace.files
            audio = files.audio(item.audio) if isinstance(item.audio, str) else item.audio
            codes = self.synthesizer.encode(audio[item.start : item.stop], self.workspace.key)
        return ContextTurn(item.speaker, self.said(item), codes, item.rank)

    def request(
        self,
        turns: Iterable[ContextTurn | SpanRequest],
        fixed_ids: dict[int, int],
        temperature: float | None = None,
        top_k: int | None = None,
        affinity: str = "",
    ) -> SynthesisRequest:
        """Make the request. Sampling that isn't given is taken from the workspace's settings."""
        return SynthesisRequest(
            turns=tuple(turns),
            temperature=self.settings.temperature if temperature is None else temperature,
            top_k=top_k or self.settings.top_k,
            cache_key=self.workspace.key,
            fixed_ids=fixed_ids,
            affinity=affinity,
        )

    def _split_into_spans(self, words: str) -> list[str]:
        """Split words into texts that each fit a span, and drop those that the model can't say."""
        tokens = self.info.tokens
        texts = split_line(words, fits=lambda text: tokens(text) <= self.info.span_tokens)
        return [text for text in texts if tokens(text) and any(map(str.isalpha, text))]

    def _stored_codes(self, item: ContextItem) -> Codes | None:
        """Return a generated piece's own codes, or None if lost or with too few codebooks."""
        generation = item.generation
        if not generation or generation.codebooks < self.info.codebooks:
            return None
        codes = self.workspace.files.codes(generation.codes, generation.codebooks)
        if codes is None:
            return None
        return codes[item.first_frame : item.first_frame + item.frames]


def _check_length(parts: list[tuple[str, Silence]]) -> None:
    if sum(len(words) for words, _ in parts) > limits.SPOKEN_CHARACTERS:
        raise InputError("Spoken out, this line is too long. Split it into several turns.")
    if sum(pause.checked().amount for _, pause in parts) > limits.LINE_PAUSE_SECONDS:
        raise InputError(f"A line's pauses may last {limits.LINE_PAUSE_SECONDS} seconds in all.")
