"""Speaks a whole script. Its takes are kept, so a second run speaks only what has changed."""

import hashlib
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path

from csm_core import limits
from csm_core.errors import BusyError, InputError, NotReadyError
from csm_core.jobs import HEARTBEAT
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.phrases import quoted_turn
from csm_core.studio.conversation.scripts import conversation_of
from csm_core.studio.conversation.speakers import cast_all
from csm_core.studio.conversation.staleness import Staleness
from csm_core.studio.conversation.voice import OwnVoice
from csm_core.studio.export.lines import lines_of
from csm_core.studio.export.rendered import IncompleteError, Speech
from csm_core.studio.speech.reuse import reuse_takes
from csm_core.studio.speech.speech_requests import SpeechRequests
from csm_core.studio.store.opened import OpenConversation
from csm_core.studio.store.workspace import Workspace
from csm_core.studio.voices.casting import voices_by_name
from csm_core.studio.voices.library import Library, keep
from csm_core.studio.voices.samples import Sample
from csm_core.synthesis.loader import ModelLoader
from csm_core.text.script.cues import Cue

EVERYONE = ""  # in the place of a speaker's name: all who aren't named
MOST_SEED = 2**53 - 1
#: A library voice's name, "own:ID", a recording's path, or a voice that has been found already.
VoiceSource = str | Path | Sample | OwnVoice


class RenderProgress:
    """Is told how a render is getting on. This one shows nothing; a subclass can."""

    def loading(self) -> AbstractContextManager[object]:
        """Return a block that is entered while the model loads."""
        return nullcontext()

    def report(self, done: int, total: int) -> None:
        """Take note of how many lines are done, of all that need speaking."""


@dataclass(frozen=True)
class Render:
    """What is to be spoken, and how. It is checked as it is made."""

    cues: list[Cue]
    voices: Mapping[str, VoiceSource] = field(default_factory=dict)  # by speaker
    speeds: Mapping[str, float] = field(default_factory=dict)  # by speaker, or for EVERYONE
    gains: Mapping[str, float] = field(default_factory=dict)
    seed: int | None = None
    check: bool = True
    independent: bool = False
    redo: Collection[str] = ()  # the ids of lines to speak anew
    so_far: bool = False  # nothing is spoken, and the result holds what has been

    def __post_init__(self) -> None:
        if not 0 <= (self.seed or 0) <= MOST_SEED:
            raise InputError("A seed is a whole number from 0 up, of at most 15 digits.")
        speakers = {cue.speaker.casefold(): cue.speaker for cue in self.cues if cue.speaker}
        for what, given in (("voice", self.voices), ("speed", self.speeds), ("gain", self.gains)):
            for name in given:
                if name != EVERYONE and name.casefold() not in speakers:
                    known = ", ".join(speakers.values())
                    raise InputError(
                        f"There is a {what} for {name!r}, but the speakers are: {known}."
                    )
        _check_range("speed", self.speeds.values(), limits.SPEEDS)
        _check_range("gain", self.gains.values(), limits.DECIBELS)

    @property
    def clips(self) -> list[Path]:
        """The paths that the voices may stand for."""
        sources = self.voices.values()
        return [Path(one).expanduser() for one in sources if isinstance(one, str | Path)]


