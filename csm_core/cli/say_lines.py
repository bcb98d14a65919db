"""`csm-studio say - --lines`, which speaks each line of standard input as it arrives."""

import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from csm_core.audio.encoding import kind_of, stream_audio, write_audio
from csm_core.cli.progress import tell, tell_doubts
from csm_core.cli.standard_input import lines_of_standard_input
from csm_core.errors import GenerationError, InputError
from csm_core.rates import Audio
from csm_core.scratch import replacing
from csm_core.studio.conversation.timeline import PAUSE
from csm_core.studio.export.outputs import STANDARD_OUTPUT
from csm_core.studio.export.rendered import Speech
from csm_core.studio.export.sound import SoundOptions, silence
from csm_core.text.machine_text import split_off_thinking_and_code


def say_lines(say: Callable[[str], Speech], output: Path, sound_options: SoundOptions) -> None:
    """Speak every line into `output`. Report a failed line at once, and raise at the end."""
    failed_numbers: list[int] = []

    def chunks() -> Iterator[Audio]:
        has_spoken = False
        for number, line in _lines_to_speak(lines_of_standard_input()):
            try:
                speech = say(line)
            except (GenerationError, InputError) as error:
                tell(f"Line {number} isn't spoken. {error}")
                failed_numbers.append(number)
                continue
            has_spoken = True
            tell_doubts(speech)
            yield from speech.chunks(sound_options)
            yield from silence(round(PAUSE.amount * sound_options.rate))
        if not has_spoken:
            raise InputError("Standard input had no line that could be spoken.")

    if output == STANDARD_OUTPUT:
        for data in stream_audio(chunks(), "wav", sound_options.rate):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
    else:
        with replacing(output) as file:
            write_audio(file, chunks(), kind_of(output), sound_options.rate)
    if failed_numbers:
        raise GenerationError(
            f"{len(failed_numbers)} of the lines couldn't be spoken, as said above."
        )


def _lines_to_speak(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Yield each line with its number, but none of a language model's thinking or code."""
    held = ""  # the lines since one in which a block began that hasn't ended yet
    for number, line in enumerate(lines, start=1):
        held += f"{line}\n"
        shown, _, is_unfinished = split_off_thinking_and_code(held)
        if not is_unfinished:
            held = ""
            if shown.strip():
                yield number, shown.strip()
    if held:
        tell("The input ended within thinking or code, which isn't spoken.")
        if shown.strip():
            yield number, shown.strip()
