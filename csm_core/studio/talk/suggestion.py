"""Has the language model suggest a conversation's next line."""

from contextlib import closing

from csm_core.errors import GenerationError
from csm_core.jobs import Job, JobKind, one_step, report_progress
from csm_core.jobs.kinds import LINES
from csm_core.jobs.resources import CHAT
from csm_core.studio.store.opened import OpenConversation
from csm_core.studio.talk.chat import clauses_of, messages_for
from csm_core.studio.talk.services import TalkServices

SUGGESTING = JobKind("suggestion", "Suggesting", share=LINES)


def suggest(services: TalkServices, opened: OpenConversation, speaker_id: str) -> Job[str]:
    """Start a job whose result is a next line for this speaker."""
    return services.jobs.submit(
        SUGGESTING,
        opened.workspace.job_owner,
        CHAT,
        one_step(lambda: _write_line(services, opened, speaker_id)),
        title="a line",
        conversation=opened.id,
    )


def _write_line(services: TalkServices, opened: OpenConversation, speaker_id: str) -> str:
    conversation = opened.read()
    conversation.speaker(speaker_id)  # which raises if there is no such speaker
    messages = messages_for(conversation, speaker_id, services.models.is_practising)
    writing = clauses_of(services.chat, messages, opened.workspace.key, conversation, speaker_id)
    clauses = []
    with closing(writing):
        for clause in writing:
            report_progress()  # raises if the job has been cancelled
            if clause:  # An empty one is only a heartbeat.
                clauses.append(clause)
    if not clauses:
        raise GenerationError("The language model wrote nothing. Try again.")
    return " ".join(clauses)
