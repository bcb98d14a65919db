"""The `csm-studio` commands. Each imports what it needs when it runs, so that --help is quick."""

import json
import logging
import os
import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from csm_core import limits
from csm_core.bundled import DEFAULT_MODEL
from csm_core.errors import CsmError, InputError
from csm_core.web.address import Address

if TYPE_CHECKING:
    from csm_core.studio.studio import Studio
    from csm_core.text.script import Cue

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _option(name: str, description: str, *short: str, **more: Any) -> Any:
    variable = f"CSM_STUDIO_{name.upper().replace('-', '_')}"
    flag = f"--{name}" + more.pop("negative", "")
    return typer.Option(flag, *short, envvar=variable, help=description, **more)


Model = Annotated[str, _option("model", 'A name on the hub, a folder, or "practice".')]
Device = Annotated[str, _option("device", "auto, cuda, cuda:N, mps or cpu.")]
Precision = Annotated[str, _option("precision", "auto, float32, bfloat16, float16 or int8.")]
Lora = Annotated[str | None, _option("lora", "A LoRA adapter to merge: a hub name or a folder.")]
Words = Annotated[str | None, _option("tokenizer", "Where to find one, if the model has none.")]
DataDir = Annotated[Path | None, _option("data-dir", "Where conversations and voices are kept.")]
Output = Annotated[Path | None, _option("output", "A .wav, .flac, .mp3 or .opus file.", "-o")]
Seed = Annotated[int | None, _option("seed", "For the same speech again.", min=0, max=2**53 - 1)]
Check = Annotated[bool, _option("check", "Listen, and retake bad lines.", negative="/--no-check")]
Pause = Annotated[
    float, _option("pause", "Seconds between turns.", min=0, max=limits.PAUSE_SECONDS)
]
Voices = Annotated[
    list[str] | None,
    _option(
        "voice",
        "A speaker's voice: a recording, a voice of the library, or own:ID for a fine-tune's own. "
        "A recording's transcript is the .txt file beside it, or else Whisper's. Repeat it for "
        "each speaker.",
        metavar="NAME=CLIP",
    ),
]


@app.callback()
def _commands() -> None:
    """Conversations spoken by Sesame's CSM-1B."""


@app.command()
def serve(
    host: Annotated[str | None, _option("host", "Default: this machine only.")] = None,
    port: Annotated[int | None, _option("port", "Default: 7860 or the next.", max=65535)] = None,
    auth: Annotated[
        str | None, _option("auth", "Ask for a login.", metavar="USER:PASSWORD")
    ] = None,
    share: Annotated[bool, _option("share", "Also open a public link through Gradio.")] = False,
    root_path: Annotated[
        str, _option("root-path", "Under which a proxy shows the studio.", metavar="/PATH")
    ] = "",
    allow_host: Annotated[
        list[str] | None,
        _option("allow-host", "Admit another host name, or pages there.", metavar="NAME"),
    ] = None,
    as_owner: Annotated[
        bool, _option("as-owner", "Give the login your own workspace, on any address.")
    ] = False,
    slots: Annotated[
        int | None, _option("slots", "Lines spoken together. Default: 8.", min=1, max=256)
    ] = None,
    data_dir: DataDir = None,
    model: Model = DEFAULT_MODEL,
    device: Device = "auto",
    precision: Precision = "auto",
    lora: Lora = None,
    tokenizer: Words = None,
) -> None:
    """Start the studio: its page and its APIs."""
    user, _, password = (auth or "").partition(":")
    if auth is not None and not (user and password):
        raise InputError("Give --auth as USER:PASSWORD.")
    address = Address(
        host or os.environ.get("GRADIO_SERVER_NAME", "127.0.0.1"),
        port,
        share,
        (user, password) if auth else None,
        root_path or os.environ.get("GRADIO_ROOT_PATH", ""),
        tuple(allow_host or ()),
        as_owner,
    )
    if on_zerogpu := os.environ.get("SPACES_ZERO_GPU", "").lower() in ("1", "t", "true"):
        from csm_core.web import zerogpu  # before anything else touches CUDA
    from csm_core.web.server import serve

    choice = model, device, precision, lora, tokenizer
    studio = _studio(data_dir, *choice, slots=slots, shared=address.has_visitors)
    if on_zerogpu:
        zerogpu.adopt(studio)
    serve(studio, address)


