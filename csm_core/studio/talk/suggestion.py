"""Has the language model suggest a conversation's next line."""

from csm_core.errors import GenerationError
from csm_core.studio.store.opened import OpenConversation
from csm_core.studio.talk.chat import clauses_of, messages_for
from csm_core.studio.talk.services import TalkServices


def suggest(services: TalkServices, opened: OpenConversation, speaker: str) -> str:
    workspace = opened.workspace
    conversation = opened.read()
    conversation.speaker(speaker)  # which says so if there is none
    messages = messages_for(conversation, speaker, services.models.is_practising)
    with services.streams.share(workspace):
        text = " ".join(
            filter(None, clauses_of(services.chat, messages, workspace.key, conversation, speaker))
        )
    if not text:
        raise GenerationError("The language model wrote nothing. Try again.")
    return text
