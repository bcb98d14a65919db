"""Renders a script to a file. Its takes are kept, so a second run speaks only what has changed."""

import hashlib
import os
import textwrap
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from csm_core.errors import GenerationError, InputError, NotFoundError, StorageError
from csm_core.scratch import replacing
from csm_core.studio import edits
from csm_core.studio.export import AUDIO_KINDS, CAPTION_KINDS, PAUSE, Timeline
from csm_core.studio.performance import reseed
from csm_core.studio.records import Conversation, OwnVoice, Turn
from csm_core.studio.reuse import reuse_takes
from csm_core.studio.scripts import apply_cues
from csm_core.studio.speaking import Order, Speaking
from csm_core.studio.staleness import Staleness
from csm_core.studio.store.workspace import Workspace
from csm_core.studio.studio import Studio
from csm_core.studio.voices import Sample, keep
from csm_core.text.script import Cue


@dataclass(frozen=True)
class Job:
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
    studio: Studio, workspace: Workspace, job: Job, show: Callable[[list[Turn]], Iterable[Turn]]
) -> list[str]:
    """Returns what the checks still doubt. `show` wraps the turns, as a progress bar does."""
    files = job.files()
    studio.sweep_after_commands(time.time())
    conversation_id = _prepare(studio, workspace, job)
    conversation = workspace.conversations.get(conversation_id)
    staleness = Staleness(conversation, workspace.settings().pronunciations)
    if needed := [*filter(staleness.needs_speaking, conversation.in_order())]:
        studio.models.load()
        for turn in show(needed):
            number = conversation.order.index(turn.id)
            seed = None if job.seed is None else reseed(job.seed, number)
            order = Order(conversation=conversation_id, turn=turn.id, seed=seed)
            try:
                deque(Speaking(studio, workspace, order), maxlen=0)
            except (GenerationError, InputError) as error:
                raise type(error)(f"{_name(number, turn)}: {error}") from error
    conversation = workspace.conversations.get(conversation_id)
    timeline = Timeline(conversation, workspace.files, job.pause)
    for path, kind in files:
        try:
            with replacing(path) as file:
                timeline.write(file, kind)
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


def _prepare(studio: Studio, workspace: Workspace, job: Job) -> str:
    """Each run is a conversation, which starts with the takes of earlier runs that fit it."""
    voices = _cast(studio, studio.owner(), job.cues, job.voices)
    own = studio.owner().settings().pronunciations
    workspace.change_settings(check=job.check, pronunciations=own)
    # Takes carry over only from a run with the same model, seed and checking.
    key = hashlib.sha256(repr((studio.models.choice, job.seed, job.check)).encode()).hexdigest()
    apply_cues(conversation := Conversation("", key), job.cues)
    for number, speaker in enumerate(conversation.speakers):
        voice = voices.get(speaker.name.casefold())
        edits.cast(conversation, number, keep(workspace, voice) if voice else None)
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


def _cast(
    studio: Studio, owner: Workspace, cues: list[Cue], given: Mapping[str, str]
) -> dict[str, Sample | OwnVoice]:
    """A speaker who isn't given a voice, but is named as one in the library is, gets that."""
    library, speakers = studio.library, {c.speaker.casefold(): c.speaker for c in cues if c.speaker}

    def voice(source: str) -> Sample | OwnVoice:
        if library.has(owner, source) or library.own_voice(owner, source):
            return library.find(owner, source)
        if not (clip := Path(source).expanduser()).is_file():
            raise NotFoundError(f"{source} is neither a file nor a voice in the library.")
        return library.from_clip(clip)

    sources = {name: name for name in speakers if library.has(owner, name)}
    for name, source in given.items():
        if name.casefold() not in speakers:
            known = ", ".join(speakers.values())
            raise InputError(f"There is a voice for {name!r}, but the speakers are: {known}.")
        sources[name.casefold()] = source
    return {name: voice(source) for name, source in sources.items()}