@app.command()
def say(
    text: Annotated[str, typer.Argument(help="What to say.")],
    output: Output = None,
    speaker: Annotated[
        str | None,
        _option("speaker", "A voice of the library, a NAME of --voice, or own:ID for a fine-tune."),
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
    from csm_core.studio.render import Job, render_to_files
    from csm_core.studio.store.workspace import Workspace
    from csm_core.text.script import Cue

    if not any(map(str.isalnum, text)) or len(text) > limits.LINE_CHARACTERS:
        raise InputError(f"Give a text of words, in at most {limits.LINE_CHARACTERS:,} characters.")
    if text != text.encode(errors="replace").decode():
        raise InputError("The text isn't valid Unicode. Check the terminal's encoding.")
    voices = _pairs(voice)
    cues, output = [Cue("speech", text, "Speaker")], _needed(output)
    with (
        closing(_studio(data_dir, model, device, precision, lora, tokenizer)) as studio,
        scratch_folder() as scratch,
    ):
        name = speaker or next(iter(voices), studio.library.default())
        source = next((v for k, v in voices.items() if k.casefold() == name.casefold()), name)
        job = Job(cues, {"Speaker": source}, output, None, seed, check)
        _warn(render_to_files(studio, Workspace(scratch), job, _progress))


@app.command()
def render(
    script: Annotated[Path, typer.Argument(help="`Name: line` text, Markdown or CSV.")],
    output: Output = None,
    voice: Voices = None,
    captions: Annotated[Path | None, _option("captions", "Also an .srt or .vtt file.")] = None,
    pause: Pause = 0.3,
    dry_run: Annotated[bool, _option("dry-run", "Only print what would be spoken.")] = False,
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
    from csm_core.text.script import read_script

    cues = read_script(script)
    if dry_run:
        return _print_lines(cues, data_dir)
    from csm_core.studio.render import Job, render_to_files

    job = Job(cues, _pairs(voice), _needed(output), captions, seed, check, pause)
    with closing(_studio(data_dir, model, device, precision, lora, tokenizer)) as studio:
        return _warn(render_to_files(studio, studio.render_workspace(job.output), job, _progress))


@app.command()
def detect(file: Annotated[Path, typer.Argument(help="Any recording.")]) -> None:
    """Look for the watermark of generated speech. Exits 0 if it is there, 1 if not, 2 on error."""
    from csm_core.audio import watermark
    from csm_core.audio.files import open_audio

    with open_audio(file, file.name) as audio:
        found = watermark.detect(audio)
    print(found.verdict(file.name))
    raise typer.Exit(0 if found.marked else 1)


@app.command()
def check(
    model: Model = DEFAULT_MODEL,
    device: Device = "auto",
    precision: Precision = "auto",
    lora: Lora = None,
    tokenizer: Words = None,
) -> None:
    """Test this machine and these weights, and print a report. Exits 1 if anything fails."""
    from csm_core.selfcheck.report import check

    failed = False
    with closing(_studio(None, model, device, precision, lora, tokenizer)) as studio:
        for finding in check(studio):
            print(finding, flush=True)
            failed |= finding.passed is False
    raise typer.Exit(int(failed))


@app.command(
    add_help_option=False,
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
)
def bench(context: typer.Context) -> None:
    """Measure the engine beside transformers' generate."""
    from csm_core.bench.__main__ import main

    main(context.args)


def _studio(data_dir: Path | None, *choice: Any, **sizes: Any) -> "Studio":
    from transformers.utils import logging as theirs

    from csm_core.studio.models import Choice, Models
    from csm_core.studio.studio import Studio

    # Its advice is for programmers. Downloads keep their progress bars, which are the hub's.
    theirs.set_verbosity_error()
    theirs.set_tqdm_hook(lambda bar, args, options: bar(*args, **options | {"disable": True}))
    return Studio(Models(Choice(*choice), **sizes), data_dir)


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
    from csm_core.text.spoken import spoken_form

    own = Workspace(owners_folder(data_dir)).settings().pronunciations
    for cue in cues:
        if cue.kind == "speech":
            line = {"speaker": cue.speaker, "text": cue.text, "spoken": spoken_form(cue.text, own)}
            print(json.dumps(line))


def _progress(turns: list[Any]) -> Iterator[Any]:
    from tqdm import tqdm

    yield from tqdm(turns, "Speaking", unit="line")


def _warn(doubts: Iterable[str]) -> None:
    for doubt in doubts:
        print(f"Listen to this: {doubt}", file=sys.stderr)


def main(arguments: list[str] | None = None) -> None:
    with suppress(ValueError):  # only the main thread may
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it tidies up, as Ctrl-C
    log = logging.getLogger("csm_core")
    log.setLevel(logging.INFO)
    log.addHandler(to_stderr := logging.StreamHandler())
    try:
        app(arguments, prog_name="csm-studio")
    except CsmError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    finally:
        log.removeHandler(to_stderr)
