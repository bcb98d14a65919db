"""Gathers the lines that share one call of the model, where each call spends a visitor's quota."""

from collections.abc import Sequence

from csm_core.errors import InputError, NotFoundError
from csm_core.studio.conversation.requests import TakeRequest
from csm_core.studio.speech.planned_line import PlannedLine
from csm_core.studio.speech.planning import Planner


def lines_for_one_call(
    planner: Planner, first: PlannedLine, following: Sequence[TakeRequest]
) -> list[PlannedLine]:
    """Return the first line, and as many of the following as can be spoken in the same call.

    Where calls cost nothing, `characters_per_call` is 0, and so each line gets its own.
    """
    lines = [first]
    room = planner.assembler.info.capabilities.characters_per_call - first.characters
    for request in following:
        last = lines[-1]
        if room <= 0 or not request.is_plain or not _can_be_followed(last):
            break
        if not planner.wants_speech(request):
            continue
        try:
            line = planner.line(request, respoken={earlier.turn.id for earlier in lines})
        except (InputError, NotFoundError):  # This is reported when the queue reaches the line.
            continue
        room -= line.characters
        is_out_of_order = line.position < last.position
        lacks_a_transcript = not all(item.text for item in line.context)
        if room < 0 or is_out_of_order or lacks_a_transcript:
            break
        lines.append(line)
    return lines


def _can_be_followed(line: PlannedLine) -> bool:
    """Tell whether more lines may join a line's call, and so share its sampling and context."""
    # A reproduction has its own sampling, and the other two have a context of their own.
    needs_its_own_call = line.reproduces or line.is_alone or line.kept
    return line.turn.in_context and not needs_its_own_call
