"""Ties a component to one of the workspace's settings."""

from collections.abc import Callable
from typing import Any

from pydantic import ValidationError

from csm_core.errors import InputError
from csm_core.web.forms import FieldRequest, Form


def add_setting(
    form: Form,
    name: str,
    component: Any,
    show: Callable[[Any], Any] = lambda setting: setting,
    parse: Callable[[Any], Any] = lambda shown: shown,
    refusal: str = "This value can't be used. Choose another.",
) -> None:
    """Add a field for the setting of this name, whose default the component shows at first.

    `show` turns the setting into the component's value, and `parse` turns that back. `refusal`
    is the message for a value that the setting doesn't admit.
    """

    def read(request: FieldRequest) -> Any:
        settings = request.caller.workspace.settings()
        return show(getattr(settings, name))

    def write(request: FieldRequest, value: Any) -> None:
        try:
            request.caller.workspace.change_settings(**{name: parse(value)})
        except ValidationError:
            raise InputError(refusal) from None
        if name in ("whisper", "check"):  # A download that has failed gets another try.
            request.caller.studio.transcriber.retry()

    def tidy(_request: FieldRequest, value: Any) -> Any:
        return show(parse(value))

    form.add(component, read, write, tidy)
