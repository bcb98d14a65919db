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
    title: str
    independent: bool
    speakers: list[Json]  # turns and takes name them by their index
    order: list[str]
    turns: dict[str, Json]
    takes: dict[str, Json]  # the oldest first; also those of deleted turns
    failures: dict[str, Json]  # by turn

    @classmethod
    def of(cls, items: OldItems) -> "OldConversation":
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
        """Whether the order names each turn once, and each line's speaker is there."""
        is_ordered = len(self.order) == len(self.turns) and set(self.order) == self.turns.keys()
        return is_ordered and self._speakers_needed() <= len(self.speakers)

    def repair(self) -> None:
        """Make the conversation whole, with every turn and take that it still holds.

        An undo could bring back an order from before a recording was split. That order names turns
        that are gone, and lacks the turns that replaced them.
        """
        listed = list(dict.fromkeys(self.order))
        unlisted = sorted(self.turns.keys() - listed, key=self._start_in_recording)
        order = []
        for turn_id in listed:
            if turn_id in self.turns:
                order.append(turn_id)
                continue
            recordings = {recording_file_of(take) for take in self._takes_of(turn_id)}
            replacements = [one for one in unlisted if self._recording_of_turn(one) in recordings]
            unlisted = [one for one in unlisted if one not in replacements]
            order += replacements
            if self._adopt_takes_of(turn_id):
                order.append(turn_id)
        self.order = order + unlisted
        missing = self._speakers_needed() - len(self.speakers)
        self.speakers += [{"name": ""}] * max(missing, 0)

    def _adopt_takes_of(self, turn_id: str) -> bool:
        """Find a turn for the takes of a missing one. Return whether that turn is made anew.

        Where another turn has the same sound, they become its earlier takes, so that nothing
        is heard twice.
        """
        takes = self._takes_of(turn_id)
        if not takes:
            return False
        heirs = [one for one in self.turns if any(self._overlap(one, take) for take in takes)]
        if heirs:
            heir = min(heirs, key=self._start_in_recording)
            self.takes |= {take["id"]: take | {"turn": heir} for take in takes}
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
        lines = [turn for turn in self.turns.values() if turn.get("kind", "speech") == "speech"]
        return 1 + max((turn.get("speaker", 0) for turn in lines), default=0)

    def _takes_of(self, turn_id: str) -> list[Json]:
        return [take for take in self.takes.values() if take["turn"] == turn_id]

    def _chosen(self, turn_id: str) -> Json | None:
        return self.takes.get(self.turns[turn_id].get("chosen") or "")

    def _recording_of_turn(self, turn_id: str) -> str:
        take = self._chosen(turn_id)
        return recording_file_of(take) if take else ""

    def _start_in_recording(self, turn_id: str) -> tuple[str, int, str]:
        take = self._chosen(turn_id)
        return self._recording_of_turn(turn_id), start_of(take) if take else 0, turn_id

    def _overlap(self, turn_id: str, take: Json) -> bool:
        """Tell whether a turn's chosen take shares some of its sound with another take."""
        own = self._chosen(turn_id)
        if not own or recording_file_of(own) != recording_file_of(take):
            return False
        first = max(start_of(own), start_of(take))
        return first < min(start_of(own) + own["samples"], start_of(take) + take["samples"])


def recording_file_of(take: Json) -> str:
    """Return the audio file of the whole recording that a take is, or was cut from."""
    return (take.get("source") or take)["audio"]


def start_of(take: Json) -> int:
    """Return the sample of its recording at which a recorded take begins."""
    return (take.get("source") or {}).get("start", 0)
