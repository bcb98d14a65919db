"""Finishes a line's takes: they are checked, retaken if they are bad, and the best is chosen."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import replace

from csm_core.audio.samples import Samples
from csm_core.errors import BusyError, GenerationError, InputError, LoadError, NotFoundError
from csm_core.rates import SAMPLE_RATE
from csm_core.recognition.options import MAX_CLIP_SECONDS, Clip, WhisperOptions
from csm_core.recognition.transcriber import Transcriber
from csm_core.studio.conversation.requests import Compare, Continue, Reproduce, TakeRequest
from csm_core.studio.conversation.take import Piece, StoredTake
from csm_core.studio.speech.assembly import Assembler, spelt_words
from csm_core.studio.speech.checks import judge
from csm_core.studio.speech.parallel_takes import synthesize_in_parallel
from csm_core.studio.speech.planning import Planner
from csm_core.studio.speech.progress import Progress
from csm_core.studio.speech.take_store import TakeStore
from csm_core.studio.speech.voice_check import VoiceCheck
from csm_core.studio.store.workspace import Workspace
from csm_core.synthesis.request import SpanResult, SynthesisRequest

RETAKES = 2  # that are spoken together
Takes = Generator[Progress, None, list[StoredTake]]


class Finisher:
    def __init__(
        self,
        assembler: Assembler,
        transcriber: Transcriber,
        voice_check: VoiceCheck,
        workspace: Workspace,
        store: TakeStore,
        plan: Callable[[], Planner],
    ) -> None:
        self._assembler, self._transcriber, self._voice_check = assembler, transcriber, voice_check
        self._workspace, self._store, self._plan = workspace, store, plan

    def finish(self, request: TakeRequest, takes: list[StoredTake]) -> Iterator[Progress]:
        """A long line is retaken for as long as that mends some of its pieces."""
        if not takes[0].unfinished:
            return
        is_exact = isinstance(request.manner, Reproduce | Compare) or request.takes > 1
        may_retake = self._assembler.info.capabilities.may_retake and not is_exact
        checked: list[StoredTake] = []
        were_bad = len(takes[0].pieces) + 1
        while True:
            takes = yield from self._checked(request, takes)
            checked += yield from self._voices_checked(request, takes)
            best = min(checked, key=lambda take: take.faults)
            bad = sum(map(_is_bad, best.pieces))
            if not self._store.note_checks(checked, unfinished=may_retake and 0 < bad < were_bad):
                return
            were_bad = bad
            try:
                takes = yield from self._retakes(request, best, len(checked))
            except (BusyError, GenerationError, InputError, NotFoundError):
                # The best so far stands, marked, unless it has been undone meanwhile.
                self._store.note_checks(checked, unfinished=False)
                return

    def _checked(self, request: TakeRequest, takes: list[StoredTake]) -> Takes:
        yield Progress(request, "checking")
        files, info = self._workspace.files, self._assembler.info
        unheard = {
            (take.id, piece): _clip(piece, files.audio(take.audio))
            for take in takes
            for piece in take.pieces
            # Else it is kept from the take before, or Whisper can't follow its spelling.
            if not ((piece.check and piece.check.heard) or spelt_words(info, piece.text))
            if take.generation and piece.stop > take.generation.kept
        }
        options = WhisperOptions(self._assembler.settings.whisper)  # generated speech is English
        job = self._transcriber.check(list(unheard.values()), options)
        try:
            with closing(job.heartbeats()) as heartbeats:
                yield from (Progress(request, "checking") for _ in heartbeats)
        except LoadError:  # the transcriber's status says why
            return takes
        heard = dict(zip(unheard, job.result(), strict=True))
        return [
            take.replace(pieces=[_judged(p, heard.get((take.id, p))) for p in take.pieces])
            for take in takes
        ]

    def _voices_checked(self, request: TakeRequest, takes: list[StoredTake]) -> Takes:
        planner = self._plan()
        cast = planner.conversation.speakers
        job = self._voice_check.start(self._workspace.files, takes, planner.references(), cast)
        try:
            with closing(job.heartbeats()) as heartbeats:
                yield from (Progress(request, "checking") for _ in heartbeats)
        except NotFoundError:  # another speaker's audio is lost, which their own lines will say
            return takes
        return job.result()

    def _retakes(self, request: TakeRequest, take: StoredTake, made: int) -> Takes:
        """Only the pieces that went wrong are spoken again."""
        yield Progress(request, "retaking")
        if (planner := self._plan()).wants_speech(request):
            raise InputError("The turn has been changed since its take was made.")
        changes = [f"again {number}" for number in range(made, made + RETAKES)]
        if take.generation and take.generation.kept:
            return (yield from self._continued_again(request, take, planner, changes))
        line = planner.line(request.replace(manner=Reproduce(take=take.id)))
        kept = self._store.results_of(take, line.speaker)
        bad = [index for index, piece in enumerate(take.pieces) if _is_bad(piece)]
        context, asked = planner.request([replace(line, spans=[])]), []
        for spans in (line.reseeded(change).spans for change in changes):
            turns = (spans[n] if n in bad else one.as_context() for n, one in enumerate(kept))
            asked.append(replace(context, turns=(*context.turns, *turns)))
        spoken = yield from self._together(request, asked)
        checks = [None if _is_bad(piece) else piece.check for piece in take.pieces]
        mended = (
            dict(enumerate(kept)) | dict(zip(bad, new, strict=True)) for new in spoken.values()
        )
        made_anew = (
            self._store.take_of(planner, line, context, list(results.values()), checks)
            for results in mended
        )
        return [self._store.add_retake(retake, of=take) for retake in made_anew]

    def _continued_again(
        self, request: TakeRequest, take: StoredTake, planner: Planner, changes: list[str]
    ) -> Takes:
        if not isinstance(request.manner, Continue):
            raise InputError("Only its check was asked for.")
        line = planner.line(request)
        asked = [planner.request([line.reseeded(change)]) for change in changes]
        spoken = yield from self._together(request, asked)
        return [
            self._store.add_retake(self._store.take_of(planner, line, asked[n], results), of=take)
            for n, results in spoken.items()
        ]

    def _together(
        self, request: TakeRequest, asked: list[SynthesisRequest]
    ) -> Generator[Progress, None, dict[int, list[SpanResult]]]:
        return synthesize_in_parallel(
            self._assembler.synthesizer,
            asked,
            lambda chunk, _: Progress(request, "retaking", place=chunk.place),
        )


def _is_bad(piece: Piece) -> bool:
    return bool(piece.check and piece.check.faults)


def _clip(piece: Piece, audio: Samples) -> Clip:
    """A quick hearing may clear a piece, and only a careful one finds fault with it."""
    stop = min(piece.stop, piece.start + int(MAX_CLIP_SECONDS * SAMPLE_RATE))
    return Clip(audio[piece.start : stop], lambda heard: not _is_bad(_judged(piece, heard)))


def _judged(piece: Piece, heard: str | None) -> Piece:
    if heard is None:
        return piece
    seconds = (piece.stop - piece.start) / SAMPLE_RATE
    return piece.replace(check=judge(piece.text, seconds, piece.ending, heard))
