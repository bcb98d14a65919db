"""`csm-studio say`, `render` and `voices`."""

import json
import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from csm_core import limits
from csm_core.bundled import DEFAULT_MODEL
from csm_core.cli import options
from csm_core.cli.options import (
    DataDir,
    Device,
    Lora,
    Model,
    Precision,
    TokenizerSource,
    flag,
    option,
)
from csm_core.cli.progress import show_render, tell
from csm_core.errors import InputError

if TYPE_CHECKING:
    from csm_core.studio.export.sound import Finish
    from csm_core.text.script.cues import Cue

_sound = partial(option, rich_help_panel="The sound")
_script = partial(option, rich_help_panel="The script")
_sound_flag = partial(flag, rich_help_panel="The sound")
_script_flag = partial(flag, rich_help_panel="The script")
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
    _sound("speed", "0.7 is slower, at the same pitch. NAME=X for one speaker.", metavar="X"),
]
Gains = Annotated[
    list[str] | None, _sound("gain", "-6 is quieter. NAME=DB for one speaker.", metavar="DB")
]
Rate = Annotated[int, _sound("rate", "24000, 44100 or 48000.", metavar="HZ")]
Level = Annotated[
    bool, _sound_flag("level", "Bring each line to -20 LUFS.", negative="/--no-level")
]


