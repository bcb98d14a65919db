"""The base of every stored record, and the bounded values that records are made of."""

import re
import secrets
from typing import Annotated, Self, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from csm_core import limits
from csm_core.errors import InputError

T = TypeVar("T")

DIGEST = "[0-9a-f]{32}"  # the first half of a SHA-256
FILE_NAME = rf"{DIGEST}\.[a-z0-9]{{1,5}}"  # a digest of the content, and a suffix
LONE_SURROGATE = re.compile("[\ud800-\udfff]")  # half of a UTF-16 pair
LINE_BREAK = re.compile("\r\n|[\r\v\f\x1c-\x1e\x85\u2028\u2029]")  # other than a plain newline
#: A run of whitespace and control characters, other than newlines.
BLANKS = re.compile(r"(?:[^\S\n]|[\x00-\x09\x0b-\x1f\x7f-\x9f])+")


def clean_lines(text: str) -> str:
    """Reduce a text to printable characters and single spaces.

    Line breaks stay, up to two in a row, because a paragraph ends with a pause.
    """
    if LONE_SURROGATE.search(text):
        raise InputError("The text holds half of a character, such as a cut emoji. Type it again.")
    text = LINE_BREAK.sub("\n", text)
    text = BLANKS.sub(" ", text)
    text = text.replace(" \n", "\n").replace("\n ", "\n")
    return re.sub("\n{3,}", "\n\n", text).strip()


def one_line(text: str) -> str:
    """Reduce a text to one line of printable characters."""
    return " ".join(clean_lines(text).split())


def new_id() -> str:
    """Return a random id of 12 hex digits."""
    return secrets.token_hex(6)


def digest_of(file_name: str) -> str:
    """Return the part of a stored file's name that stands for its content."""
    return file_name.partition(".")[0]


Id = Annotated[str, Field(pattern=r"^[0-9a-f]{12}$")]
Digest = Annotated[str, Field(pattern=f"^{DIGEST}$")]
File = Annotated[str, Field(pattern=f"^{FILE_NAME}$")]
Name = Annotated[str, Field(max_length=limits.NAME_CHARACTERS), AfterValidator(one_line)]
Text = Annotated[str, Field(max_length=limits.LINE_CHARACTERS), AfterValidator(clean_lines)]
LongText = Annotated[
    str, Field(max_length=limits.TRANSCRIPT_CHARACTERS), AfterValidator(clean_lines)
]
Count = Annotated[int, Field(ge=0, lt=2**53)]  # the integers that JavaScript holds exactly
Seed = Count
SpeakerNumber = Annotated[int, Field(ge=0, lt=limits.SPEAKERS)]  # as the speech API counts them
Pause = Annotated[float, Field(ge=0, le=limits.PAUSE_SECONDS)]
Temperature = Annotated[float, Field(ge=0, le=5)]
Speed = Annotated[float, Field(ge=limits.SPEEDS[0], le=limits.SPEEDS[1])]
Decibels = Annotated[float, Field(ge=limits.DECIBELS[0], le=limits.DECIBELS[1])]
TakesAtOnce = Annotated[int, Field(ge=1, le=limits.TAKES_AT_ONCE)]
TopK = Annotated[int, Field(ge=1, le=2048)]

#: A tuple whose validation stops at its first bad item, since a file can hold millions of them.
Several = Annotated[tuple[T, ...], Field(fail_fast=True)]


class Record(BaseModel):
    """A stored value that is validated when it is made, and is never changed afterwards."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        json_schema_serialization_defaults_required=True,
    )

    def replace(self, **changes: object) -> Self:
        """Return a validated copy with other values in some fields."""
        return self.model_validate(self.__dict__ | changes)
