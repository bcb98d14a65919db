"""Builds a take from the Synthesizer's results, and gets those results back out of a take."""

import time
from collections.abc import Sequence

import numpy as np

from csm_core.audio.level import outline
from csm_core.errors import GenerationError
from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.studio.conversation.take import Check, Generation, Piece, StoredTake
from csm_core.studio.speech.checks import judge
from csm_core.studio.speech.context import frames_in
from csm_core.studio.speech.openings import KeptOpening
from csm_core.studio.speech.planned_line import PlannedLine, spans_of
from csm_core.studio.speech.planning import Planner
from csm_core.studio.store.files import Files
from csm_core.synthesis.request import SpanResult, SynthesisRequest


def build_take(
    planner: Planner,
    line: PlannedLine,
    request: SynthesisRequest,
    results: list[SpanResult],
    checks: Sequence[Check | None] = (),
) -> StoredTake:
    """Make a take of a line's results, and save its files. It isn't yet in the conversation.

    A retake gives `checks`, with the old check of each piece that it keeps and None for the others.
    """
    pieces, sounds = _lay_out(results, checks or [None] * len(results))
    if line.kept:
        pieces = _joined_to_opening(line.kept, pieces)
        sounds.insert(0, line.kept.audio)
    audio = np.concatenate(sounds)
    return StoredTake(
        turn=line.turn.id,
        made=max(time.time(), line.request.made),
        speaker=line.turn.speaker,
        text=line.text,
        audio=planner.assembler.workspace.files.put_audio(audio),
        samples=len(audio),
        outline=outline(audio),
        pieces=tuple(pieces),
        unfinished=planner.assembler.settings.check,
        draft=line.request.final_placement is not None,
        generation=_generation_of(planner, line, request, results),
    )


def results_of(files: Files, take: StoredTake, speaker: int) -> list[SpanResult]:
    """Read a generated take's pieces as the results from which it was built."""
    assert take.generation
    audio = files.audio(take.audio)
    codes = files.codes(take.generation.codes, take.generation.codebooks)
    if codes is None:
        raise GenerationError("The take's codes are lost.")
    results = []
    first_frame = 0
    for span, piece in zip(spans_of(take, speaker), take.pieces, strict=True):
        result = SpanResult(
            span=span,
            audio=audio[piece.start : piece.stop],
            codes=codes[first_frame : first_frame + piece.frames],
            ending=piece.ending,
        )
        results.append(result)
        first_frame += piece.frames
    return results


def _lay_out(
    results: list[SpanResult], checks: Sequence[Check | None]
) -> tuple[list[Piece], list[Audio]]:
    """Place the results one after another. Return each one's piece, and its sound with silences."""
    pieces: list[Piece] = []
    sounds: list[Audio] = []
    samples = 0
    for result, check in zip(results, checks, strict=True):
        before, after = result.span.silences(len(result.audio))
        sound = np.pad(result.audio, (before, after))
        pieces.append(_piece_of(result, start=samples + before, check=check))
        sounds.append(sound)
        samples += len(sound)
    return pieces, sounds


def _piece_of(result: SpanResult, start: int, check: Check | None) -> Piece:
    span = result.span
    samples = len(result.audio)
    return Piece(
        text=span.text,
        start=start,
        stop=start + samples,
        frames=len(result.codes),
        seed=span.seed,
        ending=result.ending,
        pause=span.pause.amount,
        is_relative=span.pause.is_relative,
        check=check or judge(span.text, samples / SAMPLE_RATE, result.ending, transcript=None),
    )


def _joined_to_opening(kept: KeptOpening, new_pieces: list[Piece]) -> list[Piece]:
    """Put new pieces after a kept opening. The first of them completes the opening's open piece."""
    offset = len(kept.audio)
    first, *later = [
        piece.replace(start=piece.start + offset, stop=piece.stop + offset) for piece in new_pieces
    ]
    samples = first.stop - kept.open_piece_start
    completed = first.replace(
        start=kept.open_piece_start,
        frames=frames_in(samples),
        check=judge(first.text, samples / SAMPLE_RATE, first.ending, transcript=None),
    )
    return [*kept.whole_pieces, completed, *later]


def _generation_of(
    planner: Planner, line: PlannedLine, request: SynthesisRequest, results: list[SpanResult]
) -> Generation:
    """Record how a take was made, and save its codes."""
    info = planner.assembler.info
    codes_file = None
    if not line.kept:  # With a kept opening, the codes would cover only part of the take.
        codes = np.concatenate([result.codes for result in results])
        codes_file = planner.assembler.workspace.files.put_codes(codes)
    return Generation(
        model=info.id.name,
        fingerprint=info.id.fingerprint,
        seed=results[0].span.seed,
        temperature=request.temperature,
        top_k=request.top_k,
        voice=planner.followed_voice(line),
        own_voice=planner.conversation.speakers[line.speaker].own_voice,
        alone=line.is_alone,
        codes=codes_file,
        kept=len(line.kept.audio) if line.kept else 0,
        codebooks=info.codebooks,
        prompt_rows=results[0].prompt_rows,
        cached_rows=results[0].cached_rows,
    )
