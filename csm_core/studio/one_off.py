"""Speaks one line for a program: streamed, in a library voice, and kept nowhere."""

import secrets
from collections.abc import Generator, Sequence
from contextlib import closing

from csm_core import limits
from csm_core.audio.encoding import at_speed
from csm_core.audio.watermark import marked
from csm_core.engine.prompt import Segment
from csm_core.rates import Audio
from csm_core.studio.hearing import RECORDED, prompt_ids
from csm_core.studio.performance import Chunk, Line, parts_of
from csm_core.studio.records import OwnVoice
from csm_core.studio.staleness import spoken
from csm_core.studio.store.workspace import Workspace
from csm_core.studio.studio import Studio
from csm_core.studio.voices import Sample


def speak(
    studio: Studio,
    workspace: Workspace,
    text: str,
    voice: str | None,
    *,
    speaker: int = 0,
    context: Sequence[tuple[int, Sample]] = (),
    seed: int | None = None,
    speed: float = 1.0,
    temperature: float | None = None,
    top_k: int | None = None,
) -> Generator[Audio, None, None]:
    """Chunks, which are empty while the line waits. A speaker in the context needs no `voice`."""
    engine, settings = studio.models.chosen_engine(), workspace.settings()
    seed = secrets.randbits(31) if seed is None else seed
    parts = parts_of(engine, spoken(text, settings.pronunciations), seed)
    with studio.share_of_queue(workspace):
        own_voices: list[OwnVoice | None] = [None] * limits.SPEAKERS
        if all(number != speaker for number, _ in context):
            found = studio.library.find(workspace, voice or studio.library.default(), speaker)
            if isinstance(found, OwnVoice):
                own_voices[speaker] = found
            else:
                context = [(speaker, found), *context]
        ids = prompt_ids(own_voices)
        turns = [
            engine.encoded(
                Segment(ids[number], spoken(turn.transcript, settings.pronunciations), turn.audio),
                cache_key=workspace.key,
            )
            for number, turn in context
        ]
        line = Line(
            ids[speaker],
            [*parts],
            turns,
            [RECORDED] * len(turns),
            workspace.key,
            settings.temperature if temperature is None else temperature,
            top_k or settings.top_k,
            watermark=speed == 1,  # a change of speed can wipe it out, so then it is added after
        )
        with closing(studio.perform(engine, line)) as events:
            chunks = (event.audio for event in events if isinstance(event, Chunk))
            yield from chunks if speed == 1 else marked(at_speed(chunks, speed))
