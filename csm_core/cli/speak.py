"""`csm-studio say` and `render`."""

import json
import sys
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from csm_core import limits
from csm_core.bundled import DEFAULT_MODEL
from csm_core.cli import options
from csm_core.cli.options import DataDir, Device, Lora, Model, Precision, Words, option
from csm_core.errors import InputError

if TYPE_CHECKING:
    from csm_core.studio.speech.render import Render
    from csm_core.studio.store.workspace import Workspace
    from csm_core.studio.studio import Studio
    from csm_core.text.script.reader import Cue

Output = Annotated[Path | None, option("output", "A .wav, .flac, .mp3 or .opus file.", "-o")]
Seed = Annotated[int | None, option("seed", "For the same speech again.", min=0, max=2**53 - 1)]
Check = Annotated[bool, option("check", "Listen, and retake bad lines.", negative="/--no-check")]
Pause = Annotated[float, option("pause", "Seconds between turns.", min=0, max=limits.PAUSE_SECONDS)]
Voices = Annotated[
    list[str] | None,
    option(
        "voice",
        "A speaker's voice: a recording, a voice of the library, or own:ID for a fine-tune's own. "
        "A recording's transcript is the .txt file beside it, or else Whisper's. Repeat it for "
        "each speaker.",
        metavar="NAME=CLIP",
    ),
]


def say(
    text: Annotated[str, typer.Argument(help="What to say.")],
    output: Output = None,
    speaker: Annotated[
        str | None,
        option("speaker", "A voice of the library, a NAME of --voice, or own:ID for a fine-tune."),
    ] = None,
    voice: Voices = None,
    seed: Seed = None,
    check: Check = True,
    data_dir: DataDir = None,
    model: Model = DEFAULT_MODEL,
    device: Device = "auto",
    precision: Precision = "auto",
    lora: Lora = None,
    tokenizer: Words = None,
) -> None:
    """Speak one line into a file: csm-studio say "Hello." --speaker John -o hello.wav"""
    from csm_core.scratch import scratch_folder
    from csm_core.studio.speech.render import Render
    from csm_core.studio.store.workspace import Workspace
    from csm_core.text.script.reader import Cue

    if not any(map(str.isalnum, text)) or len(text) > limits.LINE_CHARACTERS:
        raise InputError(f"Give a text of words, in at most {limits.LINE_CHARACTERS:,} characters.")
    if text != text.encode(errors="replace").decode():
        raise InputError("The text isn't valid Unicode. Check the terminal's encoding.")
    voices = _pairs(voice)
    cues, output = [Cue("speech", text, "Speaker")], _needed(output)
    with (
        closing(options.open_studio(data_dir, model, device, precision, lora, tokenizer)) as studio,
        scratch_folder() as scratch,
    ):
        name = speaker or next(iter(voices), studio.library.default())
        source = next((v for k, v in voices.items() if k.casefold() == name.casefold()), name)
        asked = Render(cues, {"Speaker": source}, output, None, seed, check)
        _render(studio, Workspace(scratch), asked)


def render(
    script: Annotated[Path, typer.Argument(help="`Name: line` text, Markdown or CSV.")],
    output: Output = None,
    voice: Voices = None,
    captions: Annotated[Path | None, option("captions", "Also an .srt or .vtt file.")] = None,
    pause: Pause = 0.3,
    dry_run: Annotated[bool, option("dry-run", "Only print what would be spoken.")] = False,
    seed: Seed = None,
    check: Check = True,
    data_dir: DataDir = None,
    model: Model = DEFAULT_MODEL,
    device: Device = "auto",
    precision: Precision = "auto",
    lora: Lora = None,
    tokenizer: Words = None,
) -> None:
    """Speak a script into a file. Run again, it resumes, and speaks only the lines that changed."""
    from csm_core.text.script.reader import read_script

    cues = read_script(script)
    if dry_run:
        return _print_lines(cues, data_dir)
    from csm_core.studio.speech.render import Render

    asked = Render(cues, _pairs(voice), _needed(output), captions, seed, check, pause)
    with closing(
        options.open_studio(data_dir, model, device, precision, lora, tokenizer)
    ) as studio:
        return _render(studio, studio.render_workspace(asked.output), asked)


def _needed(output: Path | None) -> Path:
    if output is None:
        raise InputError("Name the file to write with -o, such as -o speech.wav.")
    return output


def _pairs(voices: list[str] | None) -> dict[str, str]:
    pairs = [voice.partition("=") for voice in voices or ()]
    if not all(name.strip() and source for name, _, source in pairs):
        raise InputError("Give each --voice as NAME=CLIP, such as Ann=ann.m4a.")
    return {name.strip(): source for name, _, source in pairs}


def _print_lines(cues: list["Cue"], data_dir: Path | None) -> None:
    from csm_core.studio.store.workspace import Workspace, owners_folder
    from csm_core.text.spoken.spoken_form import spoken_form

    own = Workspace(owners_folder(data_dir)).settings().pronunciations
    for cue in cues:
        if cue.kind == "speech":
            line = {"speaker": cue.speaker, "text": cue.text, "spoken": spoken_form(cue.text, own)}
            print(json.dumps(line))


def _render(studio: "Studio", workspace: "Workspace", asked: "Render") -> None:
    from tqdm import tqdm

    from csm_core.studio.speech.render import render_to_files

    with ExitStack() as shown:

        @cache
        def bar(total: int) -> Any:
            return shown.enter_context(tqdm(desc="Speaking", total=total, unit="line"))

        def report(done: int, total: int) -> None:
            if total:
                bar(total).update(done - bar(total).n)
            else:
                print("Every line has its take already.", file=sys.stderr)

        try:
            doubts = render_to_files(studio, workspace, asked, report)
        except KeyboardInterrupt:
            shown.close()
            print("Stopped. The same command goes on from the finished lines.", file=sys.stderr)
            raise
    for doubt in doubts:
        print(f"Listen to this: {doubt}", file=sys.stderr)
