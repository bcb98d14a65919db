"""One conversation of a studio, driven as the page drives it."""

from csm_core.errors import GenerationError
from csm_core.jobs import PART
from csm_core.jobs.resources import READING
from csm_core.studio.conversation import edits, speakers
from csm_core.studio.conversation.records import Turn
from csm_core.studio.conversation.scripts import as_script
from csm_core.studio.notifier import Watcher
from csm_core.studio.scripts.editing import edit_script
from csm_core.studio.store.opened import OpenConversation
from csm_core.studio.voices.library import as_stored_voice


def run_job(studio, workspace, steps):
    return studio.jobs.submit(PART, workspace.job_owner, READING, steps).result()


def add_voice(studio, workspace, name, audio, transcript, to=""):
    return run_job(studio, workspace, studio.library.add(workspace, name, audio, transcript, to))


class Desk:
    def __init__(self, studio, workspace):
        self.studio, self.workspace = studio, workspace
        self.id = workspace.conversations.add()

    @property
    def opened(self):
        return OpenConversation(self.workspace, self.id)

    @property
    def now(self):
        return self.workspace.conversations.get(self.id)

    @property
    def texts(self):
        return [*map((now := self.now).text_of, now.in_order())]

    @property
    def chosen(self):
        """Each turn's take, all of one moment."""
        return [*map((now := self.now).chosen, now.in_order())]

    @property
    def turn_speakers(self):
        """Each line's speaker, by their number in the cast."""
        now = self.now
        return [now.speaker_number(turn.speaker) for turn in now.in_order() if turn.speaker]

    def speaker(self, number):
        """Return the id of the speaker in this place of the cast."""
        return self.now.speakers[number].id

    def add_line(self, text="", speaker=0):
        """Add an unspoken line at the end, and return its id."""
        turn = Turn(speaker=self.speaker(speaker), text=text)
        self.edit(edits.insert, turn)
        return turn.id

    def undo(self):
        return self._take_a_step("undo")

    def redo(self):
        return self._take_a_step("redo")

    def _take_a_step(self, stack):
        if not self.studio:  # A desk with only a store has no queued takes to stop.
            return self.workspace.conversations.step(self.id, stack).label
        return self.studio.speech_requests(self.opened).undo(stack, None)

    def edit(self, function, *arguments, **options):
        with self.workspace.conversations.edit(self.id, function.__name__) as conversation:
            function(conversation, *arguments, **options)

    def script(self, text, rewording=None):
        was, library = as_script(self.now), self.studio.library
        edit_script(library, self.opened, text, was, rewording)

    def cast(self, speaker, name):
        voice = self.studio.library.find(self.workspace, name)
        self.edit(speakers.cast, self.speaker(speaker), as_stored_voice(self.workspace, voice))

    def add_voice(self, name, audio, transcript, to=""):
        return add_voice(self.studio, self.workspace, name, audio, transcript, to)

    def record(self, speaker, path, transcript=""):
        who = self.speaker(speaker)
        self.studio.recordings.add(self.opened, who, path, path.name, transcript)
        return self.now.in_order()[-1]

    @property
    def transcribing(self):
        return self.studio.recordings.pending(self.opened)

    @property
    def queue(self):
        return self.studio.queue.status(self.opened)

    def orders(self, seed=None):
        return self.studio.speech_requests(OpenConversation(self.workspace, self.id, "desk"), seed)

    def speak(self, text="", speaker=0, *, turn=None, seed=None, like=None):
        """A new line, or another take of `turn`. Returns the take that ends up chosen."""
        self.sounds, orders = [], self.orders(seed)
        watcher = Watcher("desk", self.id, lambda: None, self.sounds.append)
        with self.studio.notifier.watching(self.workspace.key, watcher):
            lines = orders.again(turn, like) if turn else orders.say(text, self.speaker(speaker))
            assert lines.wait(200)
        for cause in lines.failures.values():
            raise GenerationError(cause)
        now = self.now
        return now.chosen(now.turns[turn or now.order[-1]])

    def audio(self, take):
        return self.workspace.files.audio(take.audio)[:]

    @property
    def staleness(self):
        return self.studio.staleness(self.workspace, self.workspace.conversations.snapshot(self.id))

    def need(self, turn):
        staleness = self.staleness
        return staleness.need(staleness.conversation.turns[turn])
