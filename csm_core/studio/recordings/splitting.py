"""Replaces recorded turns by the turns that are heard in them, each with its own speaker."""

from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING

from csm_core import limits
from csm_core.audio.samples import Samples, between, concatenated
from csm_core.errors import InputError, LoadError
from csm_core.jobs import Steps, guarded, portion
from csm_core.recognition.diarization import Diarization, Stretch, diarize
from csm_core.recognition.embeddings import SpeechWindows
from csm_core.recognition.speakers import SpeakerModel
from csm_core.recognition.transcriber import Transcriber
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.index import best_recording
from csm_core.studio.conversation.positions import position_in_place_of
from csm_core.studio.conversation.records import Turn
from csm_core.studio.conversation.take import StoredTake
from csm_core.studio.conversation.values import new_id
from csm_core.studio.recordings.material import Material
from csm_core.studio.recordings.people import PersonAndSpeaker, assign_speakers
from csm_core.studio.recordings.recorded import WHOLE_SAMPLES, cut_take, sounds_of
from csm_core.studio.store.opened import OpenConversation

if TYPE_CHECKING:
    from csm_core.recognition.voice_encoder import VoiceEncoder

DIARIZED, TRANSCRIBED = 0.1, 0.9  # the shares of the job that are done at these points
#: Without the speaker model a longer recording is split, since it may hold several people.
LONGEST_WITHOUT_MODEL = WHOLE_SAMPLES // 2


class ChangedError(InputError):
    """The turns are no longer as they were when the split began."""


