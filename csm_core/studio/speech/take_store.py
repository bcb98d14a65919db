"""Saves what was synthesized as a take of its turn, and later that take's checks."""

import time
from dataclasses import replace

import numpy as np

from csm_core.audio.level import outline
from csm_core.errors import GenerationError, InputError
from csm_core.rates import SAMPLE_RATE
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.take import Check, Generation, Piece, StoredTake
from csm_core.studio.speech.checks import judge
from csm_core.studio.speech.context import frames_in
from csm_core.studio.speech.openings import Kept
from csm_core.studio.speech.planning import PlannedLine, Planner, spans_of
from csm_core.studio.store.opened import OpenConversation
from csm_core.synthesis.request import SpanResult, SynthesisRequest

NEW_TAKE = "new take"  # as a step of undo


class TakeStore:
    def __init__(self, opened: OpenConversation) -> None:
        self._opened = opened
        self._files = opened.files

    def take_of(
        self,
        planner: Planner,
        line: PlannedLine,
        request: SynthesisRequest,
        results: list[SpanResult],
        checks: list[Check | None] | None = None,
    ) -> StoredTake:
        """With its files saved. A retake has the `checks` of the pieces that it keeps."""
        pieces, sounds, at = list[Piece](), [], 0
        for result, check in zip(results, checks or [None] * len(results), strict=True):
            before, after = result.span.silences(len(result.audio))
            pieces.append(_piece(result, at + before, check))
            sounds.append(np.pad(result.audio, (before, after)))
            at += len(sounds[-1])
        if kept := line.kept:
            pieces, sounds = _after(kept, pieces), [kept.audio, *sounds]
        audio, info = np.concatenate(sounds), planner.assembler.info
        codes = np.concatenate([one.codes for one in results])
        return StoredTake(
            turn=line.turn.id,
            made=max(time.time(), line.request.made),
            speaker=line.turn.speaker,
            text=line.text,
            audio=self._files.put_audio(audio),
            samples=len(audio),
            outline=outline(audio),
            pieces=tuple(pieces),
            unfinished=planner.assembler.settings.check,
            draft=line.request.final_placement is not None,
            generation=Generation(
                model=info.id.name,
                fingerprint=info.id.fingerprint,
                seed=results[0].span.seed,
                temperature=request.temperature,
                top_k=request.top_k,
                voice=planner.followed_voice(line),
                own_voice=planner.conversation.speakers[line.speaker].own_voice,
                alone=line.is_alone,
                codes=None if kept else self._files.put_codes(codes),
                kept=len(kept.audio) if kept else 0,
                codebooks=info.codebooks,
                prompt_rows=results[0].prompt_rows,
                cached_rows=results[0].cached_rows,
            ),
        )

    def add(self, line: PlannedLine, take: StoredTake, is_chosen: bool = True) -> StoredTake:
        """Add a take that was asked for. It is chosen unless the person has chosen another since.

        A turn's first take is no step of undo, since the turn itself is one. Nor is the take that
        follows a render's draft: it goes with the draft.
        """
        request, seen = line.request, line.turn.chosen
        before = self._opened.read()
        old = before.takes.get(seen or "")
        if old and old.draft and request.placement:
            take = take.replace(retake_of=old.id)
        is_first = not self._opened.workspace.conversations.has_had_a_take(
            self._opened.id, take.turn
        )
        label = "" if is_first or take.retake_of else NEW_TAKE
        cause = f"speech at {request.made}"  # all lines of one order are one step
        with replace(self._opened, page=request.page).land(label, cause) as conversation:
            turn = conversation.turn(take.turn)
            if (seen and seen not in conversation.takes) or not conversation.text_of(turn):
                raise InputError("The turn was cut, emptied or undone while it was being spoken.")
            return edits.add_take(conversation, take, is_chosen and turn.chosen in (seen, None))

    def add_retake(self, take: StoredTake, of: StoredTake) -> StoredTake:
        """Add another attempt at a take, unless that take has been undone meanwhile."""
        with self._opened.land() as conversation:
            retake = take.replace(retake_of=conversation.take(of.id).id)
            return edits.add_take(conversation, retake, is_chosen=False)

    def results_of(self, take: StoredTake, speaker: int) -> list[SpanResult]:
        assert take.generation
        audio, results, first = self._files.audio(take.audio), [], 0
        codes = self._files.codes(take.generation.codes, take.generation.codebooks)
        if codes is None:
            raise GenerationError("The take's codes are lost.")
        for span, piece in zip(spans_of(take, speaker), take.pieces, strict=True):
            sound = audio[piece.start : piece.stop], codes[first : (first := first + piece.frames)]
            results.append(SpanResult(span, *sound, piece.ending))
        return results

    def note_checks(self, checked: list[StoredTake], unfinished: bool) -> bool:
        """Chooses the best of a take and its retakes, unless the person has chosen or accepted one.

        Returns whether they are still unfinished.
        """
        with self._opened.land() as conversation:
            if any(take.id not in conversation.takes for take in checked):
                return False  # they have been undone
            turn = conversation.turn(checked[0].turn)
            is_accepted = any(conversation.takes[take.id].accepted for take in checked)
            unfinished = unfinished and not is_accepted
            for take in checked:
                stored = conversation.takes[take.id]
                conversation.put(stored.replace(pieces=take.pieces, unfinished=unfinished))
            if turn.chosen in [take.id for take in checked] and not is_accepted:
                best = min(checked, key=lambda take: take.faults)
                edits.change_turn(conversation, turn.id, chosen=best.id)
        return unfinished

    def note_failure(self, turn_id: str, cause: str) -> None:
        with self._opened.land() as conversation:
            if turn := conversation.turns.get(turn_id):
                conversation.put(turn.failed(cause))


def _after(kept: Kept, pieces: list[Piece]) -> list[Piece]:
    at = len(kept.audio)
    head, *rest = (one.replace(start=one.start + at, stop=one.stop + at) for one in pieces)
    samples = head.stop - kept.start
    check = judge(head.text, samples / SAMPLE_RATE, head.ending, None)
    return [
        *kept.pieces,
        head.replace(start=kept.start, frames=frames_in(samples), check=check),
        *rest,
    ]


def _piece(result: SpanResult, start: int, check: Check | None) -> Piece:
    text, samples = result.span.text, len(result.audio)
    return Piece(
        text=text,
        start=start,
        stop=start + samples,
        frames=len(result.codes),
        seed=result.span.seed,
        ending=result.ending,
        pause=result.span.pause.amount,
        is_relative=result.span.pause.is_relative,
        check=check or judge(text, samples / SAMPLE_RATE, result.ending, None),
    )
