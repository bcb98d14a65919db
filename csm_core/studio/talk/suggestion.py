"""Has the language model suggest a conversation's next line."""

from csm_core.errors import GenerationError
from csm_core.studio.store.workspace import Workspace
from csm_core.studio.studio import Studio
from csm_core.studio.talk.chat import clauses_of, messages_for


def suggest(studio: Studio, workspace: Workspace, conversation_id: str, speaker: str) -> str:
    conversation = workspace.conversations.snapshot(conversation_id).conversation
    conversation.speaker(speaker)  # which says so if there is none
    messages = messages_for(conversation, speaker, studio.models.is_practising)
    with studio.streams.share(workspace):
        text = " ".join(
            filter(None, clauses_of(studio.chat, messages, workspace.key, conversation, speaker))
        )
    if not text:
        raise GenerationError("The language model wrote nothing. Try again.")
    return text
