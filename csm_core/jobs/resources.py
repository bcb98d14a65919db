"""The resources that jobs wait for. Each has threads of its own, so none can hold another up."""

from dataclasses import dataclass

from csm_core.rates import SAMPLE_RATE

SHORT_CLIP_SECONDS = 30
MANY = 1024  # threads, where something else already bounds the work


@dataclass(frozen=True)
class Resource:
    """A pool of threads. A thread exists only while there is a step for it to take."""

    name: str
    threads: int
    threads_per_owner: int = 1
    #: Whether a step may hang on another machine. The studio closes without waiting for those.
    may_hang: bool = False
    #: Whether its steps pause, where they report progress, while urgent work is under way.
    gives_way: bool = False
    is_urgent: bool = False


#: Whisper and the speaker model, on long recordings.
RECOGNITION = Resource("recognition", threads=1, gives_way=True)
#: The same models, on short clips that someone is waiting for.
QUICK_RECOGNITION = Resource("quick-recognition", threads=2, is_urgent=True)
#: The same models, on the takes that have just been spoken.
CHECKING = Resource("checking", threads=1, gives_way=True)
#: Reading what a person has uploaded, or a model's weights.
READING = Resource("reading", threads=16, threads_per_owner=4)
#: Writing exports.
WRITING = Resource("writing", threads=8, gives_way=True)
#: Downloading a model.
NETWORK = Resource("network", threads=4, threads_per_owner=4, may_hang=True)
#: Speaking a line, or preparing its context. The speech queue and the shares bound how many run.
SPEECH = Resource("speech", threads=MANY, threads_per_owner=MANY, may_hang=True)
#: Answers that a language model is writing. Each belongs to a talk or to a suggestion.
CHAT = Resource("chat", threads=MANY, threads_per_owner=MANY, may_hang=True)


def recognition_for(samples: int) -> Resource:
    """Return the resource on which to listen to a recording of this length."""
    return QUICK_RECOGNITION if samples <= SHORT_CLIP_SECONDS * SAMPLE_RATE else RECOGNITION
