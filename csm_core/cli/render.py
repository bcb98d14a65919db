"""`csm-studio render`, which speaks a script into one file or many."""

import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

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
    sound_flag,
    sound_option,
)
from csm_core.cli.standard_input import read_standard_input
from csm_core.errors import GenerationError, InputError

if TYPE_CHECKING:
    from csm_core.text.script.cues import Cue

HOW_TO_CORRECT = (
    "To correct a speaker, give --merge NAME=OTHER, --leave-out NAME, --no-speaker NAME or "
    "--is-speaker NAME."
)
HOW_TO_ALTERNATE = "For two speakers by turns, give --format bare or two voices."

_script_option = partial(option, rich_help_panel="The script")
_script_flag = partial(flag, rich_help_panel="The script")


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
        _script_option(
            "format",
            "named, table, json, subtitles, tags, fountain, prose or bare.",
            metavar="NAME",
            show_default=False,
        ),
    ] = "",
    columns: Annotated[
        str,
        _script_option(
            "columns", "Such as speaker=2,text=Line.", metavar="ROLE=TITLE,...", show_default=False
        ),
    ] = "",
    merge: Annotated[
        list[str] | None,
        _script_option("merge", "Give a speaker's lines to another.", metavar="NAME=OTHER"),
    ] = None,
    leave_out: Annotated[
        list[str] | None,
        _script_option("leave-out", "Don't speak this speaker's lines.", metavar="NAME"),
    ] = None,
    no_speaker: Annotated[
        list[str] | None,
        _script_option("no-speaker", "Read this label as ordinary words.", metavar="NAME"),
    ] = None,
    is_speaker: Annotated[
        list[str] | None,
        _script_option("is-speaker", "Take this label for a speaker.", metavar="NAME"),
    ] = None,
    pause: Annotated[
        str,
        sound_option(
            "pause", "Seconds between turns; 1x is the line's own length.", metavar="SECONDS"
        ),
    ] = "0.3",
    speed: Speeds = None,
    gain: Gains = None,
    rate: Rate = 24_000,
    level: Level = True,
    markers: Annotated[bool, sound_flag("markers", "Mark each turn in a .wav file.")] = False,
    model: options.OptionalModel = None,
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
    from csm_core.studio.conversation.scripts import ReadAs, conversation_of, read_to_render
    from csm_core.text.asides import Silence
    from csm_core.text.script.files import read_text
    from csm_core.text.script.speakers import SpeakerCorrections
    from csm_core.text.script.summary import SUMMARY_ITEMS

    voices = parse_voices(voice)
    silence = Silence.parse(pause)
    speeds = parse_by_speaker("speed", speed)
    gains = parse_by_speaker("gain", gain)
    corrections = SpeakerCorrections(
        _parse_merges(merge), leave_out or (), no_speaker or (), is_speaker or ()
    )

    is_piped = str(script) == "-"
    text = read_standard_input() if is_piped else read_text(script, script.name)
    parsed = read_to_render(text, ReadAs(format.lower(), columns, corrections), list(voices))
    tell(*parsed.summary(None if dry_run else SUMMARY_ITEMS))
    if parsed.has_doubts:
        tell(HOW_TO_CORRECT)
    if parsed.may_alternate and not format:
        tell(HOW_TO_ALTERNATE)
    if dry_run:
        _print_lines(parsed.cues, data_dir)
        return
    target = each or output
    if not target:
        raise InputError("Name the file to write with -o, such as -o speech.wav, or give --each.")

    from csm_core.cli.job_bars import showing_jobs, write_as_a_job
    from csm_core.cli.render_progress import ProgressBar
    from csm_core.studio.export.outputs import OutputFiles
    from csm_core.studio.export.rendered import IncompleteError
    from csm_core.studio.export.sound import SoundOptions

    finish = SoundOptions.checked(rate, level, markers)
    outputs = OutputFiles(mix=output, each=each, captions=captions, pause=silence, finish=finish)
    outputs.check()
    inputs = clip_paths(voices) if is_piped else [script, *clip_paths(voices)]
    outputs.check_overwrites(inputs, conversation_of(parsed.cues))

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
        if engine and so_far and not model:
            # Spoken lines are stored under their model's name, so ask the engine for that name.
            studio.models.load()
        try:
            with ProgressBar(studio.models).shown() as progress:
                speech = studio.render(
                    parsed,
                    voices=voices,
                    seed=seed,
                    check=check,
                    speeds=speeds,
                    gains=gains,
                    independent=independent,
                    redo=_parse_line_ids(redo),
                    so_far=so_far,
                    keep_for=target,
                    progress=progress,
                )
        except IncompleteError as error:
            # Write partial results only with --each, where a missing file is easy to notice. A
            # single mix that lacks lines could be mistaken for a complete one.
            notices = write_as_a_job(studio, error.speech, outputs) if each else []
            raise GenerationError("\n".join([str(error), *notices])) from error
        notices = write_as_a_job(studio, speech, outputs)
        tell(*notices)
        tell_doubts(speech)


def _parse_merges(arguments: list[str] | None) -> dict[str, str]:
    """Read the NAME=OTHER values of --merge, and return each other name by the first."""
    merges: dict[str, str] = {}
    for argument in arguments or ():
        name, _, other = (part.strip() for part in argument.partition("="))
        if not name or not other or name in merges:
            raise InputError("Give one --merge for a name, as NAME=OTHER, such as ANNIE=Ann.")
        merges[name] = other
    return merges


def _parse_line_ids(arguments: list[str] | None) -> list[str]:
    """Read the values of --redo, each of which may list several ids with commas."""
    names = ",".join(arguments or ()).split(",")
    return [name.strip() for name in names if name.strip()]


def _print_lines(cues: list["Cue"], data_dir: Path | None) -> None:
    """Print each line to be spoken as JSON, with the spoken form that the model would get."""
    from csm_core.studio.conversation.staleness import spoken_text
    from csm_core.studio.store.workspace import Workspace, owners_folder

    pronunciations = Workspace(owners_folder(data_dir)).settings().pronunciations
    for cue in cues:
        if cue.kind != "speech":
            continue
        spoken = spoken_text(cue.text, pronunciations)
        line = {"speaker": cue.speaker, "text": cue.text, "spoken": spoken}
        if cue.line_id:
            line = {"id": cue.line_id, **line}
        print(json.dumps(line))
