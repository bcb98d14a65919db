"""The library of voices: those that ship with the app, the checkpoint's, and a person's own."""

import logging
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from csm_core import limits
from csm_core.audio.files import open_audio
from csm_core.audio.samples import Samples
from csm_core.bundled import PRACTICE, asset
from csm_core.errors import InputError, NotFoundError
from csm_core.jobs import PART, JobKind, Jobs, Steps, portion
from csm_core.jobs.kinds import UPLOADS
from csm_core.jobs.resources import READING, SPEECH
from csm_core.model.checkpoint.repository import Repository
from csm_core.rates import SAMPLE_RATE
from csm_core.studio.conversation.values import clean_lines, new_id, one_line
from csm_core.studio.conversation.voice import OwnVoice, Voice, VoiceClip
from csm_core.studio.recordings.recorded import WHOLE_SAMPLES, WHOLE_SECONDS
from csm_core.studio.store.settings import Settings
from csm_core.studio.store.workspace import Workspace
from csm_core.studio.voices.clips import own_voice_of
from csm_core.studio.voices.samples import Sample, SampleMaker
from csm_core.synthesis.loader import ModelLoader
from csm_core.text.script.files import read_text

log = logging.getLogger(__name__)
OWN = "own"  # the model's own voice, as a fine-tune has one. "own:4" is that of speaker id 4.
#: Matches "own", and "own:" with whatever is written for the id.
OWN_VOICE_NAME = re.compile(rf"{OWN}(?::\s*(?P<id>.*))?", re.IGNORECASE)
DEFAULT_VOICE = "Linda"
ADDING_A_VOICE = JobKind("voice", "Making a voice of", share=UPLOADS)
PROGRESS_WHEN_DECODED = 0.05  # that job's progress once the recording has been decoded


class HumanVoice(NamedTuple):
    """A real person's voice, which is downloaded on first use."""

    file: str  # in the repository HUMAN_VOICES
    credit: str


HUMAN_VOICES = "kyutai/tts-voices"
DONATED = "Donated to Kyutai's voice project, with consent to cloning (CC0)."
HUMANS = {
    "Alba": HumanVoice(
        "alba-mackenna/casual.wav", "Voiced by Alba MacKenna for Kyutai (CC BY 4.0)."
    ),
    "Butter": HumanVoice("voice-donations/Butter.wav", DONATED),
    "Selfie": HumanVoice("voice-donations/Selfie.wav", DONATED),
}


def built_in_voices() -> dict[str, Path]:
    """Return the clips that are part of the app, by their voices' names."""
    return {clip.stem.title(): clip for clip in sorted(asset("voices").glob("*.flac"))}


def transcript_beside(clip: Path) -> str:
    """Read the .txt file that has a clip's name, or return an empty string if there is none."""
    path = clip.with_suffix(".txt")
    if not path.is_file():
        return ""
    return " ".join(read_text(path, path.name).split())


