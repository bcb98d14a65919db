"""Imported first, this leaves the real `spaces` wrappers and fork, with no CUDA, and with a
scheduler that only notes whose quota each call spends."""

import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

os.environ |= {"SPACES_ZERO_GPU": "true", "SPACES_ZERO_DEVICE_API_URL": "unused"}

# The one module of `spaces` that touches CUDA.
sys.modules["spaces.zero.torch.patching"] = Mock(
    **{f"{name}.return_value": 0 for name in ("pack", "size", "is_in_bad_fork")}
)

import gradio as gr  # noqa: E402
from gradio.context import LocalContext  # noqa: E402, TID251
from spaces.zero import client  # noqa: E402


def note(**facts):
    with Path("scheduler.jsonl").open("a") as log:
        print(json.dumps(facts), file=log)


def schedule(task_id, request, duration, gpu_size):
    token, seconds = request and request.headers.get("x-ip-token"), duration.total_seconds()
    if token == "spent" or (token == "poor" and seconds > 9):
        raise gr.Error("Your quota is spent. <a href='/'>Get more</a>")
    note(token=token, seconds=seconds)
    note(**{f"event of {token}": LocalContext.event_id.get(None)})
    return SimpleNamespace(allowToken="", nvidiaIndex=0, nvidiaUUID="", idle=True)


client.schedule = schedule
client.startup_report = lambda: note(started=os.getpid())
client.allow = lambda token: note(forked=os.getpid())
client.release = lambda token, **outcome: note(released=not outcome)