@dataclass(frozen=True)
class Splitter:
    """One split. `is_requested` says that a person asked for it, and that it isn't an upload's."""

    transcriber: Transcriber
    speakers: SpeakerModel
    opened: OpenConversation
    material: Material
    is_requested: bool

    def steps(self, people: int | None) -> Steps[bool]:
        """Split the material among this many people, and return whether it has been replaced."""
        recordings = self._check_unchanged(self.opened.read()).recordings
        files = self.opened.files
        audio = concatenated(sounds_of(files, recordings, self.material.sections))
        encoder = yield from self.speakers.encoder()
        with portion(0, DIARIZED):
            found = yield from guarded(diarize(audio, encoder, people), self._is_there)
        stretches = list(self.material.cut_at_borders(found.stretches))
        is_long = len(audio) > (WHOLE_SAMPLES if encoder else LONGEST_WITHOUT_MODEL)
        is_wanted = self.is_requested or is_long or len(found.people) > 1
        is_same = len(stretches) == len(self.material.turns) == 1
        if is_same or not (stretches and is_wanted):
            return False
        others = len(self.opened.read().turns) - len(self.material.turns)
        if others + len(stretches) > limits.TURNS:
            raise InputError(f"A conversation can have {limits.TURNS:,} turns. Use a shorter one.")

        texts = yield from self._transcribe(audio, stretches)
        takes = []
        for stretch, text in zip(stretches, texts, strict=True):
            take = cut_take(files, recordings, new_id(), self.material.sections_of(stretch))
            is_noise = any(texts) and not text  # such as a laugh or a cough
            takes.append(take.replace(text=text, clarity=0 if is_noise else stretch.clarity))
            yield TRANSCRIBED + (1 - TRANSCRIBED) * len(takes) / len(texts)
        self._land(found, dict(zip(stretches, takes, strict=True)), self._known_voices(encoder))
        return True

    def _transcribe(self, audio: Samples, stretches: list[Stretch]) -> Steps[list[str]]:
        clips: list[Samples] = [between(audio, one.start, one.stop) for one in stretches]
        steps = self.transcriber.transcripts(
            clips, self.opened.workspace.settings().for_transcripts
        )
        try:
            with portion(DIARIZED, TRANSCRIBED):
                return (yield from guarded(steps, self._is_there))
        except LoadError:  # the transcriber's status says why, and the words can be typed
            return [""] * len(stretches)

    def _land(
        self,
        found: Diarization,
        takes: dict[Stretch, StoredTake],
        known_voices: dict[str, SpeechWindows],
    ) -> None:
        first = self.material.turns[0]
        words = " ".join(take.text for take in takes.values() if take.text)
        if (
            not self.is_requested
        ):  # so that undoing only the split leaves a recording with its words
            with self.opened.land() as conversation:
                whole = self._check_unchanged(conversation).takes[first.take.id]
                conversation.put(whole.replace(text=words, is_typed=False, awaits_listening=False))
        # An upload's split joins the upload's own step of undo, if that is still the latest.
        cause = new_id() if self.is_requested else first.take.id
        with self.opened.land("split", cause) as conversation:
            self._check_unchanged(conversation)
            replaced = {old.turn.id for old in self.material.turns}
            first_choice = conversation.turn(first.turn.id).speaker
            assert first_choice
            shared = self._shared_samples(conversation, list(takes))
            speaker_ids = assign_speakers(
                conversation, found.people, known_voices, shared, replaced, first_choice
            )
            placed: set[str] = set()  # the old turns whose opening is already in a new one
            for number, (stretch, take) in enumerate(takes.items()):
                sources = [
                    conversation.turn(one.turn.id) for one in self.material.turns_in(stretch)
                ]
                turn = _new_turn(sources, [one for one in sources if one.id not in placed])
                placed.update(one.id for one in sources)
                conversation.put(
                    turn.replace(
                        id=take.turn,
                        position=position_in_place_of(sources[0], number),
                        speaker=speaker_ids[stretch.person],
                        # A line that would hear a laugh or a cough needs words for it.
                        in_context=turn.in_context and bool(take.text or not words),
                    )
                )
                edits.add_take(conversation, take)
            edits.delete(conversation, *replaced)

    def _shared_samples(
        self, conversation: Conversation, stretches: list[Stretch]
    ) -> Counter[PersonAndSpeaker]:
        """Count how much of each person's sound each speaker has had until now."""
        shared: Counter[PersonAndSpeaker] = Counter()
        if len(self.material.turns) == 1:  # nobody has been told apart in it yet
            return shared
        for stretch in stretches:
            for old in self.material.turns_in(stretch):
                speaker_id = conversation.turn(old.turn.id).speaker or ""
                overlap = min(stretch.stop, old.stop) - max(stretch.start, old.start)
                shared[stretch.person, speaker_id] += overlap
        return shared

    def _known_voices(self, encoder: "VoiceEncoder | None") -> dict[str, SpeechWindows]:
        """Return the voices of the speakers who have one apart from this material."""
        if not encoder:
            return {}
        snapshot, files = self.opened.snapshot(), self.opened.files
        replaced = {old.turn.id for old in self.material.turns}
        voices = {}
        for speaker in snapshot.conversation.speakers:
            recorded = snapshot.index.recorded.get(speaker.id, {})
            others = [take for turn_id, take in recorded.items() if turn_id not in replaced]
            sound = speaker.voice or (
                best_recording(snapshot.conversation, others) if others else None
            )
            if sound and files.is_whole(sound.audio):
                voices[speaker.id] = encoder.of_clip(files.audio(sound.audio)[:WHOLE_SAMPLES])
        return voices

    def _check_unchanged(self, conversation: Conversation) -> Conversation:
        """Raise if replacing the turns would bring back sound, or lose words that were typed."""
        for old in self.material.turns:
            turn = conversation.turns.get(old.turn.id)
            if not turn or turn.chosen != old.take.id:
                raise changed_error()
            take = conversation.takes[old.take.id]
            is_retyped = (take.is_typed or old.take.is_typed) and take.text != old.take.text
            if is_retyped or turn.text or turn.spoken != old.turn.spoken:
                raise changed_error()
        return conversation

    def _is_there(self) -> None:
        """End the job early if its first turn has gone, as when the upload is undone."""
        if self.material.turns[0].turn.id not in self.opened.read().turns:
            raise changed_error()


def _new_turn(sources: list[Turn], starting_here: list[Turn]) -> Turn:
    """Make a turn with what the person has set on the old turns from which its sound comes.

    A note or a line's id goes to the new turn in which its old turn starts, and to no other.
    """
    base = starting_here[0] if starting_here else sources[0].continuation()
    return base.replace(
        chosen=None,
        recorded=None,
        spoken="",
        note="; ".join(one.note for one in starting_here if one.note),
        in_context=all(one.in_context for one in sources),
        in_export=all(one.in_export for one in sources),
    )


def changed_error() -> ChangedError:
    return ChangedError(
        "The recording's turns were changed while it was being split, so they stay as they are."
    )
