"""Renders a script to a file. Its takes are kept, so a second run speaks only what has changed."""

import hashlib
import os
import textwrap
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from csm_core.errors import GenerationError, InputError, NotFoundError, StorageError
from csm_core.jobs import HEARTBEAT
from csm_core.scratch import replacing
from csm_core.studio.conversation.casting import cast_all, voices_by_name
from csm_core.studio.conversation.schema import Conversation, OwnVoice, Turn, Voice
from csm_core.studio.conversation.scripts import ScriptEdit
from csm_core.studio.conversation.staleness import Staleness
from csm_core.studio.conversation.timeline import PAUSE, Timeline
from csm_core.studio.export.mix import AUDIO_KINDS, CAPTION_KINDS, Mix
from csm_core.studio.speech.orders import Orders
from csm_core.studio.speech.reuse import reuse_takes
from csm_core.studio.store.workspace import Workspace
from csm_core.studio.studio import Studio
from csm_core.studio.voices.library import keep
from csm_core.text.script.reader import Cue

Report = Callable[[int, int], None]  # the lines that are done, and all that need speaking


@dataclass(frozen=True)
class Render:
    cues: list[Cue]
    voices: Mapping[str, str]  # for some of the speakers, a clip's path or a library voice
    output: Path
    captions: Path | None = None
    seed: int | None = None
    check: bool = True
    pause: float = PAUSE

    def files(self) -> list[tuple[Path, str]]:
        """Each file to write, with its kind."""
        files = []
        for path, kinds in ((self.output, AUDIO_KINDS), (self.captions, CAPTION_KINDS)):
            if path is None:
                continue
            if (kind := path.suffix[1:].lower()) not in kinds:
                raise InputError(f"{path.name} must end in .{', .'.join(kinds)}.")
            if path.is_dir() or not os.access(path.parent, os.W_OK):
                raise InputError(f"{path} can't be written. Check that its folder is there.")
            files.append((path, kind))
        return files


def render_to_files(
    studio: Studio, workspace: Workspace, render: Render, report: Report
) -> list[str]:
    """Returns what the checks still doubt."""
    files = render.files()
    studio.sweep_after_commands(time.time())
    conversation_id = _prepare(studio, workspace, render)
    _speak(Orders(studio, workspace, conversation_id, render.seed), report)
    conversation = workspace.conversations.get(conversation_id)
    mix = Mix(Timeline(conversation, render.pause), workspace.files)
    for path, kind in files:
        try:
            with replacing(path) as file:
                mix.write(file, kind)
        except OSError as error:
            raise StorageError(f"{path} can't be written ({error.strerror}).") from error
    workspace.sweep(time.time())
    return [
        f"{_name(number, turn)}: {problem}"
        for number, turn in enumerate(conversation.in_order())
        if (take := conversation.chosen(turn))
        for piece in take.pieces
        for problem in (piece.check.problems if piece.check else ())
    ]


def _speak(orders: Orders, report: Report) -> None:
    models, workspace = orders.studio.models, orders.workspace
    snapshot = workspace.conversations.snapshot(orders.conversation_id)
    turns, pronunciations = snapshot.conversation.in_order(), workspace.settings().pronunciations
    # The model is loaded only if it has something to say.
    if not any(map(Staleness(snapshot, pronunciations, None).need, turns)):
        model = models.chosen_id or models.spec.identify()
        if not any(map(Staleness(snapshot, pronunciations, model).need, turns)):
            return report(0, 0)
    models.load()
    lane = orders.render()
    try:
        while not lane.emptied.wait(HEARTBEAT):
            report(lane.done, lane.done + len(lane))
    finally:
        orders.studio.queue.stop(workspace, orders.conversation_id)
    report(lane.done, lane.done)
    if failed := [(n, turn) for n, turn in enumerate(turns) if turn.id in lane.failures]:
        raise GenerationError(
            "\n".join(f"{_name(n, turn)}: {lane.failures[turn.id]}" for n, turn in failed)
        )
    return None


def _prepare(studio: Studio, workspace: Workspace, render: Render) -> str:
    """Each run is a conversation, which starts with the takes of earlier runs that fit it."""
    # Takes carry over only from a run with the same options. Stored runs are titled by this text.
    fields = ("model", "device", "precision", "lora", "tokenizer")
    model = ", ".join(f"{name}={getattr(studio.models.spec, name)!r}" for name in fields)
    options = f"(Choice({model}), {render.seed}, {render.check})"
    conversation = Conversation("", key := hashlib.sha256(options.encode()).hexdigest())
    ScriptEdit(conversation, render.cues).apply(conversation)
    cast_all(conversation, _voices(studio, workspace, render))
    workspace.change_settings(**dict(studio.owner().settings()) | {"check": render.check})
    saved = workspace.conversations
    earlier = [saved.get(run.id) for run in saved.search() if run.title == key]
    reuse_takes(conversation, earlier, workspace.files)
    conversation_id = saved.add(conversation)
    saved.remove([run.id for run in earlier if _chosen(run) <= _chosen(conversation)])
    return conversation_id


def _chosen(conversation: Conversation) -> set[str]:
    return {turn.chosen for turn in conversation.in_order() if turn.chosen}


def _name(index: int, turn: Turn) -> str:
    return f"Turn {index + 1} ({textwrap.shorten(turn.text, 40, placeholder='...')})"


def _voices(studio: Studio, workspace: Workspace, render: Render) -> dict[str, Voice | OwnVoice]:
    library, owner = studio.library, studio.owner()
    speakers = {cue.speaker.casefold(): cue.speaker for cue in render.cues if cue.speaker}
    given = {}
    for name, source in render.voices.items():
        if name.casefold() not in speakers:
            known = ", ".join(speakers.values())
            raise InputError(f"There is a voice for {name!r}, but the speakers are: {known}.")
        if library.has(owner, source) or library.own_voice(owner, source):
            voice = library.find(owner, source)
        elif (clip := Path(source).expanduser()).is_file():
            voice = library.from_clip(clip)
        else:
            raise NotFoundError(f"{source} is neither a file nor a voice in the library.")
        given[name.casefold()] = keep(workspace, voice)
    return voices_by_name(library, owner, workspace, speakers.keys() - given) | given
