"""`csm-studio say` and `render`."""

import json
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from csm_core import limits
from csm_core.cli import options
from csm_core.cli.options import (
    DataDir,
    Device,
    Lora,
    Precision,
    TokenizerSource,
    flag,
    option,
)
from csm_core.cli.progress import tell, tell_doubts
from csm_core.errors import GenerationError, InputError

if TYPE_CHECKING:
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
    lines: Annotated[bool, flag("lines", "With -, speak each line as it arrives.")] = False,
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
    voices = _pairs(voice)
    speeds, gains = _by_speaker("speed", speed), _by_speaker("gain", gain)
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
    outputs.check_overwrites(_clips(voices), Conversation())
    name = speaker or next(iter(voices), "")
    source = {who.casefold(): clip for who, clip in voices.items()}.get(name.casefold(), name)
    how = (model, device, precision, lora, tokenizer)
    studio = options.open_studio(data_dir, *how, speaker_model=speaker_model, engine=engine)
    with studio, showing_jobs(studio.jobs):
        speak = partial(
            studio.say,
            seed=seed,
            check=check,
            speed=_for_speaker("speed", speeds, name, usual=1),
            gain=_for_speaker("gain", gains, name, usual=0),
        )
        if lines:
            notice = LoadingNotice(studio.models)
            found = studio.find_voice(source)
            with notice.loading():  # now, so that the first line doesn't wait for it
                studio.models.load()
            say_lines(partial(speak, voice=found), output, outputs.finish)
            return
        text = _standard_input() if text == "-" else text
        with ProgressBar(studio.models).shown() as progress:
            speech = speak(text, voice=source, progress=progress)
        tell(*write_as_a_job(studio, speech, outputs))
        tell_doubts(speech)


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
    from csm_core.text.script.reader import SUMMARY_ITEMS, read_script

    voices, gap = _pairs(voice), Silence.parse(pause)
    speeds, gains = _by_speaker("speed", speed), _by_speaker("gain", gain)
    is_piped = str(script) == "-"
    text = _standard_input() if is_piped else read_text(script, script.name)
    read = read_script(text, (), format.lower(), parse_columns(columns))
    tell(*read.summary(None if dry_run else SUMMARY_ITEMS))
    if dry_run:
        _print_lines(read.cues, data_dir)
        return
    target = each or output
    if not target:
        raise InputError("Name the file to write with -o, such as -o speech.wav, or give --each.")

    from csm_core.cli.job_bars import showing_jobs, write_as_a_job
    from csm_core.cli.render_progress import ProgressBar
    from csm_core.studio.conversation.scripts import conversation_of
    from csm_core.studio.export.outputs import OutputFiles
    from csm_core.studio.export.rendered import IncompleteError
    from csm_core.studio.export.sound import SoundOptions

    outputs = OutputFiles(output, each, captions, gap, SoundOptions.checked(rate, level, markers))
    outputs.check()
    inputs = _clips(voices) if is_piped else [script, *_clips(voices)]
    outputs.check_overwrites(inputs, conversation_of(read.cues))
    ids = [name.strip() for names in redo or () for name in names.split(",") if name.strip()]
    how = (model, device, precision, lora, tokenizer)
    studio = options.open_studio(data_dir, *how, speaker_model=speaker_model, engine=engine)
    with studio, showing_jobs(studio.jobs):
        if engine and so_far and not model:  # takes are kept by their model's name
            studio.models.load()
        try:
            with ProgressBar(studio.models).shown() as progress:
                speech = studio.render(
                    read,
                    voices=voices,
                    seed=seed,
                    check=check,
                    speeds=speeds,
                    gains=gains,
                    independent=independent,
                    redo=ids,
                    so_far=so_far,
                    keep_for=target,
                    progress=progress,
                )
        except IncompleteError as error:
            # A mix with a hole would pass for whole. Among single files, the missing ones show.
            notices = write_as_a_job(studio, error.speech, outputs) if each else []
            raise GenerationError("\n".join([str(error), *notices])) from error
        tell(*write_as_a_job(studio, speech, outputs))
        tell_doubts(speech)


def _standard_input() -> str:
    from csm_core.text.script.files import text_from_bytes

    return text_from_bytes(sys.stdin.buffer.read(limits.DOCUMENT_BYTES + 1), "Standard input")


def _pairs(voices: list[str] | None) -> dict[str, str]:
    pairs = [voice.partition("=") for voice in voices or ()]
    if not all(name.strip() and source for name, _, source in pairs):
        raise InputError("Give each --voice as NAME=CLIP, such as Ann=ann.m4a.")
    return {name.strip(): source for name, _, source in pairs}


def _clips(voices: dict[str, str]) -> list[Path]:
    return [Path(source).expanduser() for source in voices.values()]


def _by_speaker(role: str, typed: list[str] | None) -> dict[str, float]:
    """Read the values of --speed or --gain. One with no speaker's name is everyone else's."""
    from csm_core.text.script.columns import NUMBER_RANGES, parse_number

    low, high = NUMBER_RANGES[role]
    values = {}
    for name, _, written in (one.rpartition("=") for one in typed or ()):
        value = parse_number(written.strip())
        if value is None or not low <= value <= high:
            raise InputError(f"--{role} takes a number from {low:g} to {high:g}, not {written!r}.")
        values[name.strip()] = value
    return values


def _for_speaker(role: str, values: dict[str, float], speaker: str, usual: float) -> float:
    """Pick the value for the one speaker of `say`, and refuse one that is for anyone else."""
    named = {name: value for name, value in values.items() if name}
    for name in named:
        if name.casefold() != speaker.casefold():
            raise InputError(f"There is a {role} for {name!r}, who isn't the one who speaks.")
    return next(iter(named.values()), values.get("", usual))


def _print_lines(cues: list["Cue"], data_dir: Path | None) -> None:
    from csm_core.studio.conversation.staleness import spoken_text
    from csm_core.studio.store.workspace import Workspace, owners_folder

    own = Workspace(owners_folder(data_dir)).settings().pronunciations
    for cue in cues:
        if cue.kind == "speech":
            line = {"speaker": cue.speaker, "text": cue.text, "spoken": spoken_text(cue.text, own)}
            print(json.dumps({"id": cue.line_id} | line if cue.line_id else line))
