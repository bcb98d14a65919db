"""One conversation of a studio, driven as the page drives it."""

from csm_core.studio import edits
from csm_core.studio.speaking import Order, Speaking
from csm_core.studio.staleness import Staleness
from csm_core.studio.voices import keep


class Desk:
    def __init__(self, studio, workspace):
        self.studio, self.workspace = studio, workspace
        self.id = workspace.conversations.add()
        workspace.change_settings(check=False)

    @property
    def now(self):
        return self.workspace.conversations.get(self.id)

    def edit(self, function, *arguments, **options):
        with self.workspace.conversations.edit(self.id, function.__name__) as conversation:
            function(conversation, *arguments, **options)

    def cast(self, speaker, name):
        sample = self.studio.library.find(self.workspace, name)
        self.edit(edits.cast, speaker, keep(self.workspace, sample))

    def record(self, speaker, path, transcript=""):
        self.studio.recordings.add(self.workspace, self.id, speaker, path, path.name, transcript)
        return self.now.in_order()[-1]

    def speaking(self, text="", speaker=0, **order):
        order = Order(conversation=self.id, text=text, speaker=speaker, **order)
        return Speaking(self.studio, self.workspace, order)

    def speak(self, *line, **order):
        """The take that ends up chosen."""
        self.progress = list(speaking := self.speaking(*line, **order))
        return speaking.best

    def audio(self, take):
        return self.workspace.files.audio(take.audio)[:]

    def stale(self, turn):
        conversation = self.now
        turn = conversation.turns[turn]
        staleness = Staleness(conversation, self.workspace.settings().pronunciations)
        return staleness.of(turn, conversation.chosen(turn))