def say(
    text: Annotated[str, typer.Argument(help="What to say; - is standard input.")],
    output: Output = None,
    speaker: Annotated[
        str | None,
        option("speaker", "A library voice, a NAME of --voice, or own:ID.", metavar="NAME"),
    ] = None,
    voice: Voices = None,
    seed: Seed = None,
    check: Check = True,
    data_dir: DataDir = None,
    speed: Speeds = None,
    gain: Gains = None,
    rate: Rate = 24_000,
    level: Level = True,
    model: options.AnyModel = None,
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
    from csm_core.text.script.cues import Cue

    text = _checked_line(_standard_input() if text == "-" else text)
    voices, sound = _pairs(voice), _speeds_and_gains(speed, gain)
    if output is None:
        raise InputError("Name the file to write with -o, such as -o speech.wav.")
    _check_seed(seed)

    from csm_core.scratch import scratch_folder
    from csm_core.studio.export.outputs import Outputs
    from csm_core.studio.speech.render import Render
    from csm_core.studio.store.workspace import Workspace

    (outputs := Outputs(output, finish=_finish(rate, level))).check()
    with (
        closing(
            options.open_studio(
                data_dir,
                model,
                device,
                precision,
                lora,
                tokenizer,
                speaker_model=speaker_model,
                engine=engine,
            )
        ) as studio,
        scratch_folder() as scratch,
    ):
        if engine:  # which voices there are depends on its model
            studio.models.load()
        name = speaker or next(iter(voices), studio.library.default())
        source = next((v for k, v in voices.items() if k.casefold() == name.casefold()), name)
        cues = [Cue("speech", text, "Speaker")]
        asked = Render(
            cues, {"Speaker": source}, outputs, seed, check, speeds=sound[0], gains=sound[1]
        )
        show_render(studio, Workspace(scratch), asked)


def render(
    script: Annotated[
        Path, typer.Argument(help="Text, a table, subtitles, Word or Excel; - is standard input.")
    ],
    output: Output = None,
    each: Annotated[
        Path | None,
        option("each", "Write ID.wav there for each line, and a manifest.", metavar="FOLDER"),
    ] = None,
    captions: Annotated[
        Path | None,
        option("captions", "Also .srt, .vtt, or .txt for Audacity's labels.", metavar="FILE"),
    ] = None,
    voice: Voices = None,
    redo: Annotated[
        list[str] | None, option("redo", "Speak these lines anew.", metavar="ID,...")
    ] = None,
    independent: Annotated[bool, flag("independent", "Each line hears only its voice.")] = False,
    so_far: Annotated[bool, flag("so-far", "Speak nothing, and write what is spoken.")] = False,
    seed: Seed = None,
    check: Check = True,
    data_dir: DataDir = None,
    dry_run: Annotated[bool, _script_flag("dry-run", "Only print what would be spoken.")] = False,
    format: Annotated[
        str,
        _script(
            "format",
            "named, table, json, subtitles, tags, fountain, prose or bare.",
            metavar="NAME",
            show_default=False,
        ),
    ] = "",
    columns: Annotated[
        str,
        _script(
            "columns", "Such as speaker=2,text=Line.", metavar="ROLE=TITLE,...", show_default=False
        ),
    ] = "",
    pause: Annotated[
        str,
        _sound("pause", "Seconds between turns; 1x is the line's own length.", metavar="SECONDS"),
    ] = "0.3",
    speed: Speeds = None,
    gain: Gains = None,
    rate: Rate = 24_000,
    level: Level = True,
    markers: Annotated[bool, _sound_flag("markers", "Mark each turn in a .wav file.")] = False,
    model: options.AnyModel = None,
    engine: options.EngineUrl = None,
    device: Device = "auto",
    precision: Precision = "auto",
    lora: Lora = None,
    tokenizer: TokenizerSource = None,
    speaker_model: options.SpeakerModel = None,
) -> None:
    """Speak a script into a file, or a file for each line.

    Run again, it resumes, and speaks only the lines that changed.
    """
    from csm_core.text.asides import Silence
    from csm_core.text.script.columns import parse_columns
    from csm_core.text.script.files import read_text
    from csm_core.text.script.reader import SHOWN, read_script

    voices, sound, gap = _pairs(voice), _speeds_and_gains(speed, gain), Silence.parse(pause)
    _check_seed(seed)
    text = _standard_input() if str(script) == "-" else read_text(script, script.name)
    read = read_script(text, (), format.lower(), parse_columns(columns))
    tell(*read.summary(None if dry_run else SHOWN))
    if dry_run:
        return _print_lines(read.cues, data_dir)
    if not (target := each or output):
        raise InputError("Name the file to write with -o, such as -o speech.wav, or give --each.")

    from csm_core.studio.export.outputs import Outputs
    from csm_core.studio.speech.render import Render

    (outputs := Outputs(output, each, captions, gap, _finish(rate, level, markers))).check()
    ids = [name.strip() for names in redo or () for name in names.split(",") if name.strip()]
    asked = Render(
        cues=read.cues,
        voices=voices,
        outputs=outputs,
        seed=seed,
        check=check,
        independent=independent,
        redo=ids,
        so_far=so_far,
        script=None if str(script) == "-" else script,
        speeds=sound[0],
        gains=sound[1],
    )
    with closing(
        options.open_studio(
            data_dir,
            model,
            device,
            precision,
            lora,
            tokenizer,
            speaker_model=speaker_model,
            engine=engine,
        )
    ) as studio:
        if engine and not (so_far and model):  # takes are kept by their model's name
            studio.models.load()
        return show_render(studio, studio.render_workspace(target), asked)


def voices(data_dir: DataDir = None, model: Model = DEFAULT_MODEL) -> None:
    """List the library's voices."""
    with closing(options.open_studio(data_dir, model)) as studio:
        print(*studio.library.names(studio.owner()), sep="\n")


def _standard_input() -> str:
    from csm_core.text.script.files import text_of

    return text_of(sys.stdin.buffer.read(limits.DOCUMENT_BYTES + 1), "Standard input")


def _checked_line(text: str) -> str:
    from csm_core.text.spoken.spoken_form import spoken_parts

    if len(text := text.strip()) > limits.LINE_CHARACTERS:
        raise InputError(
            f"Give a text of at most {limits.LINE_CHARACTERS:,} characters. `render` takes more."
        )
    if text != text.encode(errors="replace").decode():
        raise InputError("The text isn't valid Unicode. Check the terminal's encoding.")
    if not [said for said, pause in spoken_parts(text, {}) if pause.checked() and said]:
        raise InputError("Give a text of words. What is in [brackets] isn't said.")
    return text


def _check_seed(seed: int | None) -> None:
    if not 0 <= (seed or 0) < 2**53:
        raise InputError("--seed takes a whole number from 0 up, of at most 15 digits.")


def _finish(rate: int, level: bool, markers: bool = False) -> "Finish":
    from csm_core.studio.export.sound import RATES, Finish

    if rate not in RATES:
        raise InputError(f"--rate takes {', '.join(map(str, RATES))}.")
    return Finish.model_validate({"rate": rate, "levelled": level, "markers": markers})


def _pairs(voices: list[str] | None) -> dict[str, str]:
    pairs = [voice.partition("=") for voice in voices or ()]
    if not all(name.strip() and source for name, _, source in pairs):
        raise InputError("Give each --voice as NAME=CLIP, such as Ann=ann.m4a.")
    return {name.strip(): source for name, _, source in pairs}


def _speeds_and_gains(*given: list[str] | None) -> tuple[dict[str, float], dict[str, float]]:
    """By speaker, with no name for everyone else."""
    from csm_core.text.script.columns import RANGES, typed_number

    found: tuple[dict[str, float], dict[str, float]] = {}, {}
    for (role, (low, high)), typed, values in zip(RANGES.items(), given, found, strict=True):
        for name, _, written in (one.rpartition("=") for one in typed or ()):
            if (value := typed_number(written.strip())) is None or not low <= value <= high:
                raise InputError(
                    f"--{role} takes a number from {low:g} to {high:g}, not {written!r}."
                )
            values[name.strip()] = value
    return found


def _print_lines(cues: list["Cue"], data_dir: Path | None) -> None:
    from csm_core.studio.conversation.staleness import spoken
    from csm_core.studio.store.workspace import Workspace, owners_folder

    own = Workspace(owners_folder(data_dir)).settings().pronunciations
    for cue in cues:
        if cue.kind == "speech":
            line = {"speaker": cue.speaker, "text": cue.text, "spoken": spoken(cue.text, own)}
            print(json.dumps({"id": cue.line_id} | line if cue.line_id else line))
