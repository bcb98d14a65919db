"""The one system for long work. docs/architecture.md describes it, under "Jobs"."""

from csm_core.jobs.job import HEARTBEAT, Job, JobStatus
from csm_core.jobs.kinds import PART, STUDIO, JobKind, Owner, Share
from csm_core.jobs.progress import claimed_disk, in_portions, portion, report_progress
from csm_core.jobs.registry import Jobs
from csm_core.jobs.resources import Resource
from csm_core.jobs.steps import Steps, finish, guarded, one_step

__all__ = [
    "HEARTBEAT",
    "PART",
    "STUDIO",
    "Job",
    "JobKind",
    "JobStatus",
    "Jobs",
    "Owner",
    "Resource",
    "Share",
    "Steps",
    "claimed_disk",
    "finish",
    "guarded",
    "in_portions",
    "one_step",
    "portion",
    "report_progress",
]