@dataclass(frozen=True)
class Renderer:
    models: ModelLoader
    library: Library
    owner: Workspace  # whose voices and settings are used
    orders_for: Callable[[OpenConversation, int | None], SpeechRequests]

    def run(
        self,
        workspace: Workspace,
        render: Render,
        progress: RenderProgress,
        inputs: Sequence[Path] = (),
    ) -> Speech:
        """Speak what earlier runs in this workspace haven't. `inputs` are files that were read."""
        conversation = self._conversation_for(workspace, render)
        anew = _turns_to_redo(conversation, render.redo)
        workspace.change_settings(**dict(self.owner.settings()) | {"check": render.check})
        opened = _store_as_a_run(workspace, conversation)
        orders = self.orders_for(opened, render.seed)
        failures = {} if render.so_far else self._speak(orders, anew, progress)

        pronunciations = workspace.settings().pronunciations
        staleness = Staleness(opened.snapshot(), pronunciations, self.models.chosen_id)
        speech = Speech(staleness, workspace.files, [*inputs, *render.clips])
        if failures:
            failed = [turn for turn in conversation.in_order() if turn.id in failures]
            causes = [f"{quoted_turn(conversation, turn)}: {failures[turn.id]}" for turn in failed]
            raise IncompleteError("\n".join(causes), speech)
        workspace.sweep(time.time())
        return speech

    def _conversation_for(self, workspace: Workspace, render: Render) -> Conversation:
        conversation = conversation_of(render.cues)
        edits.rename(conversation, self._options_key(render))
        edits.set_independent(conversation, render.independent)
        for speaker in list(conversation.speakers):
            speed = _value_for(speaker.name, render.speeds, speaker.speed)
            gain = _value_for(speaker.name, render.gains, speaker.gain)
            edits.set_speed_or_gain(conversation, speaker.id, speed=speed, gain=gain)
        given = {
            name.casefold(): keep(workspace, self.find_voice(source))
            for name, source in render.voices.items()
        }
        others = {cue.speaker.casefold() for cue in render.cues if cue.speaker} - given.keys()
        cast_all(conversation, voices_by_name(self.library, self.owner, workspace, others) | given)
        return conversation

    def find_voice(self, source: VoiceSource) -> Sample | OwnVoice:
        if isinstance(source, Sample | OwnVoice):
            return source
        return self.library.find_or_read(self.owner, source)

    def _options_key(self, render: Render) -> str:
        """Takes carry over only between runs with the same key, which is a run's title.

        Earlier releases stored their runs under the digest of this very text.
        """
        fields = ("model", "device", "precision", "lora", "tokenizer")
        model = ", ".join(f"{name}={getattr(self.models.spec, name)!r}" for name in fields)
        options = f"(Choice({model}), {render.seed}, {render.check})"
        if render.independent:
            options += " alone"
        return hashlib.sha256(options.encode()).hexdigest()

    def _speak(
        self, orders: SpeechRequests, anew: set[str], progress: RenderProgress
    ) -> dict[str, str]:
        """Return why turns have failed. The model is loaded only if it has something to say."""
        if not anew and self._is_all_spoken(orders.opened):
            progress.report(0, 0)
            return {}
        with progress.loading():
            self.models.load()
        lines = orders.render(anew)
        try:
            while not lines.wait(HEARTBEAT):
                progress.report(lines.done, lines.total)
                with suppress(BusyError, NotReadyError):  # an engine that is away is waited for
                    self.models.load()
        finally:
            lines.stop()
        progress.report(lines.done, lines.done)
        return lines.failures

    def _is_all_spoken(self, opened: OpenConversation) -> bool:
        snapshot = opened.snapshot()
        turns = snapshot.conversation.in_order()
        pronunciations = opened.workspace.settings().pronunciations
        # Identifying the weights reads their files, so it comes after all that needs none.
        if any(map(Staleness(snapshot, pronunciations, None).need, turns)):
            return False
        model = self.models.chosen_id or self.models.spec.identify()
        return not any(map(Staleness(snapshot, pronunciations, model).need, turns))


def _store_as_a_run(workspace: Workspace, conversation: Conversation) -> OpenConversation:
    """Store a conversation with the takes of earlier runs that fit it, in the place of those runs.

    A run that has takes which this one doesn't use stays.
    """
    saved = workspace.conversations
    title = conversation.details.title
    earlier = [saved.get(run.id) for run in saved.search() if run.title == title]
    reuse_takes(conversation, earlier, workspace.files)
    conversation_id = saved.add(conversation)
    saved.remove([run.id for run in earlier if _chosen(run) <= _chosen(conversation)])
    return OpenConversation(workspace, conversation_id)


def _turns_to_redo(conversation: Conversation, line_ids: Collection[str]) -> set[str]:
    lines = lines_of(conversation)
    found = {name: [one for one in lines if name in (one.id, one.stem)] for name in line_ids}
    if unknown := [name for name, named in found.items() if not named]:
        raise InputError(
            f"No line has the id {', '.join(unknown)}. "
            f"They run from {lines[0].id} to {lines[-1].id}."
        )
    turns = (turn for named in found.values() for line in named for turn in line.turns)
    return {turn.id for turn in turns if turn.kind == "speech"}


def _chosen(conversation: Conversation) -> set[str]:
    return {turn.chosen for turn in conversation.in_order() if turn.chosen}


def _value_for(name: str, values: Mapping[str, float], usual: float) -> float:
    by_name = {who.casefold(): value for who, value in values.items()}
    return by_name.get(name.casefold(), by_name.get(EVERYONE, usual))


def _check_range(what: str, values: Collection[float], bounds: tuple[float, float]) -> None:
    lowest, highest = bounds
    if not all(lowest <= value <= highest for value in values):
        raise InputError(f"A {what} is a number from {lowest:g} to {highest:g}.")