class Library:
    """Finds voices by their names, in any case, and changes a person's own voices.

    The voices that aren't a person's own are called shipped. With `fetched=False`, a method
    leaves out those of them that have to be downloaded.
    """

    def __init__(self, jobs: Jobs, samples: SampleMaker, models: ModelLoader) -> None:
        self._jobs = jobs
        self._samples = samples
        self._models = models
        self._shipped_samples: dict[Path, Sample] = {}  # by clip, once it has been read

    def shipped(self, fetched: bool = True) -> list[str]:
        """List the shipped voices. Real people's come first; the practice model has none."""
        has_humans = fetched and self._models.spec.model != PRACTICE
        humans = list(HUMANS) if has_humans else []
        return humans + [name for name in self._local_clips() if name not in humans]

    def clip_of(self, name: str) -> Path:
        """Return the file of a shipped voice, which is downloaded if need be."""
        if name not in self.shipped():
            raise NotFoundError("There is no such voice. Reload the page.")
        if clip := self._local_clips().get(name):
            return clip
        return Repository(HUMAN_VOICES).file(HUMANS[name].file)

    def _local_clips(self) -> dict[str, Path]:
        return built_in_voices() | self._models.prompts

    def shipped_for(self, workspace: Workspace, fetched: bool = True) -> list[str]:
        """List the shipped voices, except those whose names the person's own voices have."""
        taken = {voice.name.casefold() for voice in workspace.voices().values()}
        return [name for name in self.shipped(fetched) if name.casefold() not in taken]

    def names(self, workspace: Workspace, fetched: bool = True) -> list[str]:
        """List the shipped voices, and then the person's own."""
        own_names = [voice.name for voice in workspace.voices().values()]
        return self.shipped_for(workspace, fetched) + own_names

    def offered(self, workspace: Workspace) -> list[str]:
        """List all the voices to choose from. A fine-tune's own voice comes first."""
        names = self.names(workspace)
        return [OWN, *names] if self._models.spec.is_tuned else names

    def has(self, workspace: Workspace, name: str, fetched: bool = True) -> bool:
        """Tell whether a shipped voice, or one of the person's, has this name."""
        return name.casefold() in map(str.casefold, self.names(workspace, fetched))

    def default(self) -> str:
        """Return the name of the voice to speak in when none is named."""
        return OWN if self._models.spec.lora else DEFAULT_VOICE

    def own_voice(self, workspace: Workspace, name: str, default_id: int = 0) -> OwnVoice | None:
        """Return the model's own voice, if the name is "own" or "own:ID".

        A person's voice that is called "Own" takes precedence, and then the result is None.
        """
        match = OWN_VOICE_NAME.fullmatch(name.strip())
        if not match or self.has(workspace, name):
            return None
        written_id = match["id"]
        if written_id is None:
            return OwnVoice(speaker_id=default_id)
        if not re.fullmatch("[0-9]{1,9}", written_id) or int(written_id) >= limits.SPEAKER_IDS:
            raise InputError(
                f"Write {OWN}:N, with a speaker id from 0 to {limits.SPEAKER_IDS - 1}."
            )
        return OwnVoice(speaker_id=int(written_id))

    def find(self, workspace: Workspace, name: str, default_id: int = 0) -> Sample | OwnVoice:
        """Return the voice of this name: the model's own, or a sample from the library."""
        return self.own_voice(workspace, name, default_id) or self.sample(workspace, name)

    def sample(self, workspace: Workspace, name: str) -> Sample:
        """Return the audio and the words of the voice of this name, or raise if there is none."""
        for voice in workspace.voices().values():
            if voice.name.casefold() == name.casefold():
                audio = workspace.files.audio(voice.audio)[:]
                return Sample(audio, voice.transcript, voice.name)
        for shipped_name in self.shipped():
            if shipped_name.casefold() == name.casefold():
                return self._shipped_sample(workspace, shipped_name)
        choices = ", ".join(self.offered(workspace))
        raise NotFoundError(f"There is no voice called {name!r}. Choose one of: {choices}.")

    def _shipped_sample(self, workspace: Workspace, name: str) -> Sample:
        """Return a shipped voice's sample. It is read once, in a job of the first to ask for it."""
        clip = self.clip_of(name)
        if clip not in self._shipped_samples:
            steps = _read_clip(clip, self._samples.of_clip)
            sample = self._jobs.submit(PART, workspace.job_owner, SPEECH, steps).result()
            self._shipped_samples[clip] = replace(sample, name=name)
        return self._shipped_samples[clip]

    def find_or_read(self, workspace: Workspace, source: str | Path) -> Sample | OwnVoice:
        """Return the voice of this name, or else make one of the recording at this path."""
        if isinstance(source, str):
            is_a_voice = self.has(workspace, source) or self.own_voice(workspace, source)
            if is_a_voice:
                return self.find(workspace, source)
        clip = Path(source).expanduser()
        if not clip.is_file():
            raise NotFoundError(f"{source} is neither a file nor a voice in the library.")
        steps = _read_clip(clip, self._samples.of_one_person)
        job = self._jobs.submit(
            ADDING_A_VOICE, workspace.job_owner, READING, steps, title=clip.name
        )
        sample = job.result()
        if sample.notice:
            log.warning("%s", sample.notice)
        return sample

    def add(
        self, workspace: Workspace, name: str, audio: Samples, transcript: str, to: str = ""
    ) -> Steps[str]:
        """Add a clip as a new voice, or `to` the voice with that id, as the steps of a job.

        The person has chosen the clip, so all of it is kept. Return a notice for them, or "".
        """
        name = one_line(name)
        existing = own_voice_of(workspace, to) if to else None
        if not existing:
            self._check_name(workspace, name)
        if not SAMPLE_RATE <= len(audio) <= WHOLE_SAMPLES:
            raise InputError(f"Trim the sample to between 1 and {WHOLE_SECONDS} seconds.")
        settings = workspace.settings()
        sample = yield from self._samples.of_clip(audio, transcript, "This part", settings)
        yield READING  # Move off the recognition thread, which saving doesn't need.
        if existing:
            workspace.save_voice(to, _with_another_clip(workspace, existing, sample))
        else:
            workspace.save_voice(new_id(), _store(workspace, replace(sample, name=name)))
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
            open_audio(
                path, file_name, folder=scratch, progress_until=PROGRESS_WHEN_DECODED
            ) as audio,
        ):
            if len(audio) < SAMPLE_RATE:
                raise InputError(f"{file_name} is shorter than a second. Use a longer recording.")
            with portion(PROGRESS_WHEN_DECODED, 1):
                sample = yield from self._samples.of_one_person(
                    audio, clean_lines(transcript), file_name, workspace.settings()
                )
        sample = replace(sample, name=name)
        yield READING  # Move off the recognition thread, which saving doesn't need.
        self._check_name(workspace, name)  # another caller may have taken it meanwhile
        workspace.save_voice(new_id(), _store(workspace, sample))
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
        """Take the clip that was added last off one of the person's voices."""
        voice = own_voice_of(workspace, voice_id)
        *clips, last_clip = voice.clips
        if not clips:
            raise InputError("This voice has only one clip.")
        audio = workspace.files.audio(voice.audio)[: voice.samples - last_clip.samples]
        audio_file = workspace.files.put_audio(audio)
        workspace.save_voice(voice_id, voice.replace(audio=audio_file, clips=clips))

    def rename(self, workspace: Workspace, voice_id: str, name: str) -> None:
        """Give one of the person's voices a free name, or its own name in another case."""
        name = one_line(name)
        voice = own_voice_of(workspace, voice_id)
        if name.casefold() != voice.name.casefold():
            self._check_name(workspace, name)
        workspace.save_voice(voice_id, voice.replace(name=name))

    def restore(self, workspace: Workspace, voice_id: str) -> None:
        """Bring back a deleted voice, unless another has taken its name."""
        voice = workspace.voices(deleted=True).get(voice_id)
        if voice and self.has(workspace, voice.name, fetched=False):
            raise InputError(f"Another voice is now called {voice.name}. Rename that one first.")
        workspace.set_voice_deleted(voice_id, False)

    def _check_name(self, workspace: Workspace, name: str) -> None:
        """Refuse a name that a new voice can't have."""
        if len(name) > limits.NAME_CHARACTERS:
            raise InputError(f"A name may have {limits.NAME_CHARACTERS} characters. Shorten it.")
        if self.own_voice(workspace, name):
            raise InputError(f"{name!r} stands for the model's own voice. Choose another name.")
        if not name:
            raise InputError("Give the voice a name.")
        if self.has(workspace, name):
            raise InputError(f"{name} is taken. Give the voice a name that no other voice has.")


