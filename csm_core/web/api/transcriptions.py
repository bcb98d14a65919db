"""OpenAI's transcription API."""

import json
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from itertools import accumulate
from typing import Annotated, Literal

from anyio import from_thread, to_thread
from fastapi import Request
from pydantic import BaseModel, Field
from starlette.responses import JSONResponse, PlainTextResponse, Response

from csm_core.audio.files import open_audio
from csm_core.errors import InputError
from csm_core.rates import SAMPLE_RATE
from csm_core.recognition.transcriber import Passage
from csm_core.text.captions import Utterance, captions
from csm_core.text.compare import syllables
from csm_core.web.api.routing import TheStudio, TheWorkspace, new_router, threads_for
from csm_core.web.api.uploads import RecordingForm, recording_form

router = new_router("/v1")
AT_ONCE = 16


class TranscriptionRequest(BaseModel):
    """`model`, `prompt` and `temperature` are accepted and ignored, like any other field."""

    response_format: Literal["json", "text", "verbose_json", "srt", "vtt"] = "json"
    language: Annotated[str, Field(max_length=20)] = ""
    stream: bool = False


@router.post("/audio/transcriptions")
async def transcriptions(request: Request, studio: TheStudio, workspace: TheWorkspace) -> Response:
    def listen(form: RecordingForm, asked: TranscriptionRequest) -> Generator[None, None, Response]:
        options = workspace.settings().for_transcripts
        language = asked.language.lower().partition("-")[0] or options.language
        options = replace(options, language=language, task="transcribe")
        with form.saved() as path, open_audio(path, form.file_name, folder=path.parent) as audio:
            steps = studio.transcriber.passages(audio, options)
            passages = yield from studio.transcriber.jobs.submit(workspace.key, steps).waiting()
            return _response(asked, language or "", passages, len(audio))

    def answer(work: Generator[None, None, Response]) -> Response:
        with closing(work):
            try:
                while not from_thread.run(request.is_disconnected):
                    next(work)
            except StopIteration as end:
                return end.value
        return Response(status_code=499)

    async with recording_form(request, workspace, "file") as form:
        if "word" in form.fields.getlist("timestamp_granularities[]"):
            raise InputError("Times are given by segment only. Leave timestamp_granularities out.")
        work = listen(form, TranscriptionRequest.model_validate(dict(form.fields)))
        threads = threads_for(request, "transcriptions", AT_ONCE)
        return await to_thread.run_sync(answer, work, limiter=threads)


def _response(
    asked: TranscriptionRequest, language: str, passages: list[Passage], samples: int
) -> Response:
    text, kind = " ".join(passage.text for passage in passages), asked.response_format
    if asked.stream:
        events = (
            {"type": "transcript.text.delta", "delta": text},
            {"type": "transcript.text.done", "text": text},
        )
        return Response(
            "".join(f"data: {json.dumps(e)}\n\n" for e in events), media_type="text/event-stream"
        )
    if kind in ("srt", "vtt"):
        return PlainTextResponse(captions(map(_utterance, passages), kind))
    if kind == "text":
        return PlainTextResponse(f"{text}\n")
    segments = [
        {"id": n, "start": start / SAMPLE_RATE, "end": stop / SAMPLE_RATE, "text": words}
        for n, (start, stop, words) in enumerate(passages)
    ]
    more = {
        "task": "transcribe",
        "language": language,
        "duration": samples / SAMPLE_RATE,
        "segments": segments,
    }
    return JSONResponse({"text": text} | (more if kind == "verbose_json" else {}))


def _utterance(passage: Passage) -> Utterance:
    """Time is shared out by syllables."""
    words, (start, stop, _) = passage.text.split(), passage
    *counts, total = [0, *accumulate(max(syllables([word]), 1) for word in words)]
    starts = [(start + (stop - start) * count / total) / SAMPLE_RATE for count in counts]
    return Utterance("", words, starts, stop / SAMPLE_RATE)
