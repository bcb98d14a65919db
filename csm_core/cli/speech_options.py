"""The options that `say` and `render` share, and the parsing of their values."""

from functools import partial
from pathlib import Path
from typing import Annotated

from csm_core.cli.options import flag, option
from csm_core.errors import InputError

sound_option = partial(option, rich_help_panel="The sound")
sound_flag = partial(flag, rich_help_panel="The sound")

Output = Annotated[
    Path | None,
    option(
        "output",
        "A .wav, .flac, .mp3 or .opus file; - is WAV on standard output.",
        "-o",
        metavar="FILE",
    ),
]
Seed = Annotated[int | None, option("seed", "For the same speech again.", metavar="N")]
Check = Annotated[bool, flag("check", "Listen, and retake bad lines.", negative="/--no-check")]
Voices = Annotated[
    list[str] | None,
    option(
        "voice", "A speaker's voice: a recording, a library voice, or own:ID.", metavar="NAME=CLIP"
    ),
]
Speeds = Annotated[
    list[str] | None,
    sound_option("speed", "0.7 is slower, at the same pitch. NAME=X for one speaker.", metavar="X"),
]
Gains = Annotated[
    list[str] | None, sound_option("gain", "-6 is quieter. NAME=DB for one speaker.", metavar="DB")
]
Rate = Annotated[int, sound_option("rate", "24000, 44100 or 48000.", metavar="HZ")]
Level = Annotated[bool, sound_flag("level", "Bring each line to -20 LUFS.", negative="/--no-level")]


def parse_voices(arguments: list[str] | None) -> dict[str, str]:
    """Read the NAME=CLIP values of --voice, and return each voice by its speaker's name."""
    voices = {}
    for argument in arguments or ():
        name, _, source = argument.partition("=")
        if not (name.strip() and source):
            raise InputError("Give each --voice as NAME=CLIP, such as Ann=ann.m4a.")
        voices[name.strip()] = source
    return voices


def clip_paths(voices: dict[str, str]) -> list[Path]:
    """Return the files that these voices may name, which a command must not write over."""
    return [Path(source).expanduser() for source in voices.values()]


def parse_by_speaker(option_name: str, arguments: list[str] | None) -> dict[str, float]:
    """Read the values of --speed or --gain, and return them by their speakers' names.

    A value with no name is for all other speakers, and has the key "".
    """
    from csm_core.text.script.columns import NUMBER_RANGES, parse_number

    low, high = NUMBER_RANGES[option_name]
    values = {}
    for argument in arguments or ():
        name, _, written = argument.rpartition("=")
        value = parse_number(written.strip())
        if value is None or not low <= value <= high:
            raise InputError(
                f"--{option_name} takes a number from {low:g} to {high:g}, not {written!r}."
            )
        values[name.strip()] = value
    return values
