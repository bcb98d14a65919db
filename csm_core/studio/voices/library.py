"""The library of voices: those that ship with the app, the checkpoint's, and a person's own."""

import logging
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from csm_core import limits
from csm_core.audio.files import open_audio
from csm_core.audio.samples import Samples
from csm_core.bundled import PRACTICE, asset
from csm_core.errors import InputError, NotFoundError
from csm_core.jobs import PART, Job, JobKind, Jobs, Steps, portion
from csm_core.jobs.kinds import UPLOADS
from csm_core.jobs.resources import READING
from csm_core.model.checkpoint.repository import Repository
from csm_core.rates import SAMPLE_RATE
from csm_core.studio.conversation.values import clean_lines, new_id, one_line
from csm_core.studio.conversation.voice import OwnVoice, Voice, VoiceClip
from csm_core.studio.recordings.recorded import WHOLE_SAMPLES, WHOLE_SECONDS
from csm_core.studio.store.settings import Settings
from csm_core.studio.store.workspace import Workspace
from csm_core.studio.voices.samples import Sample, SampleMaker
from csm_core.synthesis.loader import ModelLoader
from csm_core.text.script.files import read_text

log = logging.getLogger(__name__)
OWN = "own"  # the model's own voice, as a fine-tune has one. "own:4" is that of speaker id 4.
HUMAN_VOICES = "kyutai/tts-voices"
DONATED = "Donated to Kyutai's voice project, with consent to cloning (CC0)."
#: Each one's file there, and its credit.
HUMANS = {
    "Alba": ("alba-mackenna/casual.wav", "Voiced by Alba MacKenna for Kyutai (CC BY 4.0)."),
    "Butter": ("voice-donations/Butter.wav", DONATED),
    "Selfie": ("voice-donations/Selfie.wav", DONATED),
}
ADDING_A_VOICE = JobKind("voice", "Making a voice of", share=UPLOADS)
DECODED = 0.3  # the part of that job which is done once the recording is decoded


def built_in_voices() -> dict[str, Path]:
    return {clip.stem.title(): clip for clip in sorted(asset("voices").glob("*.flac"))}


def transcript_beside(clip: Path) -> str:
    path = clip.with_suffix(".txt")
    return " ".join(read_text(path, path.name).split()) if path.is_file() else ""


