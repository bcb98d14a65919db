"""Lists a person's jobs, and cancels one."""

from csm_core.errors import InputError
from csm_core.jobs import STUDIO, JobStatus
from csm_core.studio.conversation.values import Id
from csm_core.web.api.routing import TheStudio, TheUser, new_router

router = new_router("/studio/jobs")


@router.get("")
async def jobs(studio: TheStudio, user: TheUser) -> list[JobStatus]:
    """List the person's own jobs, and those that serve everybody."""
    return studio.jobs.shown_to(user.workspace.job_owner)


@router.delete("/{job}")
def cancel(studio: TheStudio, user: TheUser, job: Id) -> None:
    """Cancel a job. One that has just ended is no error."""
    visible_jobs = studio.jobs.find(user.workspace.job_owner) + studio.jobs.find(STUDIO)
    for found in visible_jobs:
        if found.id != job:
            continue
        if found.owner == STUDIO and not user.is_owner:
            raise InputError("Others need that too, so only the studio's owner can stop it.")
        found.cancel()
