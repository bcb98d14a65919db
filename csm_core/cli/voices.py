"""`csm-studio voices`, which lists the library's voices, adds one and removes one."""

from pathlib import Path
from typing import Annotated

import typer

from csm_core.bundled import DEFAULT_MODEL
from csm_core.cli import options
from csm_core.cli.options import DataDir, Model, SpeakerModel, option
from csm_core.cli.progress import tell

voices = typer.Typer(help="List the library's voices, or add or remove one of your own.")
VoiceName = Annotated[str, typer.Argument(help="What the voice is called.")]


# This runs for `voices` alone, and also before `add` and `remove`.
@voices.callback(invoke_without_command=True)
def list_voices(
    context: typer.Context, data_dir: DataDir = None, model: Model = DEFAULT_MODEL
) -> None:
    if context.invoked_subcommand:
        # Options that stand before the subcommand become its defaults.
        given = {"data_dir": data_dir, "model": model}
        context.default_map = {context.invoked_subcommand: given}
        return
    with options.open_studio(data_dir, model) as studio:
        print(*studio.voices(), sep="\n")


@voices.command()
def add(
    name: VoiceName,
    recording: Annotated[Path, typer.Argument(help="Of someone who has agreed to its use.")],
    text: Annotated[
        str | None,
        option("text", "What is said. Default: the .txt beside it, or Whisper's.", metavar="WORDS"),
    ] = None,
    data_dir: DataDir = None,
    model: Model = DEFAULT_MODEL,
    speaker_model: SpeakerModel = None,
) -> None:
    """Add a voice to the library.

    csm-studio voices add Ann ann.m4a
    """
    from csm_core.cli.job_bars import showing_jobs

    studio = options.open_studio(data_dir, model, speaker_model=speaker_model)
    with studio, showing_jobs(studio.jobs):
        added = studio.add_voice(name, recording, text=text)
    if added.notice:
        tell(added.notice)
    tell(f"{added.name} is added. It says: {added.transcript}")


@voices.command()
def remove(name: VoiceName, data_dir: DataDir = None, model: Model = DEFAULT_MODEL) -> None:
    """Remove a voice of your own. For an hour, the page can restore it."""
    with options.open_studio(data_dir, model) as studio:
        studio.remove_voice(name)
    tell(f"{name} is removed.")
