"""Speaks a whole script. Its takes are kept, so the next render speaks only what has changed."""

import hashlib
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from numbers import Real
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
from csm_core.studio.speech.reuse import store_with_earlier_takes
from csm_core.studio.speech.speech_requests import SpeechRequests
from csm_core.studio.store.opened import OpenConversation
from csm_core.studio.store.workspace import Workspace
from csm_core.studio.voices.casting import voices_by_name
from csm_core.studio.voices.library import Library, as_stored_voice
from csm_core.studio.voices.samples import Sample
from csm_core.synthesis.loader import ModelLoader
from csm_core.synthesis.synthesizer import ModelId
from csm_core.text.script.cues import Cue

EVERYONE = ""  # in the place of a speaker's name: all who aren't named
MAX_SEED = 2**53 - 1  # the largest integer that JavaScript holds exactly
#: A library voice's name, "own:ID", a recording's path, or a voice that has been found already.
VoiceSource = str | Path | Sample | OwnVoice


class RenderProgress:
    """Receives a render's progress. This class shows nothing, but a subclass can."""

    def loading(self) -> AbstractContextManager[object]:
        """Return a block that is entered while the model loads."""
        return nullcontext()

    def report(self, done: int, total: int) -> None:
        """Take note of how many lines are done, of all that need speaking."""


@dataclass(frozen=True)
class Render:
    """A script and the options with which to speak it. Bad options raise an error at once."""

    cues: list[Cue]
    voices: Mapping[str, VoiceSource] = field(default_factory=dict)  # by speaker
    speeds: Mapping[str, float] = field(default_factory=dict)  # by speaker, or for EVERYONE
    gains: Mapping[str, float] = field(default_factory=dict)  # likewise, in decibels
    seed: int | None = None
    check: bool = True  # each take is checked, and retaken if it is bad
    independent: bool = False  # a line's context is only its speaker's voice
    redo: Collection[str] = ()  # the ids of lines to speak anew
    so_far: bool = False  # speak nothing, and return only the lines that are spoken already

    def __post_init__(self) -> None:
        if not 0 <= (self.seed or 0) <= MAX_SEED:
            raise InputError(f"A seed is a whole number from 0 to {MAX_SEED}.")
        speakers = {cue.speaker.casefold(): cue.speaker for cue in self.cues if cue.speaker}
        if EVERYONE in self.voices:
            raise InputError("A voice is for one speaker. Give their name with it.")
        _check_names("voice", self.voices, speakers)
        _check_names("speed", self.speeds, speakers)
        _check_names("gain", self.gains, speakers)
        _check_range("speed", self.speeds.values(), limits.SPEEDS)
        _check_range("gain", self.gains.values(), limits.DECIBELS)

    @property
    def possible_voice_files(self) -> list[Path]:
        """The files that saving must not overwrite. A string may be a path or a voice's name."""
        sources = self.voices.values()
        return [Path(source).expanduser() for source in sources if isinstance(source, str | Path)]


