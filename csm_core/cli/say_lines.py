"""`csm-studio say - --lines`, which speaks each line of standard input as it arrives."""

import io
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from csm_core import limits
from csm_core.audio.encoding import kind_of, stream_audio, write_audio
from csm_core.cli.progress import tell, tell_doubts
from csm_core.errors import GenerationError, InputError
from csm_core.rates import Audio
from csm_core.scratch import replacing
from csm_core.studio.conversation.timeline import PAUSE
from csm_core.studio.export.outputs import STANDARD_OUTPUT
from csm_core.studio.export.rendered import Speech
from csm_core.studio.export.sound import SoundOptions, silence


def say_lines(say: Callable[[str], Speech], output: Path, finish: SoundOptions) -> None:
    """Speak every line. One that fails is named at once, and makes the command fail at its end."""
    spoken: list[int] = []
    failed: list[int] = []

    def sound() -> Iterator[Audio]:
        for number, line in enumerate(_lines_of_standard_input(), start=1):
            if not line.strip():
                continue
            try:
                speech = say(line)
            except (GenerationError, InputError) as error:
                tell(f"Line {number} isn't spoken. {error}")
                failed.append(number)
                continue
            spoken.append(number)
            tell_doubts(speech)
            yield from speech.chunks(finish)
            yield from silence(round(PAUSE.amount * finish.rate))
        if not spoken:
            raise InputError("Standard input had no line that could be spoken.")

    if output == STANDARD_OUTPUT:
        for data in stream_audio(sound(), "wav", finish.rate):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
    else:
        with replacing(output) as file:
            write_audio(file, sound(), kind_of(output), finish.rate)
    if failed:
        raise GenerationError(f"{len(failed)} of the lines couldn't be spoken, as said above.")


def _lines_of_standard_input() -> Iterator[str]:
    """Yield lines as they come. Of one that is too long, only enough is kept to refuse it."""
    text = io.TextIOWrapper(sys.stdin.buffer, encoding="utf-8-sig", errors="surrogateescape")
    most = 2 * limits.LINE_CHARACTERS
    while line := text.readline(most):
        yield line
        while line and not line.endswith("\n"):
            line = text.readline(most)
