"""A conversation in memory: its records, and which of them have changed since it was copied."""

import copy
import textwrap
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

from csm_core.errors import InputError, NotFoundError
from csm_core.studio.conversation.records import UNTITLED, Details, Speaker, Turn
from csm_core.studio.conversation.take import Recording, StoredTake

# An untitled conversation is named after its first line.
NAME_SEARCH_TURNS = 5  # how many turns are searched for that line
NAME_SEARCH_CHARACTERS = 200  # how much of the line is read
NAME_WIDTH = 48  # in characters

#: A record that is stored as one row, under a key such as "turn:ID".
Item = Details | Speaker | Turn | StoredTake | Recording
ITEM_TYPES: dict[str, type[Item]] = {
    "details": Details,
    "speaker": Speaker,
    "turn": Turn,
    "take": StoredTake,
    "recording": Recording,
}
_KINDS = {item_type: kind for kind, item_type in ITEM_TYPES.items()}


def key_of(item: Item) -> str:
    """Return the key under which an item is stored, such as "details" or "turn:ID"."""
    if isinstance(item, Details):
        return "details"
    return f"{_KINDS[type(item)]}:{item.id}"


def parse_item(key: str, value: str) -> Item:
    """Read an item from its stored JSON."""
    kind, _, _ = key.partition(":")
    return ITEM_TYPES[kind].model_validate_json(value)


def files_of(item: Item | None) -> set[str]:
    """Return the names of the stored files that an item needs."""
    names: list[str | None] = []
    match item:
        case Details():
            names = [item.cover]
        case Speaker() if item.voice:
            names = list(item.voice.files())
        case StoredTake():
            names = [item.audio, item.generation.codes if item.generation else None]
        case Recording():
            names = [item.audio, item.original]
    return {name for name in names if name}


class Change(NamedTuple):
    """An item before and after a change. `old` is None if it was added, and `new` if removed."""

    key: str
    old: Item | None
    new: Item | None

    @property
    def item(self) -> Item:
        """The new item, or the old one if it has been removed."""
        item = self.new or self.old
        assert item is not None
        return item

    @property
    def turn_id(self) -> str | None:
        """The id of the turn that has changed, or whose take has. It is None for other items."""
        item = self.item
        if isinstance(item, StoredTake):
            return item.turn
        if isinstance(item, Turn):
            return item.id
        return None


