"""Synthesizes several takes of a line at once, in one batch of the engine."""

from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing

from csm_core.errors import GenerationError
from csm_core.studio.speech.progress import Progress
from csm_core.synthesis.request import Chunk, SpanResult, SynthesisRequest
from csm_core.synthesis.synthesizer import Synthesizer


def synthesize_in_parallel(
    synthesizer: Synthesizer,
    requests: Sequence[SynthesisRequest],
    tell: Callable[[Chunk, bool], Progress],
) -> Generator[Progress, None, dict[int, list[SpanResult]]]:
    """The results, by their request's index. `tell` gets each chunk, and whether the first goes on.

    Only the first take's chunks have audio. One that fails is left out, unless all do.
    """
    results: dict[int, list[SpanResult]] = {index: [] for index in range(len(requests))}
    with ExitStack() as stack:
        going = {
            index: stack.enter_context(closing(synthesizer.synthesize(request)))
            for index, request in enumerate(requests)
        }
        queued: set[int] = set()  # asking one of these would hold up those that speak
        while going:
            ready = [index for index in going if index not in queued] or [*going]
            for index in ready if synthesizer.info.capabilities.speaks_side_by_side else ready[:1]:
                try:
                    event = next(going[index], None)
                except GenerationError:
                    del results[index]
                    if not results:
                        raise
                    event = None
                if event is None:
                    del going[index]
                elif isinstance(event, SpanResult):
                    results[index].append(event)
                else:
                    (queued.add if event.place else queued.discard)(index)
                    yield tell(Chunk() if index else event, 0 in going)
    return results
