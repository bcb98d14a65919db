"""The routes that the page offers when a model can't be loaded, or takes too long."""

from csm_core.web.api.routing import TheStudio, TheUser, new_router

router = new_router("/studio/model")


@router.post("/retry")
def retry(studio: TheStudio) -> None:
    """Try again to load each model that has failed."""
    studio.transcriber.retry()
    studio.speakers.retry()
    studio.models.start()


@router.post("/keep")
def keep(studio: TheStudio, user: TheUser) -> None:
    """Abandon the switch to a model that is loading or has failed, and keep the previous one."""
    user.check_owner()
    studio.models.keep()
