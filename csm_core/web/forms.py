"""Fields that Gradio draws, and that save themselves as the conversation's fields do.

A `Form` declares how each field is read from the store and written to it. In the browser, forms.js
turns what the person enters into a draft, and drafts.js sends that to api/studio/fields.py, which
calls the form. Gradio's events only carry values between the widgets and forms.js.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import gradio as gr

from csm_core.errors import ConflictError, InputError, NotFoundError
from csm_core.studio.conversation.fields import check_seen
from csm_core.web.assets import js_call, js_notify
from csm_core.web.components import Conversation
from csm_core.web.events import Caller, Trigger, in_browser, new_note
from csm_core.web.internals import blocks_being_built

SCRIPT = "forms.js"


class Notice(str):
    """A message that a field's `write` returns for the person. It becomes the form's `notice`."""


@dataclass(frozen=True)
class FieldRequest:
    """What a field's functions are told about the read or the write that they serve."""

    caller: Caller
    scope: str  # the value of the form's scope, such as a conversation's or a voice's id
    stored: Any = None  # in a write: the stored value that is about to be replaced
    answer: str | None = None  # in a write: the person's choice after `write` raised a question
    options: Sequence[Any] = ()  # in a write: the values of the form's options


@dataclass(frozen=True)
class FormField:
    """A component, with the functions that `Form.add` describes."""

    component: Any
    read: Callable[[FieldRequest], Any]
    write: Callable[[FieldRequest, Any], object]
    tidy: Callable[[FieldRequest, Any], Any]

    @property
    def is_text(self) -> bool:
        return isinstance(self.component, gr.Textbox | gr.Code)


class Form:
    """A group of fields that are read together. The page needs a `Conversation` before it."""

    def __init__(self, name: str, scope: Any = None, conflict: str = "") -> None:
        """Begin a form, whose name is one word that no other form of the page has.

        `scope` is a component whose value says what the fields are about. Each value has its own
        drafts. `conflict` replaces the usual message when another tab has changed a field. That
        message quotes the other value, so give this if values are too long to quote.
        """
        self._name = name
        self._scope = scope or gr.Textbox("", visible=False)
        self._conflict = conflict
        self._fields: list[FormField] = []
        self._save_count = gr.Number(0, visible=False)
        #: This holds the Notice of the last save, for the events that follow it.
        self.notice = gr.Textbox("", visible=False)

    def add(
        self,
        component: Any,
        read: Callable[[FieldRequest], Any],
        write: Callable[[FieldRequest, Any], object],
        tidy: Callable[[FieldRequest, Any], Any] = lambda _request, value: value,
    ) -> None:
        """Show a component, which was made with a value and `render=False`, and its state.

        `read` returns the stored value. `write` stores a value, or refuses it with a CsmError. A
        ConflictError asks a question, and `write` is called again with the answer. `tidy` returns
        a value as it would be read back, so that a repeated write isn't taken for a conflict.
        """
        element_id = self._element_id(len(self._fields))
        with gr.Column(elem_id=element_id, elem_classes="field", min_width=180):
            component.render()
            show_status = js_notify(SCRIPT, "showStatus", element_id)
            new_note(js_on_load=f"({show_status})(element)")
        self._fields.append(FormField(component, read, write, tidy))

    def connect(
        self,
        refreshes: Sequence[Trigger],
        button: gr.Button | None = None,
        discard: gr.Button | None = None,
        options: Sequence[Any] = (),
    ) -> Trigger:
        """Wire the fields, which read the store again on `refreshes`.

        A field is saved when it loses the focus, or only by `button` if there is one. `discard`
        drops the unsaved edits. `options` are components whose values are passed to `write`. The
        browser keeps those values per scope, until that scope is saved. The returned trigger
        fires after each save.
        """
        conversation = Conversation.of(blocks_being_built())
        if self._name in conversation.forms:
            raise ValueError(f"The page has two forms called {self._name!r}.")
        conversation.forms[self._name] = self
        components = [field.component for field in self._fields]
        description = {
            "name": self._name,
            "hasButton": button is not None,
            "fields": [self._describe(index) for index in range(len(self._fields))],
            "options": [option.value for option in options],
        }

        def notify(triggers: list[Trigger], function: str, *arguments: object) -> None:
            in_browser(triggers, js_notify(SCRIPT, function, description, *arguments))

        _sync_on_change(conversation, [self._scope, *components, *options])
        in_browser(
            conversation.sync_forms,
            js_call(SCRIPT, "syncForm", description),
            [self._scope, *components, *options],
            [*components, *options, self.notice, self._save_count],
        )
        notify(list(refreshes), "refresh")
        if discard:
            notify([discard.click], "discard")
        for index, component in enumerate(components):
            if button:
                notify([button.click], "save", index)
            elif isinstance(component, gr.Textbox):
                notify([component.submit], "save", index)
        return self._save_count.change

    def read(self, request: FieldRequest) -> list[Any]:
        """Return each field's stored value, or its initial value if the scope doesn't exist."""
        try:
            return [field.read(request) for field in self._fields]
        except NotFoundError:
            return [field.component.value for field in self._fields]

    def save(
        self, request: FieldRequest, index: int, value: Any, was: Any, unanswered: Sequence[Any]
    ) -> tuple[Any, str]:
        """Save a field, and return what it holds now and any Notice.

        `was` is what the field held when the typing began. `unanswered` are values sent earlier
        with no reply, which may have been stored. `check_seen` uses both to detect a conflict.
        """
        if not 0 <= index < len(self._fields):
            raise NotFoundError("The studio has no such field. Reload the page.")
        field = self._fields[index]
        sent = [value, *unanswered]
        if field.is_text and not all(isinstance(text, str) for text in sent):
            raise InputError("This field takes text.")
        request = replace(request, stored=field.read(request))
        try:
            check_seen(request.stored, was, sent, lambda one: field.tidy(request, one))
        except ConflictError as error:
            raise ConflictError(self._conflict or str(error), error.choices) from None
        result = field.write(request, value)
        notice = result if isinstance(result, Notice) else ""
        return field.read(request), notice

    def _element_id(self, index: int) -> str:
        return f"field-{self._name}-{index}"

    def _describe(self, index: int) -> dict[str, Any]:
        """Describe a field for forms.js."""
        field = self._fields[index]
        return {
            "elementId": self._element_id(index),
            "initial": field.component.value,
            "isText": field.is_text,
        }


def keep_typed(
    name: str, conversation: Conversation, components: Sequence[Any], scope: Any = None
) -> Trigger:
    """Keep the values of components that nothing saves, through a reload or a closed tab.

    With a `scope` component, a separate set of values is kept for each value of `scope`. The
    returned trigger fires when kept values have been restored.
    """
    scope = scope or gr.Textbox("", visible=False)
    restore_count = gr.Number(0, visible=False)
    initial = [component.value for component in components]
    _sync_on_change(conversation, [scope, *components])
    in_browser(
        conversation.sync_forms,
        js_call(SCRIPT, "syncKeptValues", name, initial),
        [scope, *components],
        [*components, restore_count],
    )
    return restore_count.change


def _sync_on_change(conversation: Conversation, components: Sequence[Any]) -> None:
    """Have forms.js look at the widgets when the page starts, and whenever one of them changes."""
    changes = [component.change for component in components]
    in_browser([conversation.start, *changes], js_notify(SCRIPT, "requestSync"))
