"""Renders a script to a file. Its takes are kept, so a second run speaks only what has changed."""

import hashlib
import logging
import textwrap
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path

from csm_core.errors import (
    BusyError,
    GenerationError,
    InputError,
    NotFoundError,
    NotReadyError,
)
from csm_core.jobs import HEARTBEAT
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.records import Turn
from csm_core.studio.conversation.scripts import ScriptEdit
from csm_core.studio.conversation.speakers import cast_all
from csm_core.studio.conversation.staleness import Staleness
from csm_core.studio.conversation.voice import OwnVoice, Voice
from csm_core.studio.export.lines import check_names, lines_of
from csm_core.studio.export.outputs import Outputs
from csm_core.studio.speech.orders import Orders
from csm_core.studio.speech.reuse import reuse_takes
from csm_core.studio.store.workspace import Workspace
from csm_core.studio.studio import Studio
from csm_core.studio.voices.casting import voices_by_name
from csm_core.studio.voices.library import keep
from csm_core.text.script.cues import Cue

log = logging.getLogger(__name__)
Report = Callable[[int, int], None]  # the lines that are done, and all that need speaking
EVERYONE = ""


@dataclass(frozen=True)
class Render:
    cues: list[Cue]
    voices: Mapping[str, str]  # for some of the speakers, a clip's path or a library voice
    outputs: Outputs
    seed: int | None = None
    check: bool = True
    independent: bool = False
    redo: Collection[str] = ()  # lines to speak anew, by their ids
    so_far: bool = False  # nothing is spoken, and the files hold what has been
    script: Path | None = None  # the file that the cues were read from
    speeds: Mapping[str, float] = field(default_factory=dict)  # by speaker, or for EVERYONE else
    gains: Mapping[str, float] = field(default_factory=dict)


def render_to_files(
    studio: Studio,
    workspace: Workspace,
    render: Render,
    report: Report,
    loading: Callable[[], AbstractContextManager[object]] = nullcontext,
) -> list[str]:
    """Returns what the checks still doubt. `loading` is entered while the model is loaded."""
    render.outputs.check()
    studio.sweep_after_commands(time.time())
    conversation_id, anew = _prepare(studio, workspace, render)
    orders = Orders(studio, workspace, conversation_id, render.seed)
    failures = {} if render.so_far else _speak(orders, anew, report, loading)
    staleness = studio.staleness(workspace, workspace.conversations.snapshot(conversation_id))
    conversation = staleness.conversation
    failed = [
        f"{_name(number, turn)}: {failures[turn.id]}"
        for number, turn in enumerate(conversation.in_order())
        if turn.id in failures
    ]
    # A mix with a hole would pass for whole. Among single files, the missing ones show.
    may_write = not failed or render.outputs.each
    notices = render.outputs.write(staleness, workspace.files) if may_write else []
    if failed:
        raise GenerationError("\n".join([*failed, *notices]))
    workspace.sweep(time.time())
    return notices + [
        f"Listen to this: {_name(number, turn)}: {problem}"
        for number, turn in enumerate(conversation.in_order())
        if (take := conversation.chosen(turn))
        for piece in take.pieces
        for problem in (piece.check.problems if piece.check else ())
    ]


def _speak(
    orders: Orders,
    anew: set[str],
    report: Report,
    loading: Callable[[], AbstractContextManager[object]],
) -> dict[str, str]:
    """Returns why turns have failed."""
    models, workspace = orders.studio.models, orders.workspace
    snapshot = workspace.conversations.snapshot(orders.conversation_id)
    turns, pronunciations = snapshot.conversation.in_order(), workspace.settings().pronunciations
    # The model is loaded only if it has something to say.
    if not anew and not any(map(Staleness(snapshot, pronunciations, None).need, turns)):
        model = models.chosen_id or models.spec.identify()
        if not any(map(Staleness(snapshot, pronunciations, model).need, turns)):
            report(0, 0)
            return {}
    with loading():
        models.load()
    lane = orders.render(anew)
    try:
        while not lane.emptied.wait(HEARTBEAT):
            report(lane.done, lane.done + len(lane))
            with suppress(BusyError, NotReadyError):  # an engine that is only away is waited for
                models.load()
    finally:
        orders.studio.queue.stop(workspace, orders.conversation_id)
    report(lane.done, lane.done)
    return lane.failures


