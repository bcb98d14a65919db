"""Has the practice model speak sentences that it wasn't trained on, and scores them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from random import Random

from csm_core import Engine, Segment, Take, load_audio
from csm_core.audio.level import as_context
from csm_core.studio.voices.library import built_in_voices, transcript_beside
from csm_core.synthesis.context_window import PROMPT_SPEAKERS
from harness.listen import hear, whose_voice, word_error

SENTENCES = Path(__file__).with_name("sentences.txt").read_text().splitlines()


@dataclass(frozen=True)
class Trial:
    take: Take
    voice: str  # the one that the context gave the speaker


def deal_voices(random: Random) -> dict[str, Segment]:
    """Each built-in voice's clip under a random speaker id, in a random order."""
    voices = random.sample([*built_in_voices().items()], 3)
    return {
        name: Segment(speaker, transcript_beside(clip), as_context(load_audio(clip), name)[:])
        for (name, clip), speaker in zip(
            voices, random.sample(range(PROMPT_SPEAKERS), 3), strict=True
        )
    }


def after_the_clips(engine: Engine, sentences: list[str]) -> Iterator[Trial]:
    for seed, sentence in enumerate(sentences):
        cast = deal_voices(random := Random(seed))
        voice = random.choice(list(cast))
        take = engine.generate(
            sentence, speaker=cast[voice].speaker, context=cast.values(), seed=seed
        )
        yield Trial(take, voice)


def at_the_end(engine: Engine, sentences: list[str]) -> Iterator[Trial]:
    """Two voices fill the conversation to within 260 rows of its limit. Then all three speak."""
    for first in range(0, len(sentences), 3):
        cast = deal_voices(random := Random(first))
        context, talkers = list(cast.values()), random.sample(list(cast.values()), 2)
        while True:
            line, speaker = random.choice(SENTENCES), random.choice(talkers).speaker
            turn = engine.generate(line, speaker=speaker, context=context, seed=first).segment
            context.append(turn)
            if sum(map(engine.count_rows, context)) > engine.max_rows - 260:
                break
        for voice, sentence in zip(cast, sentences[first:], strict=False):
            take = engine.generate(
                sentence, speaker=cast[voice].speaker, context=context, seed=first
            )
            yield Trial(take, voice)


def score(trials: list[Trial]) -> tuple[float, float]:
    """The word error, and the share of takes that are in the right voice."""
    takes = [trial.take for trial in trials]
    heard = hear([take.audio for take in takes])
    right = sum(len(t.take.audio) and whose_voice(t.take.audio) == t.voice for t in trials)
    return word_error([take.text for take in takes], heard), right / len(trials)
