"""The stored record of a turn that waits in the speech queue."""

from csm_core.studio.conversation.values import Count, Id, Name, Record, Seed, TakesAtOnce


class Part(Record):
    """A line's place in a render. Waves follow one another, and a wave's runs go side by side."""

    wave: Count
    run: Count = 0
    since: Id | None = None  # the first turn that it hears beside the voices; None: as any line


class Opening(Record):
    """Of a take, which a new one keeps and continues."""

    take: Id
    starts: tuple[Count, ...]  # of each word that stays, as it is said; then where they end


class TakeRequest(Record):
    """A turn in the speech queue."""

    turn: Id
    made: float  # seconds since 1970
    again: bool = False  # even if its take fits it
    awaited: bool = False  # someone waits to hear it, so it goes before a render's lines
    seed: Seed | None = None
    like: Id | None = None  # a take whose words, seeds and sampling to use
    opening: Opening | None = None
    compare: bool = False  # first a take that hears only its voice, with the same seed
    takes: TakesAtOnce = 1
    keeps_voice: bool = False  # of its own last take, which lines that are under way follow
    part: Part | None = None
    then: Part | None = None  # in which it is spoken again, so that this take is a draft
    page: Name = ""  # that asked for it
    is_played: bool = True  # by that page, as it is made
    model: str | None = None  # that was speaking when it was asked for
    characters: Count = 0  # for the time that is left
