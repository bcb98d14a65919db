"""Holds what the reader has concluded about each speaker, and how a person corrects that."""

import unicodedata
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from csm_core.errors import InputError

Outcome = Literal["sure", "doubtful", "no speaker"]


@dataclass(frozen=True)
class Verdict:
    """Says whether a label of the script is a speaker, and if that isn't sure, why."""

    name: str
    outcome: Outcome
    reason: str = ""
    lines: int = 0  # how many lines it has
    has_label: bool = True  # if not, the reader has named this speaker, as it names the narrator


@dataclass(frozen=True)
class SpeakerCorrections:
    """What a person says about a script's speakers, which overrules the reader.

    Each name is a label as the script has it, in any case, and may have one correction.
    """

    merge: Mapping[str, str] = field(default_factory=dict)  # who gets each name's lines
    leave_out: Collection[str] = ()  # their lines aren't spoken
    no_speaker: Collection[str] = ()  # these labels are ordinary words of the text
    is_speaker: Collection[str] = ()  # these labels are speakers, whatever the evidence

    def __post_init__(self) -> None:
        for names in (self.leave_out, self.no_speaker, self.is_speaker):
            if isinstance(names, str):
                raise InputError(f"Give the names to correct as a list, such as [{names!r}].")
        if not all(name.strip() for name in self.merge.values()):
            raise InputError("A merge needs the name of the speaker who gets the lines.")
        seen = set()
        for name in self.names:
            if speaker_key(name) in seen:
                raise InputError(f"There are two corrections for {name!r}. Give one.")
            seen.add(speaker_key(name))
        for name in self.merge:
            self.merged_name(name)  # which raises if the merges run in a circle

    @property
    def names(self) -> list[str]:
        return [*self.merge, *self.leave_out, *self.no_speaker, *self.is_speaker]

    @cached_property
    def denied(self) -> set[str]:
        """Return the keys of the labels that are no speakers."""
        return speaker_keys(self.no_speaker)

    def merged_name(self, name: str) -> str:
        """Return the name of whoever says this speaker's lines after all of the merges."""
        for _ in range(len(self.merge) + 1):
            target = self.merge_targets.get(speaker_key(name), name)
            if speaker_key(target) == speaker_key(name):
                return target
            name = target
        raise InputError(f"The merges of {name!r} run in a circle. Leave one of them out.")

    def check_names(self, found: Iterable[Verdict]) -> None:
        """Raise an InputError if a correction is for a label that the script doesn't have."""
        labels = [verdict.name for verdict in found]
        known = speaker_keys(labels)
        for name in self.names:
            if speaker_key(name) not in known:
                raise InputError(
                    f"There is a correction for {name!r}, but the script has: {', '.join(labels)}."
                )

    @cached_property
    def merge_targets(self) -> dict[str, str]:
        """Return who gets each merged speaker's lines, by that speaker's key."""
        return {speaker_key(name): " ".join(target.split()) for name, target in self.merge.items()}


NO_CORRECTIONS = SpeakerCorrections()


def speaker_key(name: str) -> str:
    """Return a key that is the same for all spellings of a name, such as "Ann" and "ANN."."""
    return unicodedata.normalize("NFKC", name).strip().removesuffix(".").casefold()


def speaker_keys(names: Iterable[str]) -> set[str]:
    return {speaker_key(name) for name in names}
