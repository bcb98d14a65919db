"""Gradio's fields, saved as the conversation's are: each is saved, saving, unsaved or in conflict.

The browser keeps what was typed (forms.js), with what each field held before. One event compares
both with the store, and so loads, saves and follows other tabs.
"""

import json
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from weakref import WeakValueDictionary

import gradio as gr
from pydantic import ValidationError

from csm_core.errors import ConflictError, CsmError
from csm_core.studio.conversation.fields import KEEP_MINE, check_seen
from csm_core.studio.conversation.values import new_id
from csm_core.web.assets import js_call
from csm_core.web.components import Conversation
from csm_core.web.events import Caller, Updates, in_browser, new_note, note, on

USE_THEIRS = "Use theirs"
SAVED = note("Saved")
_locks: WeakValueDictionary[str, Any] = WeakValueDictionary()  # by workspace


class Notice(str):
    """What writing a field has to tell the person."""


@dataclass(frozen=True)
class FieldRequest:
    caller: Caller
    scope: str  # the conversation or voice that the form is about
    stored: Any = None
    answer: str | None = None  # to a question that writing has raised
    options: Sequence[Any] = ()  # the values of the components that say how to write


@dataclass(frozen=True)
class Field:
    component: Any
    read: Callable[[FieldRequest], Any]
    write: Callable[
        [FieldRequest, Any], object
    ]  # a Notice that it returns goes into the form's answer
    tidy: Callable[[Any], Any]  # a value as it would be read back
    state: gr.HTML
    choice: gr.Radio

    def saying(self, state: str, choices: dict[str, str] | None = None) -> Updates:
        offered = gr.update(choices=[*(choices or {}).items()], visible=bool(choices))
        return {self.state: state, self.choice: offered}


@dataclass
class LastWrite:
    """A tab's own, of one field. It may not know of it, as answers get lost and events overlap."""

    over: Any = None  # what the tab had seen of the store
    sent_at: float = 0  # by the tab's clock
    now: dict[str, Any] | None = None  # what the tab is told

    def explains(self, seen: Any, stored: Any) -> bool:
        """Whether it alone is why the store differs from what the tab has seen."""
        return bool(self.now and self.over == seen != stored == self.now["stored"])

    def covers(self, value: Any, sent_at: float) -> bool:
        """Whether it wrote this value, or a later one."""
        return bool(self.now and self.now["shown"] == value) or sent_at < self.sent_at


@lru_cache(256)
def _last_write(*field: object) -> LastWrite:
    return LastWrite()


