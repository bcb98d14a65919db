"""A conversation as formats 1 and 2 stored it, and the repair of one that they corrupted."""

import json
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]
OldItems = dict[str, Any]  # parsed JSON under "title", "speakers", "order", "turn:ID" and so on


def parse_items(rows: dict[str, str | None]) -> OldItems:
    """Parse stored items. None, in a step of undo, stands for no item."""
    return {key: None if value is None else json.loads(value) for key, value in rows.items()}


@dataclass
class OldConversation:
    """One state of an old conversation. Its records are parsed JSON, and aren't validated."""

    title: str
    independent: bool
    speakers: list[Json]  # turns and takes reference a speaker by its index here
    order: list[str]  # the turns' ids
    turns: dict[str, Json]
    takes: dict[str, Json]  # the oldest first; also those of deleted turns
    failures: dict[str, Json]  # by turn

    @classmethod
    def of(cls, items: OldItems) -> "OldConversation":
        """Gather a conversation from the items of an old database."""
        by_kind: dict[str, dict[str, Json]] = {"turn": {}, "take": {}, "failure": {}}
        for key, value in items.items():
            kind, _, item_id = key.partition(":")
            if kind in by_kind and value is not None:
                by_kind[kind][item_id] = value
        return cls(
            title=items.get("title") or "",
            independent=bool(items.get("independent")),
            speakers=list(items.get("speakers") or []),
            order=list(items.get("order") or []),
            turns=by_kind["turn"],
            takes=by_kind["take"],
            failures=by_kind["failure"],
        )

    @property
    def is_whole(self) -> bool:
        """Whether `order` lists each turn once, and each line's speaker is in the cast."""
        is_ordered = len(self.order) == len(self.turns) and set(self.order) == self.turns.keys()
        return is_ordered and self._speakers_needed() <= len(self.speakers)

    def repair(self) -> None:
        """Make the conversation whole, with every turn and take that it still holds."""
        self._repair_order()
        missing = self._speakers_needed() - len(self.speakers)
        self.speakers += [{"name": ""}] * max(missing, 0)

    def _repair_order(self) -> None:
        """Make `order` list each turn once.

        An undo could bring back an order from before a recording was split. That order lists turns
        that are gone, and lacks the turns that replaced them.
        """
        listed = list(dict.fromkeys(self.order))
        unlisted = sorted(self.turns.keys() - listed, key=self._place_in_recording)
        order = []
        for turn_id in listed:
            if turn_id in self.turns:
                order.append(turn_id)
                continue
            # The unlisted turns that were cut from its recordings take the missing turn's place.
            files = {recording_file_of(take) for take in self._takes_of(turn_id)}
            replacements = [other for other in unlisted if self._recording_file(other) in files]
            unlisted = [other for other in unlisted if other not in replacements]
            order += replacements
            if self._rescue_takes_of(turn_id):
                order.append(turn_id)
        self.order = order + unlisted

    def _rescue_takes_of(self, turn_id: str) -> bool:
        """Rebuild a missing turn from its takes, and return whether it was rebuilt.

        If another turn has the same sound, the takes become that turn's earlier takes instead, so
        that nothing is played twice.
        """
        takes = self._takes_of(turn_id)
        if not takes:
            return False
        overlapping = [other for other in self.turns if self._shares_sound(other, takes)]
        if overlapping:
            new_owner = min(overlapping, key=self._place_in_recording)
            for take in takes:
                self.takes[take["id"]] = take | {"turn": new_owner}
            return False
        latest = takes[-1]
        generation = latest.get("generation")
        self.turns[turn_id] = {
            "id": turn_id,
            "speaker": generation["speaker"] if generation else 0,
            "text": latest["text"] if generation else "",
            "chosen": latest["id"],
        }
        return True

    def _speakers_needed(self) -> int:
        """Count how many speakers the cast must have for each line's speaker to be in it."""
        lines = [turn for turn in self.turns.values() if is_speech(turn)]
        return 1 + max((turn.get("speaker", 0) for turn in lines), default=0)

    def _takes_of(self, turn_id: str) -> list[Json]:
        return [take for take in self.takes.values() if take["turn"] == turn_id]

    def _chosen(self, turn_id: str) -> Json | None:
        return self.takes.get(self.turns[turn_id].get("chosen") or "")

    def _recording_file(self, turn_id: str) -> str:
        """Return the file from which a turn's chosen take comes, or an empty string."""
        take = self._chosen(turn_id)
        return recording_file_of(take) if take else ""

    def _place_in_recording(self, turn_id: str) -> tuple[str, int, str]:
        """Return a key that sorts turns by their recording, and then by where they begin in it."""
        take = self._chosen(turn_id)
        start = start_of(take) if take else 0
        return self._recording_file(turn_id), start, turn_id

    def _shares_sound(self, turn_id: str, takes: list[Json]) -> bool:
        """Tell whether a turn's chosen take shares some of its sound with one of these takes."""
        chosen = self._chosen(turn_id)
        if not chosen:
            return False
        return any(_overlap(chosen, take) for take in takes)


def is_speech(turn: Json) -> bool:
    return turn.get("kind", "speech") == "speech"


def recording_file_of(take: Json) -> str:
    """Return the audio file of the whole recording that a take is, or was cut from."""
    whole = take.get("source") or take
    return whole["audio"]


def start_of(take: Json) -> int:
    """Return the sample of its recording at which a recorded take begins."""
    source = take.get("source") or {}
    return source.get("start", 0)


def _overlap(first: Json, second: Json) -> bool:
    """Tell whether two takes hold some of the same samples of one recording."""
    if recording_file_of(first) != recording_file_of(second):
        return False
    start = max(start_of(first), start_of(second))
    stop = min(start_of(first) + first["samples"], start_of(second) + second["samples"])
    return start < stop
