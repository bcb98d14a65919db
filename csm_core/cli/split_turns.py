"""The parts of `csm-studio split` that find a recording's turns and print them."""

import json
from functools import partial
from pathlib import Path

from csm_core.jobs import one_step
from csm_core.jobs.resources import READING
from csm_core.rates import SAMPLE_RATE
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.recordings.listening import ADDING_A_RECORDING, LISTENING
from csm_core.studio.store.opened import OpenConversation
from csm_core.studio.store.workspace import Workspace
from csm_core.studio.studio import Studio


def split_into_turns(
    studio: Studio, workspace: Workspace, recording: Path, people: int | None
) -> OpenConversation:
    """Add a recording to a new conversation, and wait until it is split and transcribed."""
    opened = OpenConversation(workspace, workspace.conversations.add())
    speaker = opened.read().speakers[0]
    name = recording.name
    add = partial(studio.recordings.add, opened, speaker.id, recording, name, people=people)
    adding = studio.jobs.submit(
        ADDING_A_RECORDING, workspace.job_owner, READING, one_step(add), title=name
    )
    adding.result()
    # Adding the recording has started the job that listens to it.
    for listening in studio.jobs.find(workspace.job_owner, LISTENING):
        listening.title = name
        listening.result()
    return opened


def print_turns(conversation: Conversation) -> None:
    """Print each turn as a line of JSON, with its times in the seconds of the given file."""
    for turn in conversation.in_order():
        take = conversation.takes[turn.chosen or ""]
        (section,) = take.sections
        # The sample of the given file at which the stored, trimmed audio begins.
        lead = conversation.recordings[section.recording].lead or 0
        start = lead + section.start
        line = {
            "speaker": conversation.speaker_name(turn.speaker),
            "start": round(max(start, 0) / SAMPLE_RATE, 2),
            "end": round((start + take.samples) / SAMPLE_RATE, 2),
            "text": conversation.text_of(turn),
        }
        print(json.dumps(line))
