"""The stored records of work that is asked for and not yet done: a take, or listening."""

from typing import Annotated, Literal

from pydantic import Field

from csm_core.studio.conversation.values import Count, Id, Name, Record, Seed, TakesAtOnce


class Speak(Record):
    """Say the turn's text."""

    kind: Literal["speak"] = "speak"


class Reproduce(Record):
    """Say an earlier take's words again, with its seeds and its sampling."""

    kind: Literal["reproduce"] = "reproduce"
    take: Id


class Continue(Record):
    """Keep the first words of an earlier take, and say the rest of the turn's text after them."""

    kind: Literal["continue"] = "continue"
    take: Id
    starts: tuple[Count, ...]  # each kept word's first sample, and last where the kept part ends


class Compare(Record):
    """Say the text twice with one seed: hearing only the speaker's voice, and then as usual."""

    kind: Literal["compare"] = "compare"


Manner = Annotated[Speak | Reproduce | Continue | Compare, Field(discriminator="kind")]


class Placement(Record):
    """A line's place in a render. Waves follow one another, and a wave's sections run together."""

    wave: Count  # speech/render_plan.py explains waves and sections
    section: Count = 0
    #: The earliest turn in the line's context, apart from the voices' references. With None, the
    #: line gets the usual context.
    since: Id | None = None


class TakeRequest(Record):
    """A turn that waits in the speech queue."""

    turn: Id
    made: float  # seconds since 1970
    manner: Manner = Speak()
    takes: TakesAtOnce = 1
    seed: Seed | None = None  # None means a random seed
    again: bool = False  # It wants a new take even if the present one fits the turn.
    #: If the context has no reference for the speaker, use the turn's own take as one. It is set
    #: while other lines are queued, since they may have taken their voice from that take.
    keeps_voice: bool = False

    awaited: bool = False  # Someone is waiting to hear it, so it goes before a render's lines.
    placement: Placement | None = None
    #: Where the line is spoken a second time. If that is set, the first take is provisional.
    final_placement: Placement | None = None

    page: Name = ""  # the browser tab that asked for it
    is_played: bool = True  # whether that tab plays the audio while it is being generated
    model: str | None = None  # the name of the model that was in use when the request was made
    characters: Count = 0  # for estimating the time that is left

    @property
    def is_plain(self) -> bool:
        """Whether it asks for one ordinary take."""
        return isinstance(self.manner, Speak) and self.takes == 1


class ListeningRequest(Record):
    """A recorded take that is to be transcribed or split."""

    take: Id
    page: Name = ""  # the browser tab whose undo history gets the split
    people: Count | None = None  # how many speak in it, if the person has said so
    #: Set for a split that a person asked for: a digest of the turns that they agreed to replace.
    replaces: str | None = None
