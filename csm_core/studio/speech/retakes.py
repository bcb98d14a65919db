"""Finishes a line's takes: they are checked, retaken if they are bad, and the best is chosen."""

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, replace

from csm_core.errors import BusyError, GenerationError, InputError, NotFoundError
from csm_core.studio.conversation.requests import Compare, Continue, Reproduce, TakeRequest
from csm_core.studio.conversation.take import StoredTake
from csm_core.studio.speech.assembly import Assembler
from csm_core.studio.speech.checks import is_bad
from csm_core.studio.speech.parallel_takes import ResultsByIndex, synthesize_in_parallel
from csm_core.studio.speech.planning import Planner
from csm_core.studio.speech.progress import Progress
from csm_core.studio.speech.take_building import build_take, results_of
from csm_core.studio.speech.take_checker import TakeChecker, WorkOnTakes
from csm_core.studio.speech.take_store import TakeStore, best_of
from csm_core.synthesis.request import SynthesisRequest

RETAKES_AT_ONCE = 2


@dataclass(frozen=True)
class TakeFinisher:
    """Finishes takes that have been stored, in one conversation."""

    assembler: Assembler
    checker: TakeChecker
    store: TakeStore
    new_planner: Callable[[], Planner]  # for the conversation as it is at the time of the call

    def finish(self, request: TakeRequest, takes: list[StoredTake]) -> Iterator[Progress]:
        """Check a request's takes, and retake the best of them if it has bad pieces.

        A long line is retaken again for as long as each attempt leaves fewer pieces bad.
        """
        awaits_check = takes[0].unfinished  # It is false when the checks are switched off.
        if not awaits_check:
            return
        wants_exactly_these = isinstance(request.manner, Reproduce | Compare) or request.takes > 1
        may_retake = self.assembler.info.capabilities.may_retake and not wants_exactly_these

        checked: list[StoredTake] = []
        bad_before = len(takes[0].pieces) + 1  # more than there can be, so one attempt is allowed
        while True:
            takes = yield from self.checker.check(request, takes)
            checked += takes
            best = best_of(checked)
            bad_now = sum(map(is_bad, best.pieces))
            wants_retakes = may_retake and 0 < bad_now < bad_before
            # None are due if the person has accepted or undone one of the takes meanwhile.
            retakes_are_due = self.store.note_checks(checked, wants_retakes)
            if not retakes_are_due:
                return
            bad_before = bad_now
            try:
                takes = yield from self._retake(request, best, takes_so_far=len(checked))
            except (BusyError, GenerationError, InputError, NotFoundError):
                # Give up retaking. The best take so far stays chosen, with its faults noted.
                self.store.note_checks(checked, wants_retakes=False)
                return

    def _retake(self, request: TakeRequest, take: StoredTake, takes_so_far: int) -> WorkOnTakes:
        """Speak and store new attempts at a bad take, each with other seeds."""
        yield Progress(request, "retaking")
        planner = self.new_planner()
        take_is_out_of_date = planner.wants_speech(request)
        if take_is_out_of_date:
            raise InputError("The turn has been changed since its take was made.")
        numbers = range(takes_so_far, takes_so_far + RETAKES_AT_ONCE)
        seed_labels = [f"again {number}" for number in numbers]
        if take.generation and take.generation.kept:
            return (yield from self._retake_after_opening(request, take, planner, seed_labels))
        return (yield from self._retake_bad_pieces(request, take, planner, seed_labels))

    def _retake_bad_pieces(
        self, request: TakeRequest, take: StoredTake, planner: Planner, seed_labels: list[str]
    ) -> WorkOnTakes:
        """Speak only a take's bad pieces again. The good ones stay, and are their context."""
        line = planner.line(request.replace(manner=Reproduce(take=take.id)))
        old_results = results_of(self.assembler.workspace.files, take, line.speaker)
        bad_indices = [index for index, piece in enumerate(take.pieces) if is_bad(piece)]

        context_only = planner.request([replace(line, spans=[])])
        attempts = []
        for label in seed_labels:
            spans = line.reseeded(label).spans
            turns = list(context_only.turns)
            for index, old_result in enumerate(old_results):
                turns.append(spans[index] if index in bad_indices else old_result.as_context())
            attempts.append(replace(context_only, turns=tuple(turns)))
        spoken = yield from self._synthesize(request, attempts)

        kept_checks = [None if is_bad(piece) else piece.check for piece in take.pieces]
        retakes = []
        for new_results in spoken.values():
            results = old_results.copy()
            for index, new_result in zip(bad_indices, new_results, strict=True):
                results[index] = new_result
            retake = build_take(planner, line, context_only, results, kept_checks)
            retakes.append(self.store.add_retake(retake, of=take))
        return retakes

    def _retake_after_opening(
        self, request: TakeRequest, take: StoredTake, planner: Planner, seed_labels: list[str]
    ) -> WorkOnTakes:
        """Speak again all that follows a take's kept opening.

        Such a take has no stored codes, so its good pieces can't be kept as context.
        """
        if not isinstance(request.manner, Continue):
            # A later request found the take unchecked, and doesn't know which words were kept.
            raise InputError("A continued take can be retaken only by the request that made it.")
        line = planner.line(request)
        attempts = [planner.request([line.reseeded(label)]) for label in seed_labels]
        spoken = yield from self._synthesize(request, attempts)

        retakes = []
        for index, results in spoken.items():
            retake = build_take(planner, line, attempts[index], results)
            retakes.append(self.store.add_retake(retake, of=take))
        return retakes

    def _synthesize(
        self, request: TakeRequest, attempts: list[SynthesisRequest]
    ) -> Generator[Progress, None, ResultsByIndex]:
        return synthesize_in_parallel(
            self.assembler.synthesizer,
            attempts,
            progress_of=lambda chunk, _: Progress(request, "retaking", place=chunk.place),
        )
