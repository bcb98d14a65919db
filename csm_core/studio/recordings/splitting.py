"""Splits recorded turns where the person who speaks changes, and gives each part its speaker."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from csm_core import limits
from csm_core.audio.samples import Samples, concatenated
from csm_core.errors import InputError, LoadError
from csm_core.jobs import Steps, guarded, portion
from csm_core.recognition.diarization import Diarization, Stretch, diarize
from csm_core.recognition.embeddings import Embedding
from csm_core.recognition.passage import Transcript
from csm_core.recognition.speakers import SpeakerModel
from csm_core.recognition.transcriber import SampleRange, Transcriber
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.index import best_recording
from csm_core.studio.conversation.positions import position_in_place_of
from csm_core.studio.conversation.records import Turn
from csm_core.studio.conversation.take import Section, StoredTake
from csm_core.studio.conversation.values import new_id
from csm_core.studio.conversation.voice import Voice
from csm_core.studio.recordings.material import Material
from csm_core.studio.recordings.people import PersonAndSpeaker, assign_speakers
from csm_core.studio.recordings.recorded import WHOLE_SAMPLES, cut_take, sounds_of
from csm_core.studio.recordings.sections import union
from csm_core.studio.store.opened import OpenConversation

if TYPE_CHECKING:
    from csm_core.recognition.voice_encoder import VoiceEncoder

# The job's progress, from 0 to 1, after each of these stages.
DIARIZED = 0.3
TRANSCRIBED = 0.9
#: Without the speaker model, people can't be told apart. A recording with more samples than this is
#: then split at its pauses, since it may hold several people.
LONGEST_WITHOUT_MODEL = WHOLE_SAMPLES // 2


class ChangedError(InputError):
    """The turns are no longer as they were when the split began."""


@dataclass(frozen=True)
class Splitter:
    """The work of a job that makes one split."""

    transcriber: Transcriber
    speakers: SpeakerModel
    opened: OpenConversation
    material: Material
    is_requested: bool  # True if a person asked for the split, False if it follows an upload
    tell: Callable[[str], None]  # shows the person a message

    def steps(self, people: int | None) -> Steps[bool]:
        """Split the material, and return whether its turns have been replaced.

        `people` is how many speak in it, or None to detect that.
        """
        conversation = self.opened.read()
        self._check_unchanged(conversation)
        recordings = conversation.recordings
        files = self.opened.files
        audio = concatenated(sounds_of(files, recordings, self.material.sections))
        encoder = yield from self.speakers.encoder()
        with portion(0, DIARIZED):
            found = yield from guarded(diarize(audio, encoder, people), self._check_still_there)
        stretches = list(self.material.cut_at_borders(found.stretches))
        if people == 1 and found.people_heard > 1 and not self.is_requested:
            self.tell(
                f"The recording sounds like {found.people_heard} people, but is kept as one "
                "speaker's. To change that, choose “Split the whole recording anew” in its menu."
            )

        longest_unsplit = WHOLE_SAMPLES if encoder else LONGEST_WITHOUT_MODEL
        is_wanted = self.is_requested or len(audio) > longest_unsplit or len(found.people) > 1
        changes_nothing = len(stretches) == len(self.material.turns) == 1
        if not stretches or changes_nothing or not is_wanted:
            return False
        other_turns = len(self.opened.read().turns) - len(self.material.turns)
        if other_turns + len(stretches) > limits.TURNS:
            raise InputError(f"A conversation can have {limits.TURNS:,} turns. Use a shorter one.")

        transcripts = yield from self._transcribe(audio, stretches)
        whole = Transcript.joined(transcripts)
        takes: dict[Stretch, StoredTake] = {}
        for stretch, transcript in zip(stretches, transcripts, strict=True):
            take = cut_take(files, recordings, new_id(), self.material.sections_of(stretch))
            is_noise = bool(whole.passages) and not transcript.text  # such as a laugh or a cough
            takes[stretch] = take.replace(
                text=transcript.text,
                foreign_language=transcript.foreign_language,
                clarity=0 if is_noise else stretch.clarity,
            )
            yield TRANSCRIBED + (1 - TRANSCRIBED) * len(takes) / len(stretches)
        known_voices = self._known_voices(encoder)
        if not self.is_requested:
            self._store_whole_transcript(whole)
        self._store(found, takes, known_voices)
        return True

    @property
    def _replaced_turn_ids(self) -> set[str]:
        return {old.turn.id for old in self.material.turns}

    def _transcribe(self, audio: Samples, stretches: list[Stretch]) -> Steps[list[Transcript]]:
        """Return each stretch's transcript. All are empty if Whisper can't be loaded."""
        pieces = [SampleRange(stretch.start, stretch.stop) for stretch in stretches]
        options = self.opened.workspace.settings().for_transcripts
        steps = self.transcriber.transcripts(audio, pieces, options)
        try:
            with portion(DIARIZED, TRANSCRIBED):
                return (yield from guarded(steps, self._check_still_there))
        except LoadError:  # the transcriber's status says why, and the words can be typed
            return [Transcript([])] * len(stretches)

    def _store(
        self,
        found: Diarization,
        takes: dict[Stretch, StoredTake],
        known_voices: dict[str, Embedding],
    ) -> None:
        """Replace the old turns by a turn for each of these takes, as one step of undo."""
        first = self.material.turns[0]
        # Changes with the same cause merge into one step of undo. So an upload's split joins the
        # upload's own step, if that is still the latest.
        cause = new_id() if self.is_requested else first.take.id
        with self.opened.land("split", cause) as conversation:
            self._check_unchanged(conversation)
            replaced = self._replaced_turn_ids
            first_choice = conversation.turn(first.turn.id).speaker
            assert first_choice
            shared = self._shared_samples(conversation, list(takes))
            speaker_ids = assign_speakers(
                conversation, found.people, known_voices, shared, replaced, first_choice
            )
            self._add_turns(conversation, takes, speaker_ids)
            edits.delete(conversation, *replaced)
            _note_gaps(conversation, self.material.sections_outside(list(takes)))

    def _store_whole_transcript(self, transcript: Transcript) -> None:
        """Give an upload all its words, so that it still has them if only the split is undone."""
        with self.opened.land() as conversation:
            self._check_unchanged(conversation)
            whole = conversation.takes[self.material.turns[0].take.id]
            whole = whole.replace(
                text=transcript.text, foreign_language=transcript.foreign_language
            )
            conversation.put(whole.replace(is_typed=False, awaits_listening=False))

    def _add_turns(
        self,
        conversation: Conversation,
        takes: dict[Stretch, StoredTake],
        speaker_ids: dict[int, str],
    ) -> None:
        """Add a turn for each stretch, in the place of the old turns from which its sound comes."""
        any_has_words = any(take.text for take in takes.values())
        begun: set[str] = set()  # the ids of the old turns that an earlier stretch has overlapped
        for number, (stretch, take) in enumerate(takes.items()):
            sources = [conversation.turn(old.turn.id) for old in self.material.turns_in(stretch)]
            starting_here = [source for source in sources if source.id not in begun]
            begun.update(source.id for source in sources)
            # A laugh or a cough can't be context, since context needs words.
            is_noise = any_has_words and not take.text
            turn = _new_turn(sources, starting_here)
            turn = turn.replace(
                id=take.turn,
                position=position_in_place_of(sources[0], number),
                speaker=speaker_ids[stretch.person],
                in_context=turn.in_context and not is_noise,
            )
            conversation.put(turn)
            edits.add_take(conversation, take)

    def _shared_samples(
        self, conversation: Conversation, stretches: list[Stretch]
    ) -> Counter[PersonAndSpeaker]:
        """Count the samples of each detected person that lie in each speaker's old turns."""
        shared: Counter[PersonAndSpeaker] = Counter()
        if len(self.material.turns) == 1:  # One unsplit turn doesn't tell who is who.
            return shared
        for stretch in stretches:
            for old in self.material.turns_in(stretch):
                speaker_id = conversation.turn(old.turn.id).speaker or ""
                overlap = min(stretch.stop, old.stop) - max(stretch.start, old.start)
                shared[stretch.person, speaker_id] += overlap
        return shared

    def _known_voices(self, encoder: "VoiceEncoder | None") -> dict[str, Embedding]:
        """Embed each speaker's chosen voice, or else their best recording outside the material."""
        if not encoder:
            return {}
        snapshot = self.opened.snapshot()
        files = self.opened.files
        replaced = self._replaced_turn_ids
        voices = {}
        for speaker in snapshot.conversation.speakers:
            recorded = snapshot.index.recorded.get(speaker.id, {})
            others = [take for turn_id, take in recorded.items() if turn_id not in replaced]
            sound: Voice | StoredTake | None = speaker.voice
            if not sound and others:
                sound = best_recording(snapshot.conversation, others)
            if not sound or not files.is_whole(sound.audio):
                continue
            voice = encoder.voice_in(files.audio(sound.audio)[:WHOLE_SAMPLES])
            if voice is not None:
                voices[speaker.id] = voice
        return voices

    def _check_unchanged(self, conversation: Conversation) -> None:
        """Raise if replacing the turns would bring back sound, or lose words that were typed."""
        for old in self.material.turns:
            turn = conversation.turns.get(old.turn.id)
            if not turn or turn.chosen != old.take.id:
                raise changed_error()
            take = conversation.takes[old.take.id]
            is_retyped = (take.is_typed or old.take.is_typed) and take.text != old.take.text
            if is_retyped or turn.text or turn.spoken != old.turn.spoken:
                raise changed_error()

    def _check_still_there(self) -> None:
        """End the job early if its first turn has gone, as when the upload is undone."""
        if self.material.turns[0].turn.id not in self.opened.read().turns:
            raise changed_error()


def _note_gaps(conversation: Conversation, gaps: list[Section]) -> None:
    """Add the sections that a split has left out to the gaps of their recordings."""
    for recording in list(conversation.recordings.values()):
        if own := [gap for gap in gaps if gap.recording == recording.id]:
            conversation.put(recording.replace(gaps=union([*recording.gaps, *own])))


def _new_turn(sources: list[Turn], starting_here: list[Turn]) -> Turn:
    """Make a turn with what the person has set on the old turns from which its sound comes.

    A note or a line's id goes to the new turn in which its old turn starts, and to no other.
    """
    base = starting_here[0] if starting_here else sources[0].continuation()
    return base.replace(
        chosen=None,
        recorded=None,
        spoken="",
        note="; ".join(turn.note for turn in starting_here if turn.note),
        in_context=all(turn.in_context for turn in sources),
        in_export=all(turn.in_export for turn in sources),
    )


def changed_error() -> ChangedError:
    return ChangedError(
        "The recording's turns were changed while it was being split, so they stay as they are."
    )