class Conversation:
    """The records of one conversation, with their order and a log of what has changed.

    Read its attributes freely, but change it only through `put` and `remove`. Those two keep the
    order and the lookups true to the records, and note each change.
    """

    def __init__(self, conversation_id: str = "", items: Iterable[Item] = ()) -> None:
        self.id = conversation_id
        self.details = Details()
        self.speakers: list[Speaker] = []  # in the order of the cast
        self.turns: dict[str, Turn] = {}
        self.takes: dict[str, StoredTake] = {}
        self.recordings: dict[str, Recording] = {}
        self.order: list[str] = []  # the turns' ids, sorted by their keys
        self._takes_by_turn: dict[str, frozenset[str]] = {}
        self._sections_in_use: dict[str, int] = {}  # by recording id: how many sections use it
        self._before: dict[str, Item | None] = {}  # what each changed key held at the last copy
        for item in items:
            self.put(item)

    @classmethod
    def blank(cls) -> Self:
        """Make a conversation with two speakers and no turns."""
        speakers = [Speaker(position=number, name=f"Speaker {number + 1}") for number in (0, 1)]
        return cls(items=speakers)

    def copy(self) -> Self:
        """Return a conversation that can be changed without changing this one.

        The two share their records, which are immutable. The copy starts with no changes noted.
        """
        other = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, dict | list) and name != "_before":
                setattr(other, name, value.copy())
        other._before = {}
        return other

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Conversation) and self._content() == other._content()

    def _content(self) -> tuple[object, ...]:
        return self.details, self.speakers, self.turns, self.takes, self.recordings

    # Reading

    @property
    def name(self) -> str:
        """The title or, until the conversation is given one, the beginning of its first line."""
        if self.details.title != UNTITLED:
            return self.details.title
        line = self._first_line() or UNTITLED
        shortened = textwrap.shorten(line[:NAME_SEARCH_CHARACTERS], NAME_WIDTH, placeholder="…")
        # If even the first word is too long, only the placeholder is left.
        return shortened.lstrip("…") or line[:NAME_WIDTH]

    def _first_line(self) -> str:
        """Return the first words that are said in the opening turns, or an empty string."""
        for turn_id in self.order[:NAME_SEARCH_TURNS]:
            turn = self.turns[turn_id]
            if turn.kind != "speech":
                continue
            if text := self.text_of(turn):
                return text
        return ""

    def items(self) -> Iterator[Item]:
        yield self.details
        yield from self.speakers
        yield from self.in_order()
        yield from self.takes.values()
        yield from self.recordings.values()

    def find(self, key: str) -> Item | None:
        """Return the item with this key, if there is one."""
        kind, _, item_id = key.partition(":")
        match kind:
            case "speaker":
                return self.find_speaker(item_id)
            case "turn":
                return self.turns.get(item_id)
            case "take":
                return self.takes.get(item_id)
            case "recording":
                return self.recordings.get(item_id)
        return self.details

    def find_speaker(self, speaker_id: str | None) -> Speaker | None:
        """Return the speaker with this id, if there is one."""
        return next((speaker for speaker in self.speakers if speaker.id == speaker_id), None)

    def speaker(self, speaker_id: str | None) -> Speaker:
        """Return the speaker with this id, or raise an error that the person can act on."""
        if speaker := self.find_speaker(speaker_id):
            return speaker
        raise InputError("That speaker is not in this conversation. Choose another.")

    def speaker_name(self, speaker_id: str | None) -> str:
        """Return a speaker's name, or an empty string if there is no such speaker any more."""
        speaker = self.find_speaker(speaker_id)
        return speaker.name if speaker else ""

    def speaker_number(self, speaker_id: str | None) -> int:
        """Return a speaker's place in the cast, from 0. The Synthesizer knows speakers by it."""
        return self.speakers.index(self.speaker(speaker_id))

    def turn(self, turn_id: str) -> Turn:
        """Return the turn with this id, or raise if it has been deleted."""
        if turn_id not in self.turns:
            raise NotFoundError("That turn has been deleted, perhaps in another tab.")
        return self.turns[turn_id]

    def take(self, take_id: str) -> StoredTake:
        """Return the take with this id, or raise if it has been deleted."""
        if take_id not in self.takes:
            raise NotFoundError("That take has been deleted or undone, perhaps in another tab.")
        return self.takes[take_id]

    def in_order(self) -> list[Turn]:
        """List the turns from first to last."""
        return [self.turns[turn_id] for turn_id in self.order]

    def index_of(self, turn_id: str) -> int:
        """Return a turn's place in the order, from 0."""
        return self._index_for(self.turn(turn_id))

    def turn_at(self, index: int) -> Turn | None:
        """Return the turn in this place, or None beyond either end."""
        if not 0 <= index < len(self.order):
            return None
        return self.turns[self.order[index]]

    def takes_of(self, turn_id: str) -> list[StoredTake]:
        """List a turn's takes, the oldest first."""
        takes = [self.takes[take_id] for take_id in self._takes_by_turn.get(turn_id, ())]
        return sorted(takes, key=lambda take: (take.number, take.made, take.id))

    def chosen(self, turn: Turn) -> StoredTake | None:
        """Return the take that the turn plays, if it has one."""
        return self.takes[turn.chosen] if turn.chosen else None

    def chosen_if_recorded(self, turn: Turn) -> StoredTake | None:
        """Return the turn's chosen take if it is recorded, and None if it is generated."""
        take = self.chosen(turn)
        return take if take and not take.generation else None

    def last_recorded(self, turn: Turn) -> StoredTake | None:
        """Return the recorded take that was chosen last, even if a generated one is chosen now."""
        return self.takes[turn.recorded] if turn.recorded else None

    def text_of(self, turn: Turn) -> str:
        """Return the words that the turn shows: its own text, or else its recording's."""
        if turn.text:
            return turn.text
        recorded = self.chosen_if_recorded(turn)
        return recorded.text if recorded else ""

    def is_in_use(self, recording_id: str) -> bool:
        """Tell whether some take is cut from this recording."""
        return self._sections_in_use.get(recording_id, 0) > 0

    def changes(self) -> list[Change]:
        """List the items that differ from when the conversation was made or copied."""
        changes = [Change(key, old, self.find(key)) for key, old in self._before.items()]
        return [change for change in changes if change.old != change.new]

    def as_new(self) -> list[Change]:
        """List all items, as the changes that would make this conversation out of nothing."""
        return [Change(key_of(item), None, item) for item in self.items()]

    # Changing

    def put(self, item: Item) -> None:
        """Add an item, or replace the one with the same id."""
        old = self._note_change(item)
        match item:
            case Details():
                self.details = item
            case Speaker():
                cast = [speaker for speaker in self.speakers if speaker is not old]
                cast.append(item)
                self.speakers = sorted(cast, key=lambda speaker: (speaker.position, speaker.id))
            case Turn():
                self._put_turn(item)
            case StoredTake():
                if isinstance(old, StoredTake):
                    self._unlink_take(old)
                self._link_take(item)
                self.takes[item.id] = item
            case Recording():
                self.recordings[item.id] = item

    def remove(self, item: Item) -> None:
        """Remove an item if it is there. A turn's takes go with it, and so do a take's retakes."""
        stored = self._note_change(item)
        match stored:
            case Speaker() as speaker:
                self.speakers.remove(speaker)
            case Turn() as turn:
                for take in self.takes_of(turn.id):
                    self.remove(take)
                del self.order[self._index_for(turn)]
                del self.turns[turn.id]
            case StoredTake() as take:
                self._unlink_take(take)
                del self.takes[take.id]
                for other in self.takes_of(take.turn):
                    if other.retake_of == take.id:
                        self.remove(other)
            case Recording() as recording:
                del self.recordings[recording.id]

    def remove_unused_recordings(self) -> None:
        """Remove each recording whose last take has gone since the conversation was copied."""
        old_takes = [old for old in self._before.values() if isinstance(old, StoredTake)]
        recording_ids = {section.recording for take in old_takes for section in take.sections}
        for recording_id in recording_ids:
            if recording_id in self.recordings and not self.is_in_use(recording_id):
                self.remove(self.recordings[recording_id])

    def _note_change(self, item: Item) -> Item | None:
        """Remember what the item's key held before its first change. Return what it holds now."""
        key = key_of(item)
        current = self.find(key)
        self._before.setdefault(key, current)
        return current

    def _index_for(self, turn: Turn) -> int:
        """Find where a turn stands in the order, or where it would be inserted."""
        return bisect_left(
            self.order, turn.sort_key, key=lambda turn_id: self.turns[turn_id].sort_key
        )

    def _put_turn(self, turn: Turn) -> None:
        old = self.turns.get(turn.id)
        if not old or old.position != turn.position:
            if old:
                del self.order[self._index_for(old)]
            self.order.insert(self._index_for(turn), turn.id)
        self.turns[turn.id] = turn

    def _link_take(self, take: StoredTake) -> None:
        """Enter a take in the lookups by turn and by recording."""
        self._takes_by_turn[take.turn] = self._takes_by_turn.get(take.turn, frozenset()) | {take.id}
        for section in take.sections:
            count = self._sections_in_use.get(section.recording, 0)
            self._sections_in_use[section.recording] = count + 1

    def _unlink_take(self, take: StoredTake) -> None:
        """Remove a take from the lookups by turn and by recording."""
        self._takes_by_turn[take.turn] -= {take.id}
        for section in take.sections:
            self._sections_in_use[section.recording] -= 1
