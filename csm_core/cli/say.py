"""`csm-studio say`, which speaks one line into a file."""

from functools import partial
from typing import Annotated

import typer

from csm_core.cli import options
from csm_core.cli.options import DataDir, Device, Lora, Precision, TokenizerSource, flag, option
from csm_core.cli.progress import tell, tell_doubts
from csm_core.cli.speech_options import (
    Check,
    Gains,
    Level,
    Output,
    Rate,
    Seed,
    Speeds,
    Voices,
    clip_paths,
    parse_by_speaker,
    parse_voices,
)
from csm_core.cli.standard_input import read_standard_input
from csm_core.errors import InputError


def say(
    text: Annotated[str, typer.Argument(help="What to say; - is standard input.")],
    output: Output = None,
    speaker: Annotated[
        str | None,
        option("speaker", "A library voice, a NAME of --voice, or own:ID.", metavar="NAME"),
    ] = None,
    voice: Voices = None,
    lines: Annotated[bool, flag("lines", "With -, speak each line as it arrives.")] = False,
    seed: Seed = None,
    check: Check = True,
    data_dir: DataDir = None,
    speed: Speeds = None,
    gain: Gains = None,
    rate: Rate = 24_000,
    level: Level = True,
    model: options.OptionalModel = None,
    engine: options.EngineUrl = None,
    device: Device = "auto",
    precision: Precision = "auto",
    lora: Lora = None,
    tokenizer: TokenizerSource = None,
    speaker_model: options.SpeakerModel = None,
) -> None:
    """Speak one line into a file.

    csm-studio say "Hello." --speaker John -o hello.wav
    """
    voices = parse_voices(voice)
    speeds = parse_by_speaker("speed", speed)
    gains = parse_by_speaker("gain", gain)
    if output is None:
        raise InputError("Name the file to write with -o, such as -o speech.wav.")
    if lines and text != "-":
        raise InputError("--lines reads standard input. Give - as the text.")

    from csm_core.cli.job_bars import showing_jobs, write_as_a_job
    from csm_core.cli.render_progress import LoadingNotice, ProgressBar
    from csm_core.cli.say_lines import say_lines
    from csm_core.studio.conversation.conversation import Conversation
    from csm_core.studio.export.outputs import OutputFiles
    from csm_core.studio.export.sound import SoundOptions

    outputs = OutputFiles(output, finish=SoundOptions.checked(rate, level))
    outputs.check()
    outputs.check_overwrites(clip_paths(voices), Conversation())

    speaker_name = speaker or next(iter(voices), "")
    voice_source = _voice_of(speaker_name, voices)
    studio = options.open_studio(
        data_dir,
        model,
        device,
        precision,
        lora,
        tokenizer,
        speaker_model=speaker_model,
        engine=engine,
    )
    with studio, showing_jobs(studio.jobs):
        speak = partial(
            studio.say,
            seed=seed,
            check=check,
            speed=_value_for(speaker_name, "speed", speeds, default=1),
            gain=_value_for(speaker_name, "gain", gains, default=0),
        )
        if lines:
            found_voice = studio.find_voice(voice_source)
            # The model loads now, so that the first line doesn't wait for it.
            with LoadingNotice(studio.models).loading():
                studio.models.load()
            say_lines(partial(speak, voice=found_voice), output, outputs.finish)
            return

        if text == "-":
            text = read_standard_input()
        with ProgressBar(studio.models).shown() as progress:
            speech = speak(text, voice=voice_source, progress=progress)
        notices = write_as_a_job(studio, speech, outputs)
        tell(*notices)
        tell_doubts(speech)


def _voice_of(speaker: str, voices: dict[str, str]) -> str:
    """Return the speaker's --voice value, or else their name, to be looked up in the library."""
    by_folded_name = {name.casefold(): source for name, source in voices.items()}
    return by_folded_name.get(speaker.casefold(), speaker)


def _value_for(speaker: str, option_name: str, values: dict[str, float], default: float) -> float:
    """Pick the speaker's speed or gain, and refuse a value that is for anyone else."""
    names = [name for name in values if name]
    for name in names:
        if name.casefold() != speaker.casefold():
            raise InputError(
                f"There is a {option_name} for {name!r}, who isn't the one who speaks."
            )
    if names:
        return values[names[0]]
    return values.get("", default)
