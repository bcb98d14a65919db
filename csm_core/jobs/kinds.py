"""What sort of work a job is, whose it is, and how many such jobs a visitor may have."""

from dataclasses import dataclass

from csm_core import limits


@dataclass(frozen=True)
class Owner:
    """Whoever a job is done for. Owners take turns at each resource."""

    key: str
    is_visitor: bool = False  # Only the visitors of a shared host are held to shares.


@dataclass(frozen=True)
class Share:
    """The number of jobs that one visitor may have at once, of all kinds that name this share."""

    noun: str  # as in "You have 4 lines under way"
    jobs: int


@dataclass(frozen=True)
class JobKind:
    """One sort of job. The module that does the work declares it."""

    name: str
    label: str = ""  # The page and the commands show only the jobs that have one.
    share: Share | None = None


#: The owner of work that serves everybody, such as a download.
STUDIO = Owner("studio")
#: The kind of a job that is one part of other work, which is what the person sees and cancels.
PART = JobKind("part")

LINES = Share("lines", limits.VISITOR_LINES)
UPLOADS = Share("uploads", limits.VISITOR_UPLOADS)
EXPORTS = Share("exports", limits.VISITOR_EXPORTS)
TRANSCRIPTIONS = Share("transcriptions", limits.VISITOR_TRANSCRIPTIONS)
WORD_TIMES = Share("requests for the times of words", limits.VISITOR_WORD_TIMES)