class Library:
    def __init__(self, jobs: Jobs, samples: SampleMaker, models: ModelLoader) -> None:
        self._jobs = jobs
        self._samples = samples
        self._models = models
        self._shipped: dict[Path, Sample] = {}

    def shipped(self, fetched: bool = True) -> list[str]:
        """People's come first, and are `fetched` on first use. The practice model has its own."""
        humans = HUMANS if fetched and self._models.spec.model != PRACTICE else {}
        return [*humans | dict.fromkeys(built_in_voices() | self._models.prompts)]

    def clip_of(self, name: str) -> Path:
        """Of a shipped voice."""
        if name not in self.shipped():
            raise NotFoundError("There is no such voice. Reload the page.")
        local = (built_in_voices() | self._models.prompts).get(name)
        return local or Repository(HUMAN_VOICES).file(HUMANS[name][0])

    def shipped_for(self, workspace: Workspace, fetched: bool = True) -> list[str]:
        """Those whose names no voice of the person's own has."""
        taken = {voice.name.casefold() for voice in workspace.voices().values()}
        return [name for name in self.shipped(fetched) if name.casefold() not in taken]

    def names(self, workspace: Workspace, fetched: bool = True) -> list[str]:
        own = [voice.name for voice in workspace.voices().values()]
        return [*self.shipped_for(workspace, fetched), *own]

    def offered(self, workspace: Workspace) -> list[str]:
        """The names, and for a fine-tune its own voice, first."""
        return [OWN] * self._models.spec.is_tuned + self.names(workspace)

    def has(self, workspace: Workspace, name: str, fetched: bool = True) -> bool:
        return name.casefold() in map(str.casefold, self.names(workspace, fetched))

    def default(self) -> str:
        """The voice to speak in when none is named."""
        return OWN if self._models.spec.lora else "Linda"

    def own_voice(self, workspace: Workspace, name: str, default_id: int = 0) -> OwnVoice | None:
        """If the name stands for one. A person's voice that is called "Own" comes first."""
        found = re.fullmatch(rf"{OWN}(?::\s*(.*))?", name.strip(), re.IGNORECASE)
        if not found or self.has(workspace, name):
            return None
        if found[1] is None:
            return OwnVoice(speaker_id=default_id)
        if not re.fullmatch("[0-9]{1,9}", found[1]) or int(found[1]) >= limits.SPEAKER_IDS:
            raise InputError(
                f"Write {OWN}:N, with a speaker id from 0 to {limits.SPEAKER_IDS - 1}."
            )
        return OwnVoice(speaker_id=int(found[1]))

    def find(self, workspace: Workspace, name: str, default_id: int = 0) -> Sample | OwnVoice:
        return self.own_voice(workspace, name, default_id) or self.sample(workspace, name)

    def sample(self, workspace: Workspace, name: str) -> Sample:
        """The voice of this name, in any case."""
        for voice in workspace.voices().values():
            if voice.name.casefold() == name.casefold():
                return Sample(workspace.files.audio(voice.audio)[:], voice.transcript, voice.name)
        for known in self.shipped():
            if known.casefold() == name.casefold():
                if (clip := self.clip_of(known)) not in self._shipped:
                    steps = _read_clip(clip, self._samples.of_clip)
                    sample = self._jobs.submit(PART, workspace.owner, READING, steps).result()
                    self._shipped[clip] = replace(sample, name=known)
                return self._shipped[clip]
        known = ", ".join(self.offered(workspace))
        raise NotFoundError(f"There is no voice called {name!r}. Choose one of: {known}.")

    def find_or_read(self, workspace: Workspace, source: str | Path) -> Sample | OwnVoice:
        """Return the voice of this name, or else make one of the recording at this path."""
        is_name = isinstance(source, str)
        if is_name and (self.has(workspace, str(source)) or self.own_voice(workspace, str(source))):
            return self.find(workspace, str(source))
        clip = Path(source).expanduser()
        if not clip.is_file():
            raise NotFoundError(f"{source} is neither a file nor a voice in the library.")
        steps = _read_clip(clip, self._samples.of_one_person)
        job = self._jobs.submit(ADDING_A_VOICE, workspace.owner, READING, steps, title=clip.name)
        sample = job.result()
        if sample.notice:
            log.warning("%s", sample.notice)
        return sample

    def add(
        self, workspace: Workspace, name: str, audio: Samples, transcript: str, to: str = ""
    ) -> Job[str]:
        """Start a job that adds a clip as a new voice, or `to` the voice with that id.

        Its result is what the person should know, if anything.
        """
        steps = self._add(workspace, name, audio, transcript, to)
        return self._jobs.submit(ADDING_A_VOICE, workspace.owner, READING, steps, title="a clip")

    def _add(
        self, workspace: Workspace, name: str, audio: Samples, transcript: str, to: str
    ) -> Steps[str]:
        name = one_line(name)
        old = self._own(workspace, to) if to else None
        if not old:
            self._check_name(workspace, name)
        if not SAMPLE_RATE <= len(audio) <= WHOLE_SAMPLES:
            raise InputError(f"Trim the sample to between 1 and {WHOLE_SECONDS} seconds.")
        settings = workspace.settings()
        sample = yield from self._samples.of_one_person(audio, transcript, "This part", settings)
        yield READING
        if not old:
            workspace.save_voice(new_id(), _stored(workspace, replace(sample, name=name)))
            return sample.notice
        if old.samples + len(sample.audio) > WHOLE_SAMPLES:
            room = (WHOLE_SAMPLES - old.samples) // SAMPLE_RATE
            raise InputError(
                f"A voice holds {WHOLE_SECONDS} seconds, so {old.name} has room for {room} more."
            )
        both = np.concatenate([workspace.files.audio(old.audio)[:], sample.audio])
        clip = VoiceClip(samples=len(sample.audio), transcript=sample.transcript)
        audio_file = workspace.files.put_audio(both)
        workspace.save_voice(to, old.replace(audio=audio_file, clips=(*old.clips, clip)))
        return sample.notice

    def add_recording(
        self, workspace: Workspace, name: str, path: Path, file_name: str, transcript: str
    ) -> Steps[Sample]:
        """Add a voice from a file of any length, as the steps of a job on READING.

        `file_name` is what messages call that file.
        """
        name = one_line(name)
        self._check_name(workspace, name)
        if len(transcript) > limits.LINE_CHARACTERS:
            raise InputError(f"A voice's words may have {limits.LINE_CHARACTERS:,} characters.")
        with (
            workspace.files.scratch() as scratch,
            open_audio(path, file_name, folder=scratch, progress_until=DECODED) as audio,
        ):
            if len(audio) < SAMPLE_RATE:
                raise InputError(f"{file_name} is shorter than a second. Use a longer recording.")
            with portion(DECODED, 1):
                sample = yield from self._samples.of_one_person(
                    audio, clean_lines(transcript), file_name, workspace.settings()
                )
            is_shortened = len(audio) > WHOLE_SAMPLES and sample.transcript != transcript
        notice = sample.notice
        if is_shortened and not notice:
            seconds = len(sample.audio) / SAMPLE_RATE
            notice = (
                f"A voice holds {WHOLE_SECONDS} seconds, so {seconds:.0f} of {file_name} are used."
            )
        if notice and transcript:
            notice += " The words of that part are Whisper's, and not those that were given."
        sample = replace(sample, name=name, notice=notice)
        yield READING
        self._check_name(workspace, name)  # another caller may have taken it meanwhile
        workspace.save_voice(new_id(), _stored(workspace, sample))
        return sample

    def remove(self, workspace: Workspace, name: str) -> None:
        """Delete the person's own voice of this name. It can be restored for an hour."""
        for voice_id, voice in workspace.voices().items():
            if voice.name.casefold() == one_line(name).casefold():
                workspace.set_voice_deleted(voice_id, True)
                return
        if self.has(workspace, name):
            raise InputError(f"{name} comes with the studio or the model, and can't be removed.")
        raise NotFoundError(f"You have no voice called {name!r}.")

    def remove_last_clip(self, workspace: Workspace, voice_id: str) -> None:
        old = self._own(workspace, voice_id)
        *clips, last = old.clips
        if not clips:
            raise InputError("This voice has only one clip.")
        audio = workspace.files.audio(old.audio)[: old.samples - last.samples]
        workspace.save_voice(
            voice_id, old.replace(audio=workspace.files.put_audio(audio), clips=clips)
        )

    def _own(self, workspace: Workspace, voice_id: str) -> Voice:
        if not (voice := workspace.voices().get(voice_id)):
            raise NotFoundError("That voice has been deleted, perhaps in another tab.")
        return voice

    def rename(self, workspace: Workspace, voice_id: str, name: str) -> None:
        name = one_line(name)
        voice = self._own(workspace, voice_id)
        if name.casefold() != voice.name.casefold():
            self._check_name(workspace, name)
        workspace.save_voice(voice_id, voice.replace(name=name))

    def restore(self, workspace: Workspace, voice_id: str) -> None:
        voice = workspace.voices(deleted=True).get(voice_id)
        if voice and self.has(workspace, voice.name, fetched=False):
            raise InputError(f"Another voice is now called {voice.name}. Rename that one first.")
        workspace.set_voice_deleted(voice_id, False)

    def _check_name(self, workspace: Workspace, name: str) -> None:
        if len(name) > limits.NAME_CHARACTERS:
            raise InputError(f"A name may have {limits.NAME_CHARACTERS} characters. Shorten it.")
        if self.own_voice(workspace, name):
            raise InputError(f"{name!r} stands for the model's own voice. Choose another name.")
        if not name or self.has(workspace, name):
            raise InputError("Give the voice a name that no other voice has.")


def _read_clip(
    clip: Path, make_sample: Callable[[Samples, str, str, Settings], Steps[Sample]]
) -> Steps[Sample]:
    """Make a sample of a file. Its transcript is the .txt file beside it, or else Whisper's."""
    with open_audio(clip, clip.name, progress_until=DECODED) as audio, portion(DECODED, 1):
        return (yield from make_sample(audio, transcript_beside(clip), clip.name, Settings()))


def keep(workspace: Workspace, voice: Sample | OwnVoice) -> Voice | OwnVoice:
    """As a conversation holds it."""
    return voice if isinstance(voice, OwnVoice) else _stored(workspace, voice)


def _stored(workspace: Workspace, sample: Sample) -> Voice:
    clip = VoiceClip(samples=len(sample.audio), transcript=sample.transcript)
    return Voice(name=sample.name, audio=workspace.files.put_audio(sample.audio), clips=(clip,))
