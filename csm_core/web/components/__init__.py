"""What Gradio's own components can't do. Each has its scripts and styles beside it."""

from csm_core.web.components.conversation.component import Conversation
from csm_core.web.components.recorder.component import Recorder
from csm_core.web.components.talk.component import Talk

__all__ = ["Conversation", "Recorder", "Talk"]