def as_stored_voice(workspace: Workspace, voice: Sample | OwnVoice) -> Voice | OwnVoice:
    """Return a voice in the form that a conversation holds. A sample's audio is stored for that."""
    return voice if isinstance(voice, OwnVoice) else _store(workspace, voice)


def _store(workspace: Workspace, sample: Sample) -> Voice:
    """Store a sample's audio, and return a voice whose one clip it is."""
    clip = VoiceClip(samples=len(sample.audio), transcript=sample.transcript)
    return Voice(name=sample.name, audio=workspace.files.put_audio(sample.audio), clips=(clip,))


def _with_another_clip(workspace: Workspace, voice: Voice, sample: Sample) -> Voice:
    """Store a voice's audio with a sample's after it, and return the longer voice."""
    if voice.samples + len(sample.audio) > WHOLE_SAMPLES:
        free_seconds = (WHOLE_SAMPLES - voice.samples) // SAMPLE_RATE
        raise InputError(
            f"A voice holds {WHOLE_SECONDS} seconds, "
            f"so {voice.name} has room for {free_seconds} more."
        )
    audio = np.concatenate([workspace.files.audio(voice.audio)[:], sample.audio])
    clip = VoiceClip(samples=len(sample.audio), transcript=sample.transcript)
    audio_file = workspace.files.put_audio(audio)
    return voice.replace(audio=audio_file, clips=(*voice.clips, clip))


def _read_clip(
    clip: Path, make_sample: Callable[[Samples, str, str, Settings], Steps[Sample]]
) -> Steps[Sample]:
    """Make a sample of a file. Its transcript is the .txt file beside it, or else Whisper's."""
    with (
        open_audio(clip, clip.name, progress_until=PROGRESS_WHEN_DECODED) as audio,
        portion(PROGRESS_WHEN_DECODED, 1),
    ):
        return (yield from make_sample(audio, transcript_beside(clip), clip.name, Settings()))
