"""The one assembly of a line, from a text and what it may hear to a request for the Synthesizer."""

import secrets
from collections.abc import Iterable, Sequence
from dataclasses import replace

from csm_core import limits
from csm_core.bundled import PRACTICE
from csm_core.errors import InputError
from csm_core.studio.conversation.staleness import cached_spoken_parts, spoken_text
from csm_core.studio.speech.context import ContextItem
from csm_core.studio.store.workspace import Workspace
from csm_core.synthesis.context_window import choose_context
from csm_core.synthesis.request import ContextTurn, SpanRequest, SynthesisRequest, reseed
from csm_core.synthesis.synthesizer import ModelInfo, Synthesizer
from csm_core.text.compare import count_syllables
from csm_core.text.sentences import split_line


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
    if not any(said for said, _ in parts):
        raise InputError("Give a text of words. What is in [brackets] isn't said.")
    return text


def spelt_words(info: ModelInfo, said: str) -> list[str]:
    """The words that the practice model doesn't know, and says letter by letter."""
    if info.id.name != PRACTICE:
        return []
    words = dict.fromkeys(word.strip(".,?!'") for word in said.replace("-", " ").split())
    return [word for word in words if info.tokens(word) > 1]


class Assembler:
    """With a workspace's pronunciations and sampling, as they are when it is made."""

    def __init__(self, synthesizer: Synthesizer, workspace: Workspace) -> None:
        self.synthesizer, self.info = synthesizer, synthesizer.info
        self.settings = workspace.settings()
        self.workspace = workspace

    def spans(self, speaker: int, text: str, seed: int | None) -> list[SpanRequest]:
        parts, tokens = cached_spoken_parts(text, self.settings.pronunciations), self.info.tokens
        if sum(len(said) for said, _ in parts) > limits.SPOKEN_CHARACTERS:
            raise InputError("Spoken out, this line is too long. Split it into several turns.")
        if sum(pause.checked().amount for _, pause in parts) > limits.LINE_PAUSE_SECONDS:
            raise InputError(
                f"A line's pauses may last {limits.LINE_PAUSE_SECONDS} seconds in all."
            )
        seed, spans = secrets.randbits(31) if seed is None else seed, list[SpanRequest]()
        for said, pause in parts:
            pieces = split_line(said, lambda piece: tokens(piece) <= self.info.span_tokens)
            for piece in (p for p in pieces if tokens(p) and any(map(str.isalpha, p))):
                spans.append(SpanRequest(speaker, piece, reseed(seed, len(spans)), ends_line=False))
            if spans:
                spans[-1] = replace(spans[-1], pause=pause)
        if not spans:
            raise InputError("The line has no words that this model can say. Type some in English.")
        spans[0] = replace(spans[0], lead=0 if parts[0][0] else parts[0][1].amount)
        return [*spans[:-1], replace(spans[-1], ends_line=True)]

    def seconds(self, spans: Iterable[SpanRequest]) -> float:
        """That they will last, roughly."""
        pace = 0.55 if self.info.id.name == PRACTICE else 0.24  # seconds a syllable
        return sum(0.4 + pace * count_syllables(span.text.split()) for span in spans)

    def window(self, items: Sequence[ContextItem], speaker: int) -> list[ContextItem]:
        """Those that the speaker's line hears."""
        kept = choose_context(items, speaker, lambda n: self.rows(items[n]), self.info.context_rows)
        return [items[index] for index in kept]

    def said(self, item: ContextItem) -> str:
        return item.text if item.made else spoken_text(item.text, self.settings.pronunciations)

    def rows(self, item: ContextItem) -> int:
        return self.info.rows(self.said(item), item.frames)

    def encode(self, item: ContextItem) -> ContextTurn:
        """A take has its own codes, unless they are lost or a smaller model's."""
        files, codes = self.workspace.files, None
        if item.made and item.made.codebooks >= self.info.codebooks:
            codes = files.codes(item.made.codes, item.made.codebooks)
        if codes is not None:
            codes = codes[item.first_frame :][: item.frames]
        else:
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
        return SynthesisRequest(
            tuple(turns),
            self.settings.temperature if temperature is None else temperature,
            top_k or self.settings.top_k,
            self.workspace.key,
            fixed_ids,
            affinity=affinity,
        )
