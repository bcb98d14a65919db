"""Speaks a line of any length: piece by piece, each hearing the ones before, with no dead air.

It takes and gives plain data, and touches nothing but the engine, so it can run in another process.
"""

from collections import deque
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from random import Random

import numpy as np

from csm_core import limits
from csm_core.engine.engine import Engine
from csm_core.engine.prompt import Segment
from csm_core.engine.request import TEMPERATURE, TOP_K, Stop
from csm_core.engine.stream import Stream
from csm_core.errors import GenerationError, InputError
from csm_core.rates import FRAME_SAMPLES, Audio, Codes, is_silent
from csm_core.studio.context import Candidate, choose_context
from csm_core.text.sentences import split_line

PATIENCE = 0.25  # seconds without a frame, after which an empty chunk says that we are alive
FALSE_STARTS = 3  # times that a piece may end before a word is said
LEAD, TAIL, LONGEST_PAUSE = 1, 4, 15  # frames of silence kept before, after and within speech
FADE = 120  # samples at each end of a piece, where a step would click
NOTHING: Audio = np.zeros(0, np.float32)


@dataclass(frozen=True)
class Chunk:
    audio: Audio = field(default_factory=NOTHING.copy)
    place: int = 0  # in the engine's queue


@dataclass(frozen=True)
class Said:
    """A finished piece. Its audio is the chunks since the piece before."""

    text: str
    seed: int
    audio: Audio
    codes: Codes
    ending: Stop
    prompt_rows: int
    cached_rows: int


@dataclass(frozen=True)
class Part:
    text: str
    seed: int


@dataclass(frozen=True)
class Line:
    speaker: int
    parts: list[Part | Said]  # one that is already said only serves as context
    context: list[Segment]
    ranks: list[int]  # of the context's turns, as references
    cache_key: str
    temperature: float = TEMPERATURE
    top_k: int = TOP_K
    watermark: bool = True


def piece_tokens(engine: Engine) -> int:
    """About 15 seconds of CSM-1B's speech, beyond which it is apt to lose its place."""
    return engine.max_rows // 48


def context_room(engine: Engine) -> tuple[int, int]:
    """The rows left beside the longest piece and its speech, and how many go when they run out.

    They don't depend on the line, so that neither does the cached prefix.
    """
    longest = piece_tokens(engine)
    return engine.max_rows - longest - engine.frame_cap("a " * longest) - 16, engine.max_rows // 5


def parts_of(engine: Engine, spoken: str, seed: int) -> list[Part]:
    def tokens(text: str) -> int:
        return len(engine.tokenizer.encode(text, add_special_tokens=False))

    if len(spoken) > 4 * limits.LINE_CHARACTERS:
        raise InputError("Spoken out, this line is too long. Split it into several turns.")
    pieces = split_line(spoken, lambda text: tokens(text) <= piece_tokens(engine))
    pieces = [text for text in pieces if tokens(text) and any(map(str.isalpha, text))]
    if not pieces:
        raise InputError("The line has no words that this model can say. Type some in English.")
    return [Part(text, reseed(seed, number)) for number, text in enumerate(pieces)]


def reseed(seed: int, change: object) -> int:
    return Random(f"{seed} {change}").getrandbits(31) if change else seed


def perform(engine: Engine, line: Line) -> Generator[Chunk | Said, None, None]:
    context, ranks = list(line.context), list(line.ranks)
    for number, part in enumerate(line.parts, start=1):
        if isinstance(part, Part):
            candidates = [
                Candidate(turn.speaker, engine.count_rows(turn), rank)
                for turn, rank in zip(context, ranks, strict=True)
            ]
            kept = choose_context(candidates, line.speaker, *context_room(engine))
            heard = [context[index] for index in kept]
            part = yield from _say(engine, line, part, heard, last=number == len(line.parts))
        yield part
        context.append(Segment(line.speaker, part.text, codes=part.codes))
        ranks.append(0 if part.ending == "end" else -1)


def _say(
    engine: Engine, line: Line, part: Part, context: list[Segment], last: bool
) -> Generator[Chunk, None, Said]:
    for attempt in range(FALSE_STARTS + 1):
        sounds: list[Audio] = []
        frames: list[int] = []
        with engine.stream(
            part.text,
            speaker=line.speaker,
            context=context,
            temperature=line.temperature,
            top_k=line.top_k,
            seed=reseed(part.seed, attempt and f"start {attempt}"),
            watermark=line.watermark,
            cache_key=line.cache_key,
        ) as stream:
            for index, audio in _without_dead_air(stream):
                if len(audio):
                    if not sounds:
                        audio[:FADE] *= np.linspace(0, 1, FADE)
                    sounds.append(audio)
                    frames.append(index)
                yield Chunk(audio, stream.place)
            take = stream.take
        if sounds:
            # Between sentences, take a breath.
            rest = np.zeros(FRAME_SAMPLES * (1 if last else 2), np.float32)
            rest[:FADE] = np.linspace(sounds[-1][-1], 0, FADE)
            yield Chunk(rest)
            sound = np.concatenate([*sounds, rest]), take.codes[frames]
            rows = stream.prompt_rows, stream.cached_rows
            return Said(part.text, part.seed, *sound, take.stop, *rows)
    raise GenerationError(
        f"The model stayed silent {FALSE_STARTS + 1} times. Reword the line, or check that each "
        "recording's transcript says what the recording does."
    )


def _without_dead_air(stream: Stream) -> Iterator[tuple[int, Audio]]:
    """Frames with their indices. Silence is held back until it proves to be a pause."""
    held: deque[tuple[int, Audio]] = deque(maxlen=LEAD)
    index, loudest, silent, begun = 0, 0.0, 0, False
    while (audio := stream.read(PATIENCE)) is not None:
        if not len(audio):
            yield -1, audio
            continue
        loudest = max(loudest, level := float(audio.std()))
        silent = silent + 1 if is_silent(level, loudest) else 0
        if not silent:
            yield from held
            held, begun = deque(maxlen=LONGEST_PAUSE - TAIL), True
        if begun and silent <= TAIL:
            yield index, audio
        else:
            held.append((index, audio))
            yield -1, NOTHING
        index += 1
