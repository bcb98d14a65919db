"""All routes beside Gradio's."""

from dataclasses import asdict
from typing import Any

from starlette.routing import BaseRoute

from csm_core.web.api import openai, transcriptions, voices
from csm_core.web.api.routing import TheStudio, new_router
from csm_core.web.api.studio import (
    context,
    conversations,
    cuts,
    edits,
    events,
    fields,
    files,
    jobs,
    model,
    speech,
    talk,
)

router = new_router()


@router.get("/health")
async def health(studio: TheStudio) -> dict[str, Any]:
    status = asdict(studio.models.status())
    del status["detail"], status["engine"]  # no login is needed here, so hide paths and hosts
    return {"ready": studio.models.ready, **status}


def all_routes() -> list[BaseRoute]:
    studio = (context, conversations, cuts, edits, events, fields, files, jobs, model, speech, talk)
    modules = (openai, transcriptions, voices, *studio)
    return [*router.routes, *(route for module in modules for route in module.router.routes)]