class Form:
    def __init__(self, name: str, scope: Any = None, conflict: str = "") -> None:
        """`conflict` is said in the place of another tab's value, if that would be too long."""
        self._name, self._conflict, self._fields = name, conflict, list[Field]()
        self._scope = scope or gr.Textbox("", visible=False)
        self._has_button = False
        self.answer = gr.Textbox("", visible=False)  # what has been saved, and what is to be shown

    def add(
        self,
        component: Any,
        read: Callable[[FieldRequest], Any],
        write: Callable[[FieldRequest, Any], object],
        tidy: Callable[[Any], Any] = lambda value: value,
    ) -> None:
        """Shows a component, made with a value and `render=False`, and its state."""
        with gr.Column(
            elem_id=f"field-{self._name}-{len(self._fields)}", elem_classes="field", min_width=180
        ):
            component.render()
            state = new_note()
            choice = gr.Radio(label="What should happen?", visible=False)
        self._fields.append(Field(component, read, write, tidy, state, choice))

    def connect(
        self,
        refreshes: Sequence[Any],
        button: gr.Button | None = None,
        discard: gr.Button | None = None,
        options: Sequence[Any] = (),
    ) -> Any:
        """A field is saved when it is left, or else by the button. Returns the event that saves."""
        self._has_button = bool(button)
        boxes, states = [f.component for f in self._fields], [f.state for f in self._fields]
        choices = [field.choice for field in self._fields]
        initial = [box.value for box in boxes]
        form = {"name": self._name, "hasButton": bool(button), "initial": initial}

        def js(function: str, *more: object) -> str:
            return js_call("forms.js", function, form, *more)

        restores = [self._scope.change, *refreshes]
        in_browser(restores, js("restore"), [self._scope, *boxes], [*boxes, *states])
        saves = [*refreshes, *(choice.input for choice in choices)]
        if discard:
            in_browser(discard.click, f"() => {[USE_THEIRS] * len(boxes)}", [], choices)
            saves.append(discard.click)
        for index, box in enumerate(boxes):
            if is_typed := isinstance(box, gr.Textbox | gr.Code):
                # Not on `input`, which comes before the value has changed.
                in_browser(box.change, js("type", index), boxes, [states[index], choices[index]])
            commits = (
                [button.click] if button else [box.blur, box.submit] if is_typed else [box.change]
            )
            in_browser(commits, js("commit", index), boxes, [states[index]])
            saves += commits
        event = on(
            saves,
            self._save,
            [self.answer, *boxes, *choices, *options],
            [self.answer, *choices, *states],
            js=js("gather"),
            trigger_mode="always_last",
            api_name=f"page_{self._name}",
        )
        in_browser(event.success, js("follow"), [self.answer, *boxes], [*boxes, *states])
        in_browser(event.failure, js("fail"), boxes, states)
        return event

    def _save(self, caller: Caller, gathered: str, *inputs: Any) -> Updates:
        memory, count = json.loads(gathered), len(self._fields)
        scope, saved, replaced = memory["scope"], [], []
        updates: Updates = {}
        with _locks.setdefault(caller.workspace.key, threading.Lock()):
            for index, (field, seen) in enumerate(zip(self._fields, memory["seen"], strict=True)):
                value, choice = inputs[index], inputs[count + index]
                request = FieldRequest(
                    caller,
                    scope,
                    field.read(FieldRequest(caller, scope)),
                    choice,
                    inputs[2 * count :],
                )
                last = _last_write(caller.workspace.key, caller.page, memory["id"], index)
                is_behind = last.explains(seen["stored"], request.stored)
                was = request.stored if is_behind else seen["stored"]
                is_pressed = self._has_button and memory["finished"][index]
                is_untouched = value == seen["shown"] and not (is_behind or is_pressed)
                if is_untouched or choice == USE_THEIRS:
                    # A field that saves itself keeps the person's own spelling of what is stored.
                    known = value if self._has_button else seen["stored"]
                    if is_replaced := choice or request.stored != known:
                        replaced.append((index, value, request.stored))
                    updates |= field.saying(
                        SAVED if seen.get("isSaved") and not is_replaced else ""
                    )
                elif is_behind and last.covers(value, memory["sentAt"]):
                    updates |= field.saying(SAVED)
                    saved.append((index, last.now))
                elif not memory["finished"][index]:
                    updates |= field.saying(note("Unsaved"))
                elif isinstance(written := self._write(field, request, value, was), dict):
                    updates |= written
                    if choice == KEEP_MINE:  # which then needn't be asked again
                        saved.append((index, {"shown": seen["shown"], "stored": request.stored}))
                else:
                    updates |= field.saying(SAVED)
                    last.over, last.sent_at = seen["stored"], memory["sentAt"]
                    last.now = {
                        "shown": value,
                        "stored": field.read(request),
                        "isSaved": True,
                        "said": written,
                    }
                    saved.append((index, last.now))
                    if self._has_button and last.now["stored"] != value:  # now, and not mid-edit
                        replaced.append((index, value, last.now["stored"]))
                if choice:  # only then, since one may have been made while this ran
                    updates[field.choice]["value"] = None
        answer = {"id": new_id(), "scope": scope, "saved": saved, "replaced": replaced}
        return updates | {self.answer: json.dumps(answer)}

    def _write(self, field: Field, request: FieldRequest, value: Any, was: Any) -> Updates | Notice:
        """Updates show that it is refused."""
        try:
            if request.answer != KEEP_MINE:
                check_seen(request.stored, was, field.tidy(value))
            said = field.write(request, value)
        except (CsmError, ValidationError) as error:
            cause = str(error) if isinstance(error, CsmError) else f"{error.errors()[0]['msg']}."
            choices = error.choices if isinstance(error, ConflictError) else {}
            if KEEP_MINE in choices:
                choices = {KEEP_MINE: KEEP_MINE, USE_THEIRS: USE_THEIRS}
                return field.saying(note(f"In conflict. {self._conflict or cause}", True), choices)
            return field.saying(note(f"Unsaved. {cause}", True), choices)
        return said if isinstance(said, Notice) else Notice()


def keep_typed(name: str, conversation: Conversation, components: Sequence[Any]) -> Any:
    """For fields that nothing saves until they are sent. Returns the event that restores them."""
    js = js_call("forms.js", "keepValues", name)
    in_browser([component.change for component in components], js, components)
    restore = js_call("forms.js", "restoreValues", name)
    return conversation.start(None, [*components], [*components], js=restore)
