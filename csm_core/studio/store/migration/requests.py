"""Converts format 2's record of a turn that waits in the speech queue."""

from typing import Any

from csm_core.studio.conversation.requests import (
    Compare,
    Continue,
    Manner,
    Placement,
    Reproduce,
    Speak,
    TakeRequest,
)

REPLACED_FIELDS = ("like", "opening", "compare", "part", "then")


def convert_request(old: dict[str, Any]) -> TakeRequest:
    unchanged = {name: value for name, value in old.items() if name not in REPLACED_FIELDS}
    return TakeRequest(
        **unchanged,
        manner=_manner_of(old),
        placement=_placement(old.get("part")),
        final_placement=_placement(old.get("then")),
    )


def _manner_of(old: dict[str, Any]) -> Manner:
    if old.get("like"):
        return Reproduce(take=old["like"])
    if old.get("opening"):
        return Continue(**old["opening"])
    return Compare() if old.get("compare") else Speak()


def _placement(part: dict[str, Any] | None) -> Placement | None:
    if not part:
        return None
    return Placement(wave=part["wave"], section=part.get("run", 0), since=part.get("since"))