@dataclass(frozen=True)
class Renderer:
    """Stores a script as a conversation, has the speech queue speak it, and waits for that."""

    models: ModelLoader
    library: Library
    owner: Workspace  # whose voices and settings are used
    requests_for: Callable[[OpenConversation, int | None], SpeechRequests]  # given a seed

    def run(
        self,
        workspace: Workspace,
        render: Render,
        progress: RenderProgress,
        inputs: Sequence[Path] = (),
    ) -> Speech:
        """Speak the lines that earlier renders in this workspace haven't, and return all of them.

        `inputs` are the files that the script was read from, which saving must not overwrite.
        """
        conversation = self._conversation_for(workspace, render)
        anew = _turns_to_redo(conversation, render.redo)
        settings = dict(self.owner.settings())
        settings["check"] = render.check
        workspace.change_settings(**settings)
        opened = store_with_earlier_takes(workspace, conversation)
        requests = self.requests_for(opened, render.seed)
        failures = {} if render.so_far else self._speak(requests, anew, progress)

        pronunciations = workspace.settings().pronunciations
        staleness = Staleness(opened.snapshot(), pronunciations, self.models.chosen_id)
        speech = Speech(staleness, workspace.files, [*inputs, *render.possible_voice_files])
        if failures:
            failed = [turn for turn in conversation.in_order() if turn.id in failures]
            causes = [f"{quoted_turn(conversation, turn)}: {failures[turn.id]}" for turn in failed]
            raise IncompleteError("\n".join(causes), speech)
        workspace.sweep(time.time())
        return speech

    def find_voice(self, source: VoiceSource) -> Sample | OwnVoice:
        """Look a voice up in the library or read its recording, unless it is found already."""
        if isinstance(source, Sample | OwnVoice):
            return source
        return self.library.find_or_read(self.owner, source)

    def _conversation_for(self, workspace: Workspace, render: Render) -> Conversation:
        """Make a conversation of the script, with each speaker's speed, gain and voice."""
        conversation = conversation_of(render.cues)
        # Earlier renders are looked up by their titles, so the title is a digest of the options.
        edits.rename(conversation, self._options_key(render))
        edits.set_independent(conversation, render.independent)
        for speaker in list(conversation.speakers):
            speed = _value_for(speaker.name, render.speeds, speaker.speed)
            gain = _value_for(speaker.name, render.gains, speaker.gain)
            edits.set_speed_or_gain(conversation, speaker.id, speed=speed, gain=gain)

        given = {
            name.casefold(): as_stored_voice(workspace, self.find_voice(source))
            for name, source in render.voices.items()
        }
        others = {cue.speaker.casefold() for cue in render.cues if cue.speaker} - given.keys()
        namesakes = voices_by_name(self.library, self.owner, workspace, others)
        cast_all(conversation, namesakes | given)
        return conversation

    def _options_key(self, render: Render) -> str:
        """Return a digest of the options that two renders must share for takes to carry over.

        It is the conversation's title. Earlier releases stored their renders under the digest of
        this very text, so the text must not change.
        """
        fields = ("model", "device", "precision", "lora", "tokenizer")
        model = ", ".join(f"{name}={getattr(self.models.spec, name)!r}" for name in fields)
        options = f"(Choice({model}), {render.seed}, {render.check})"
        if render.independent:
            options += " alone"
        return hashlib.sha256(options.encode()).hexdigest()

    def _speak(
        self, requests: SpeechRequests, anew: set[str], progress: RenderProgress
    ) -> dict[str, str]:
        """Speak what is needed, and return the cause of each failure by its turn's id.

        The model is loaded only if there is something to speak.
        """
        if not anew and self._is_all_spoken(requests.opened):
            progress.report(0, 0)
            return {}
        with progress.loading():
            self.models.load()
        lines = requests.render(anew)
        try:
            while not lines.wait(HEARTBEAT):
                progress.report(lines.done, lines.total)
                # This reconnects to a remote engine. One that is busy or can't be reached is tried
                # again at the next heartbeat, and any other error ends the render.
                with suppress(BusyError, NotReadyError):
                    self.models.load()
        finally:
            lines.stop()
        progress.report(lines.done, lines.done)
        return lines.failures

    def _is_all_spoken(self, opened: OpenConversation) -> bool:
        snapshot = opened.snapshot()
        turns = snapshot.conversation.in_order()
        pronunciations = opened.workspace.settings().pronunciations

        def all_fit(model: ModelId | None) -> bool:
            staleness = Staleness(snapshot, pronunciations, model)
            return not any(staleness.need(turn) for turn in turns)

        # Identifying the weights reads their files, so every other need is looked for first.
        if not all_fit(model=None):
            return False
        return all_fit(self.models.chosen_id or self.models.spec.identify())


def _turns_to_redo(conversation: Conversation, line_ids: Collection[str]) -> set[str]:
    """Return the ids of the turns of these lines. A line's file name serves as its id too."""
    lines = lines_of(conversation)
    turn_ids: set[str] = set()
    unknown = []
    for line_id in dict.fromkeys(line_ids):
        named = [line for line in lines if line_id in (line.id, line.stem)]
        if not named:
            unknown.append(line_id)
        for line in named:
            turn_ids.update(turn.id for turn in line.turns if turn.kind == "speech")
    if unknown:
        raise InputError(
            f"No line has the id {', '.join(unknown)}. "
            f"They run from {lines[0].id} to {lines[-1].id}."
        )
    return turn_ids


def _value_for(speaker_name: str, values: Mapping[str, float], default: float) -> float:
    """Return the value for this speaker, or else the one for everyone, or else the default."""
    by_name = {name.casefold(): value for name, value in values.items()}
    for_everyone = by_name.get(EVERYONE, default)
    return by_name.get(speaker_name.casefold(), for_everyone)


def _check_names(option: str, names: Collection[str], speakers: dict[str, str]) -> None:
    """Raise if an option is for nobody in the script. `speakers` is keyed by casefolded name."""
    for name in names:
        if name != EVERYONE and name.casefold() not in speakers:
            known = ", ".join(speakers.values())
            raise InputError(f"There is a {option} for {name!r}, but the speakers are: {known}.")


def _check_range(option: str, values: Collection[float], bounds: tuple[float, float]) -> None:
    lowest, highest = bounds
    if not all(isinstance(value, Real) and lowest <= value <= highest for value in values):
        raise InputError(f"A {option} is a number from {lowest:g} to {highest:g}.")
