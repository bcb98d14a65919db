"""Saves what is left of a conversation when some of its files are missing or damaged."""

from functools import cache

from csm_core.audio.level import levelled
from csm_core.errors import InputError, NotFoundError
from csm_core.rates import SAMPLE_RATE
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.records import Speaker, Turn
from csm_core.studio.conversation.take import Extent, Recording, Section, StoredTake
from csm_core.studio.recordings.originals import open_original
from csm_core.studio.recordings.recorded import levelled_sound
from csm_core.studio.store.files import Files


def salvage(conversation: Conversation, files: Files) -> tuple[Conversation, list[str]]:
    """Return a copy that references only intact files, and a phrase for each thing it lacks."""
    salvager = _Salvager(conversation, files)
    salvager.copy_all()
    return salvager.copy, salvager.lost


class _Salvager:
    """Copies a conversation record by record, and rebuilds or leaves out what is damaged."""

    def __init__(self, conversation: Conversation, files: Files) -> None:
        self._source = conversation
        self._files = files
        # Many takes can share a file or a recording, which is checked or rebuilt only once.
        self._is_whole = cache(files.is_whole)
        self._usable_recording = cache(self._salvage_recording)
        self.copy = Conversation(conversation.id, [conversation.details])
        self.lost: list[str] = []

    def copy_all(self) -> None:
        details = self._source.details
        if details.cover and not self._is_whole(details.cover):
            self.lost.append("the cover")
            self.copy.put(details.replace(cover=None))
        for speaker in self._source.speakers:
            self._copy_speaker(speaker)
        for number, turn in enumerate(self._source.in_order(), start=1):
            self._copy_turn(turn, number)

    def _copy_speaker(self, speaker: Speaker) -> None:
        if speaker.voice and not all(map(self._is_whole, speaker.voice.files())):
            self.lost.append(f"the voice of {speaker.name}")
            speaker = speaker.replace(voice=None)
        self.copy.put(speaker)

    def _copy_turn(self, turn: Turn, number: int) -> None:
        for take_number, take in enumerate(self._source.takes_of(turn.id), start=1):
            name = f"take {take_number} of turn {number}"
            if take.generation:
                self._copy_generated_take(take, name)
            else:
                self._copy_recorded_take(take, name)
        if turn.recorded not in self.copy.takes:
            turn = turn.replace(recorded=None)
        if turn.chosen and turn.chosen not in self.copy.takes:
            # The turn keeps its words, and falls back on its latest generated take.
            text = self._source.text_of(turn)
            generated = [take.id for take in self.copy.takes_of(turn.id) if take.generation]
            chosen = generated[-1] if generated and text else None
            turn = turn.replace(text=text, chosen=chosen)
        self.copy.put(turn)

    def _copy_generated_take(self, take: StoredTake, name: str) -> None:
        assert take.generation
        if not self._is_whole(take.audio):
            self.lost.append(name)
            return
        if take.generation.codes and not self._is_whole(take.generation.codes):
            self.lost.append(f"the codes of {name}, whose audio serves in their place")
            take = take.replace(generation=take.generation.replace(codes=None))
        self.copy.put(take)

    def _copy_recorded_take(self, take: StoredTake, name: str) -> None:
        """Copy a take and its recordings. If only one side is damaged, the other replaces it."""
        needed = {section.recording for section in take.sections}
        recordings: dict[str, Recording] = {}
        for recording_id in needed:
            if usable := self._usable_recording(recording_id):
                recordings[recording_id] = usable
        if len(recordings) == len(needed):
            self._copy_with_recordings(take, recordings, name)
        elif self._is_whole(take.audio):
            self.lost.append(f"the recording from which {name} was cut")
            self._copy_as_own_recording(take)
        else:
            self.lost.append(name)

    def _copy_with_recordings(
        self, take: StoredTake, recordings: dict[str, Recording], name: str
    ) -> None:
        if any(map(self._has_lost_original, recordings.values())):
            self.lost.append(f"the original file of {name}")
        if not self._is_whole(take.audio):
            take = take.replace(audio=self._cut_again(take, recordings))
        self.copy.put(take)
        for recording in recordings.values():
            self.copy.put(recording)

    def _copy_as_own_recording(self, take: StoredTake) -> None:
        whole = Extent(start=0, stop=take.samples, offset=0)
        recording = Recording(audio=take.audio, extents=(whole,))
        section = Section(recording=recording.id, start=0, stop=take.samples)
        self.copy.put(take.replace(sections=[section]))
        self.copy.put(recording)

    def _has_lost_original(self, salvaged: Recording) -> bool:
        return salvaged.original != self._source.recordings[salvaged.id].original

    def _cut_again(self, take: StoredTake, recordings: dict[str, Recording]) -> str:
        """Rebuild a take's audio file from its recordings, and return the file's name."""
        for recording in recordings.values():
            is_whole_recording = self._source.recordings[recording.id].audio == take.audio
            if is_whole_recording:
                return recording.audio
        return self._files.put_audio(levelled_sound(self._files, recordings, take.sections))

    def _salvage_recording(self, recording_id: str) -> Recording | None:
        """Return the recording with only intact files, or None if all its sound is lost.

        A damaged original is left out, and damaged audio is rebuilt from the original.
        """
        recording = self._source.recordings[recording_id]
        if recording.original and not self._is_whole(recording.original):
            recording = recording.replace(original=None)
        if self._is_whole(recording.audio):
            return recording
        try:
            with open_original(self._files, recording, SAMPLE_RATE) as original:
                audio = self._files.put_audio(levelled(original))
                return recording.replace(audio=audio)
        except (InputError, NotFoundError):
            return None
