"""A conversation in memory: its records, and which of them have changed since it was copied."""

import copy
import textwrap
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

from csm_core.errors import InputError, NotFoundError
from csm_core.studio.conversation.records import UNTITLED, Details, Speaker, Turn
from csm_core.studio.conversation.take import Recording, StoredTake

OPENING_TURNS = 5  # among which a first line is sought, to name an untitled conversation
NAME_WIDTH = 48

#: What is stored as one row, under a key such as "turn:ID".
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
    return "details" if isinstance(item, Details) else f"{_KINDS[type(item)]}:{item.id}"


def parse_item(key: str, value: str) -> Item:
    """Read an item from its stored JSON."""
    return ITEM_TYPES[key.partition(":")[0]].model_validate_json(value)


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
    return set(filter(None, names))


class Change(NamedTuple):
    """An item before and after. None stands for no item."""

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
        """The turn that has changed, or whose take has."""
        if isinstance(self.item, StoredTake):
            return self.item.turn
        return self.item.id if isinstance(self.item, Turn) else None


class Conversation:
    """Read its attributes freely, and change it only through `put` and `remove`.

    Those two keep the order and the lookups true to the records, and note what has changed.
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
        self._sections_in_use: dict[str, int] = {}  # counted by recording
        self._before: dict[str, Item | None] = {}  # what each changed key held at the last copy
        for item in items:
            self.put(item)

    @classmethod
    def blank(cls) -> Self:
        """Make a conversation with two speakers and no turns."""
        speakers = [Speaker(position=number, name=f"Speaker {number + 1}") for number in (0, 1)]
        return cls(items=speakers)

    def copy(self) -> Self:
        """Return a conversation that can be changed without changing this one."""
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
        """Its title or, until it is given one, how its first line begins."""
        if self.details.title != UNTITLED:
            return self.details.title
        opening = [self.turns[turn_id] for turn_id in self.order[:OPENING_TURNS]]
        lines = [self.text_of(turn) for turn in opening if turn.kind == "speech"]
        line = next(filter(None, lines), UNTITLED)
        whole_words = textwrap.shorten(line[:200], NAME_WIDTH, placeholder="…").lstrip("…")
        return whole_words or line[:NAME_WIDTH]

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
        return next((speaker for speaker in self.speakers if speaker.id == speaker_id), None)

    def speaker(self, speaker_id: str | None) -> Speaker:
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
        if turn_id not in self.turns:
            raise NotFoundError("That turn has been deleted, perhaps in another tab.")
        return self.turns[turn_id]

    def take(self, take_id: str) -> StoredTake:
        if take_id not in self.takes:
            raise NotFoundError("That take has been deleted or undone, perhaps in another tab.")
        return self.takes[take_id]

    def in_order(self) -> list[Turn]:
        return [self.turns[turn_id] for turn_id in self.order]

    def index_of(self, turn_id: str) -> int:
        """Return a turn's place in the order, from 0."""
        return self._index_for(self.turn(turn_id))

    def turn_at(self, index: int) -> Turn | None:
        """Return the turn in this place, or None beyond either end."""
        return self.turns[self.order[index]] if 0 <= index < len(self.order) else None

    def takes_of(self, turn_id: str) -> list[StoredTake]:
        """List a turn's takes, the oldest first."""
        takes = [self.takes[take_id] for take_id in self._takes_by_turn.get(turn_id, ())]
        return sorted(takes, key=lambda take: (take.number, take.made, take.id))

    def chosen(self, turn: Turn) -> StoredTake | None:
        return self.takes[turn.chosen] if turn.chosen else None

    def chosen_if_recorded(self, turn: Turn) -> StoredTake | None:
        """Return the turn's chosen take, if that is recorded."""
        take = self.chosen(turn)
        return take if take and not take.generation else None

    def last_recorded(self, turn: Turn) -> StoredTake | None:
        """Return the recorded take that was chosen last, also if the turn has been spoken anew."""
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
                others = [speaker for speaker in self.speakers if speaker is not old]
                self.speakers = sorted([*others, item], key=lambda one: (one.position, one.id))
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
        match self._note_change(item):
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
        takes = [old for old in self._before.values() if isinstance(old, StoredTake)]
        touched = {section.recording for take in takes for section in take.sections}
        for recording_id in touched:
            if recording_id in self.recordings and not self.is_in_use(recording_id):
                self.remove(self.recordings[recording_id])

    def _note_change(self, item: Item) -> Item | None:
        """Remember what the item's key held before its first change, and return what it holds."""
        key = key_of(item)
        current = self.find(key)
        self._before.setdefault(key, current)
        return current

    def _index_for(self, turn: Turn) -> int:
        return bisect_left(self.order, turn.sort_key, key=lambda one: self.turns[one].sort_key)

    def _put_turn(self, turn: Turn) -> None:
        old = self.turns.get(turn.id)
        if not old or old.position != turn.position:
            if old:
                del self.order[self._index_for(old)]
            self.order.insert(self._index_for(turn), turn.id)
        self.turns[turn.id] = turn

    def _link_take(self, take: StoredTake) -> None:
        self._takes_by_turn[take.turn] = self._takes_by_turn.get(take.turn, frozenset()) | {take.id}
        for section in take.sections:
            count = self._sections_in_use.get(section.recording, 0)
            self._sections_in_use[section.recording] = count + 1

    def _unlink_take(self, take: StoredTake) -> None:
        self._takes_by_turn[take.turn] -= {take.id}
        for section in take.sections:
            self._sections_in_use[section.recording] -= 1
