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
    starts: tuple[Count, ...]  # the first sample of each word that stays, and then where they end


class Compare(Record):
    """Say the text twice with one seed: hearing only the speaker's voice, and then as usual."""

    kind: Literal["compare"] = "compare"


Manner = Annotated[Speak | Reproduce | Continue | Compare, Field(discriminator="kind")]


class Placement(Record):
    """A line's place in a render. Waves follow one another, and a wave's sections run together."""

    wave: Count
    section: Count = 0
    #: The first turn that the line hears beside the voices. None lets it hear what any line would.
    since: Id | None = None


class TakeRequest(Record):
    """A turn that waits in the speech queue."""

    turn: Id
    made: float  # seconds since 1970
    manner: Manner = Speak()
    takes: TakesAtOnce = 1
    seed: Seed | None = None
    again: bool = False  # It wants a new take even if the present one fits the turn.
    keeps_voice: bool = False  # It follows its own last take, as lines that are under way do.

    awaited: bool = False  # Someone is waiting to hear it, so it goes before a render's lines.
    placement: Placement | None = None
    #: Where the line is spoken a second time. If that is set, the first take is provisional.
    final_placement: Placement | None = None

    page: Name = ""  # the browser tab that asked for it
    is_played: bool = True  # by that tab, while it is being made
    model: str | None = None  # the one that was speaking when it was asked for
    characters: Count = 0  # for estimating the time that is left

    @property
    def is_plain(self) -> bool:
        """Whether it asks for one ordinary take."""
        return isinstance(self.manner, Speak) and self.takes == 1


class ListeningRequest(Record):
    """A recorded take that is to be transcribed or split."""

    take: Id
    page: Name = ""  # the browser tab whose step of undo a split becomes
    people: Count | None = None  # how many speak in it, if the person has said so
    #: Set for a split that a person asked for: a digest of the turns that they agreed to replace.
    replaces: str | None = None
