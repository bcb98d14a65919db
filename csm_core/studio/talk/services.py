"""The parts of the studio that a talk works with."""

from dataclasses import dataclass

from csm_core.jobs import Jobs
from csm_core.recognition.transcriber import Transcriber
from csm_core.studio.recordings.words import WordTimer
from csm_core.studio.speech.queue import SpeechQueue
from csm_core.studio.talk.chat import ChatModel
from csm_core.studio.voices.library import Library
from csm_core.synthesis.loader import ModelLoader


@dataclass(frozen=True)
class TalkServices:
    """What all talks and suggestions share. `Studio.talk_services` gathers it."""

    jobs: Jobs
    models: ModelLoader
    chat: ChatModel
    transcriber: Transcriber
    words: WordTimer
    library: Library
    queue: SpeechQueue
