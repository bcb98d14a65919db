"""Synthesizes several takes of a line at once, in one batch of the engine."""

from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing

from csm_core.errors import GenerationError
from csm_core.studio.speech.progress import Progress
from csm_core.synthesis.request import Chunk, SpanResult, SynthesisRequest
from csm_core.synthesis.synthesizer import Synthesizer

#: Each take's results, by the index of its request.
ResultsByIndex = dict[int, list[SpanResult]]


def synthesize_in_parallel(
    synthesizer: Synthesizer,
    requests: Sequence[SynthesisRequest],
    progress_of: Callable[[Chunk, bool], Progress],
) -> Generator[Progress, None, ResultsByIndex]:
    """Synthesize the requests, and yield progress for each chunk.

    `progress_of` gets the chunk, and whether the first take is still running. Only the first take
    is played, so the others' chunks are passed on empty. A take that fails is left out of the
    results, and the error is raised only if all have failed.
    """
    results: ResultsByIndex = {index: [] for index in range(len(requests))}
    with ExitStack() as stack:
        running = {
            index: stack.enter_context(closing(synthesizer.synthesize(request)))
            for index, request in enumerate(requests)
        }
        # The takes that wait for an engine slot. Reading from one would block the running takes.
        queued: set[int] = set()
        while running:
            to_read = [index for index in running if index not in queued] or list(running)
            if not synthesizer.info.capabilities.speaks_side_by_side:
                to_read = to_read[:1]
            for index in to_read:
                try:
                    event = next(running[index], None)
                except GenerationError:
                    del results[index]
                    if not results:
                        raise
                    event = None

                if event is None:
                    del running[index]
                elif isinstance(event, SpanResult):
                    results[index].append(event)
                else:
                    if event.place:  # its position in the engine's queue, or 0 once it is spoken
                        queued.add(index)
                    else:
                        queued.discard(index)
                    chunk = event if index == 0 else Chunk()
                    yield progress_of(chunk, 0 in running)
    return results