def _prepare(studio: Studio, workspace: Workspace, render: Render) -> tuple[str, set[str]]:
    """Each run is a conversation, which starts with the takes of earlier runs that fit it.

    Returns its id, and the turns to speak anew.
    """
    # Takes carry over only from a run with the same options. Stored runs are titled by this text.
    fields = ("model", "device", "precision", "lora", "tokenizer")
    model = ", ".join(f"{name}={getattr(studio.models.spec, name)!r}" for name in fields)
    options = f"(Choice({model}), {render.seed}, {render.check})" + " alone" * render.independent
    key = hashlib.sha256(options.encode()).hexdigest()
    conversation = Conversation.blank()
    ScriptEdit(conversation, render.cues).apply(conversation)
    edits.rename(conversation, key)
    edits.set_independent(conversation, render.independent)
    clips = [Path(source).expanduser() for source in render.voices.values()]
    render.outputs.check_spares(filter(None, [render.script, *clips]), conversation)
    _check_speakers(render)
    for speaker in list(conversation.speakers):
        for name, given in (("speed", render.speeds), ("gain", render.gains)):
            values = {who.casefold(): value for who, value in given.items()}
            if (value := values.get(speaker.name.casefold(), values.get(EVERYONE))) is not None:
                edits.set_sound(conversation, speaker.id, **{name: value})
    anew = _turns_to_redo(conversation, render)
    cast_all(conversation, _voices(studio, workspace, render))
    workspace.change_settings(**dict(studio.owner().settings()) | {"check": render.check})
    saved = workspace.conversations
    earlier = [saved.get(run.id) for run in saved.search() if run.title == key]
    reuse_takes(conversation, earlier, workspace.files)
    conversation_id = saved.add(conversation)
    saved.remove([run.id for run in earlier if _chosen(run) <= _chosen(conversation)])
    return conversation_id, anew


def _check_speakers(render: Render) -> None:
    speakers = {cue.speaker.casefold(): cue.speaker for cue in render.cues if cue.speaker}
    for what, given in (("voice", render.voices), ("speed", render.speeds), ("gain", render.gains)):
        for name in given:
            if name != EVERYONE and name.casefold() not in speakers:
                known = ", ".join(speakers.values())
                raise InputError(f"There is a {what} for {name!r}, but the speakers are: {known}.")


def _turns_to_redo(conversation: Conversation, render: Render) -> set[str]:
    lines, turns = lines_of(conversation), set[str]()
    if render.outputs.each:
        check_names(lines)
    found = {name: [one for one in lines if name in (one.id, one.stem)] for name in render.redo}
    if unknown := [name for name in found if not found[name]]:
        raise InputError(
            f"No line has the id {', '.join(unknown)}. "
            f"They run from {lines[0].id} to {lines[-1].id}."
        )
    for line in (line for named in found.values() for line in named):
        turns.update(turn.id for turn in line.turns if turn.kind == "speech")
    return turns


def _chosen(conversation: Conversation) -> set[str]:
    return {turn.chosen for turn in conversation.in_order() if turn.chosen}


def _name(index: int, turn: Turn) -> str:
    return f"Turn {index + 1} ({textwrap.shorten(turn.text, 40, placeholder='...')})"


def _voices(studio: Studio, workspace: Workspace, render: Render) -> dict[str, Voice | OwnVoice]:
    library, owner = studio.library, studio.owner()
    speakers = {cue.speaker.casefold(): cue.speaker for cue in render.cues if cue.speaker}
    given = {}
    for name, source in render.voices.items():
        if library.has(owner, source) or library.own_voice(owner, source):
            voice = library.find(owner, source)
        elif (clip := Path(source).expanduser()).is_file():
            if (voice := library.from_clip(clip)).notice:
                log.warning("%s", voice.notice)
        else:
            raise NotFoundError(f"{source} is neither a file nor a voice in the library.")
        given[name.casefold()] = keep(workspace, voice)
    return voices_by_name(library, owner, workspace, speakers.keys() - given) | given
