"""What Gradio's own components can't do. Each has its scripts and styles beside it."""

from csm_core.web.components.conversation.component import Conversation
from csm_core.web.components.recorder.component import Recorder

__all__ = ["Conversation", "Recorder"]
