"""What is left of a conversation when some of its files are missing or damaged."""

from functools import cache

from csm_core.audio.level import levelled
from csm_core.errors import InputError, NotFoundError
from csm_core.rates import SAMPLE_RATE
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.records import Turn
from csm_core.studio.conversation.take import Extent, Recording, Section, StoredTake
from csm_core.studio.recordings.originals import open_original
from csm_core.studio.recordings.recorded import levelled_sound
from csm_core.studio.store.files import Files


def salvage(conversation: Conversation, files: Files) -> tuple[Conversation, list[str]]:
    """Return a copy that names only whole files, and a phrase for each thing that it lacks."""
    salvaged = _Salvage(conversation, files)
    return salvaged.copy, salvaged.lost


class _Salvage:
    def __init__(self, conversation: Conversation, files: Files) -> None:
        self._old = conversation
        self._files = files
        self._is_whole = cache(files.is_whole)
        self._recording = cache(self._salvage_recording)
        self.lost: list[str] = []
        self.copy = Conversation(conversation.id, [conversation.details])
        cover = conversation.details.cover
        if cover and not self._is_whole(cover):
            self.lost.append("the cover")
            self.copy.put(conversation.details.replace(cover=None))
        for speaker in conversation.speakers:
            if speaker.voice and not all(map(self._is_whole, speaker.voice.files())):
                self.lost.append(f"the voice of {speaker.name}")
                speaker = speaker.replace(voice=None)
            self.copy.put(speaker)
        for number, turn in enumerate(conversation.in_order(), start=1):
            self._salvage_turn(turn, number)

    def _salvage_turn(self, turn: Turn, number: int) -> None:
        for count, take in enumerate(self._old.takes_of(turn.id), start=1):
            name = f"take {count} of turn {number}"
            if take.generation:
                self._salvage_generated(take, name)
            else:
                self._salvage_recorded(take, name)
        if turn.recorded not in self.copy.takes:
            turn = turn.replace(recorded=None)
        if turn.chosen and turn.chosen not in self.copy.takes:
            text = self._old.text_of(turn)
            generated = [take.id for take in self.copy.takes_of(turn.id) if take.generation]
            turn = turn.replace(text=text, chosen=generated[-1] if generated and text else None)
        self.copy.put(turn)

    def _salvage_generated(self, take: StoredTake, name: str) -> None:
        assert take.generation
        if not self._is_whole(take.audio):
            self.lost.append(name)
            return
        if take.generation.codes and not self._is_whole(take.generation.codes):
            self.lost.append(f"the codes of {name}, whose audio serves in their place")
            take = take.replace(generation=take.generation.replace(codes=None))
        self.copy.put(take)

    def _salvage_recorded(self, take: StoredTake, name: str) -> None:
        needed = {section.recording for section in take.sections}
        recordings = {one: found for one in needed if (found := self._recording(one))}
        if len(recordings) == len(needed):
            if any(
                one.original != self._old.recordings[one.id].original for one in recordings.values()
            ):
                self.lost.append(f"the original file of {name}")
            if not self._is_whole(take.audio):
                take = take.replace(audio=self._cut_again(take, recordings))
        elif self._is_whole(take.audio):  # it becomes a recording of its own
            self.lost.append(f"the recording from which {name} was cut")
            whole = Extent(start=0, stop=take.samples, offset=0)
            recording = Recording(audio=take.audio, extents=(whole,))
            recordings = {recording.id: recording}
            section = Section(recording=recording.id, start=0, stop=take.samples)
            take = take.replace(sections=[section])
        else:
            self.lost.append(name)
            return
        self.copy.put(take)
        for recording in recordings.values():
            self.copy.put(recording)

    def _cut_again(self, take: StoredTake, recordings: dict[str, Recording]) -> str:
        for recording in recordings.values():
            if self._old.recordings[recording.id].audio == take.audio:  # it is all of this one
                return recording.audio
        return self._files.put_audio(levelled_sound(self._files, recordings, take.sections))

    def _salvage_recording(self, recording_id: str) -> Recording | None:
        """Return the recording with whole files, of which the original can replace the other."""
        recording = self._old.recordings[recording_id]
        if recording.original and not self._is_whole(recording.original):
            recording = recording.replace(original=None)
        if self._is_whole(recording.audio):
            return recording
        try:
            with open_original(self._files, recording, SAMPLE_RATE) as original:
                return recording.replace(audio=self._files.put_audio(levelled(original)))
        except (InputError, NotFoundError):
            return None
