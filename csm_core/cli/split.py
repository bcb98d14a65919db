"""`csm-studio split`, which cuts a recording into its speakers' turns."""

from pathlib import Path
from typing import Annotated

import typer

from csm_core import limits
from csm_core.bundled import DEFAULT_MODEL
from csm_core.cli import options
from csm_core.cli.options import DataDir, SpeakerModel, option
from csm_core.cli.progress import tell
from csm_core.errors import InputError


def split(
    recording: Annotated[Path, typer.Argument(help="Of one person or several.")],
    output: Annotated[
        Path | None,
        option("output", "A .csmstudio project, to open in the studio.", "-o", metavar="FILE"),
    ] = None,
    each: Annotated[
        Path | None,
        option("each", "Write a .wav there for each turn, and a manifest.", metavar="FOLDER"),
    ] = None,
    people: Annotated[
        int | None,
        option("speakers", "How many. Default: found.", metavar="N", min=1, max=limits.PEOPLE),
    ] = None,
    data_dir: DataDir = None,
    speaker_model: SpeakerModel = None,
) -> None:
    """Split a recording into turns, and print each as a line of JSON.

    csm-studio split talk.m4a -o talk.csmstudio
    """
    if output and output.suffix != ".csmstudio":
        raise InputError("Give -o a name that ends with .csmstudio, or use --each for sound files.")
    if output and not output.absolute().parent.is_dir():
        raise InputError(f"There is no folder {output.parent}. Check the path.")

    from csm_core.cli.job_bars import showing_jobs
    from csm_core.cli.split_turns import print_turns, split_into_turns
    from csm_core.recognition.passage import foreign_language_notice
    from csm_core.scratch import replacing, scratch_folder
    from csm_core.studio.conversation import edits
    from csm_core.studio.export.outputs import OutputFiles
    from csm_core.studio.export.project import write_project
    from csm_core.studio.store.workspace import Workspace

    outputs = OutputFiles(each=each)
    outputs.check()
    studio = options.open_studio(data_dir, DEFAULT_MODEL, speaker_model=speaker_model)
    with scratch_folder() as scratch, studio, showing_jobs(studio.jobs):
        # A temporary workspace with the owner's settings, so that the studio keeps nothing.
        workspace = Workspace(scratch)
        workspace.change_settings(**dict(studio.owner().settings()))
        opened = split_into_turns(studio, workspace, recording, people)

        conversation = opened.read().copy()
        has_words = any(conversation.text_of(turn) for turn in conversation.in_order())
        whisper_failure = studio.transcriber.status  # why Whisper is unavailable, or ""
        if not has_words and not whisper_failure:
            raise InputError(f"No words can be made out in {recording.name}.")
        outputs.check_overwrites([recording], conversation)

        title = recording.stem.encode(errors="replace").decode()  # it may not be valid Unicode
        edits.rename(conversation, title[: limits.NAME_CHARACTERS])
        if output:
            with replacing(output) as file:
                write_project(conversation, workspace.files, file)
        staleness = studio.staleness(workspace, opened.snapshot())
        notices = outputs.write(staleness, workspace.files)
        tell(*notices)
        languages = {take.foreign_language for take in conversation.takes.values()} - {""}
        tell(*(foreign_language_notice(code, f"Speech in {recording.name}") for code in languages))

    print_turns(conversation)
    speaker_ids = {turn.speaker for turn in conversation.in_order()}
    tell(f"Turns: {len(conversation.order)}. People: {len(speaker_ids)}.")
