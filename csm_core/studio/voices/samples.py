"""Makes a recording ready to be a voice: one person, short enough, and with its words."""

from dataclasses import dataclass, replace

from csm_core.audio.level import as_context
from csm_core.audio.samples import Samples, to_16_bits
from csm_core.errors import InputError
from csm_core.jobs import Steps, portion
from csm_core.jobs.resources import QUICK_RECOGNITION, recognition_for
from csm_core.rates import SAMPLE_RATE, Audio
from csm_core.recognition.diarization import Diarization, diarize
from csm_core.recognition.passage import foreign_language_notice
from csm_core.recognition.speakers import SpeakerModel
from csm_core.recognition.transcriber import Transcriber
from csm_core.studio.conversation.excerpts import matching_opening
from csm_core.studio.recordings.recorded import WHOLE_SAMPLES, WHOLE_SECONDS, excerpt
from csm_core.studio.store.settings import Settings

SEARCHED_SAMPLES = 300 * SAMPLE_RATE  # only this much is searched for one person speaking alone


@dataclass(frozen=True)
class Sample:
    """Speech and its words, ready to define a speaker's voice in the model's context."""

    audio: Audio
    transcript: str
    name: str = ""  # in the library
    notice: str = ""  # a message for whoever gave the clip, such as that only a part is used


@dataclass(frozen=True)
class SampleMaker:
    """Its methods are steps of a job. In each, `name` is what errors call the recording."""

    transcriber: Transcriber
    speakers: SpeakerModel

    def people_in(self, audio: Samples) -> Steps[Diarization]:
        """Find who speaks when."""
        yield recognition_for(len(audio))
        encoder = yield from self.speakers.encoder()
        return (yield from diarize(audio, encoder))

    def of_one_person(
        self, audio: Samples, transcript: str, name: str, settings: Settings
    ) -> Steps[Sample]:
        """Make a sample of a recording. If it holds several people, use the one who speaks most.

        With a transcript, the person has said what the voice is made of, so no one is left out.
        """
        if transcript.strip():
            return (yield from self.of_clip(audio, transcript, name, settings))
        with portion(0, 0.5):
            found = yield from self.people_in(audio[:SEARCHED_SAMPLES])
        if len(found.people) < 2:
            return (yield from self.of_clip(audio, transcript, name, settings))
        best = found.best()[0]
        notice = (
            f"{name} holds {len(found.people)} people. Only the one who speaks most is used, "
            f"from second {best.start / SAMPLE_RATE:.1f} to {best.stop / SAMPLE_RATE:.1f}."
        )
        sample = yield from self.of_clip(audio[best.start : best.stop], "", name, settings)
        return replace(sample, notice=f"{notice} {sample.notice}".strip())

    def of_clip(
        self, audio: Samples, transcript: str, name: str, settings: Settings
    ) -> Steps[Sample]:
        """Make a sample of a clip. A long one gives its opening, and that part of its words."""
        whole = as_context(audio, name)
        # It is rounded as it would be stored, so that it gives the same codes wherever it is used.
        kept = to_16_bits(whole[:] if len(audio) <= WHOLE_SAMPLES else excerpt(whole))
        if len(kept) == len(whole) and transcript.strip():
            return Sample(kept, transcript)
        yield QUICK_RECOGNITION
        heard = yield from self.transcriber.transcript(kept, settings.for_transcripts)
        if not heard.text:
            raise InputError(f"No words can be made out in {name}. Give its transcript.")
        words = matching_opening(transcript, heard.text)
        notices = []
        if len(kept) < len(whole):
            used = f"the first {len(kept) / SAMPLE_RATE:.0f} of {name} are used"
            notices.append(f"A voice holds {WHOLE_SECONDS} seconds, so {used}.")
        if transcript.strip() and not " ".join(transcript.split()).startswith(words):
            notices.append("The given words don't begin as that part does, so it has Whisper's.")
        if heard.foreign_language:
            notices.append(foreign_language_notice(heard.foreign_language, name))
        return Sample(kept, words, notice=" ".join(notices))
