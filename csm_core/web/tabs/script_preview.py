"""The Script tab's preview, which says how a script is read and lets the person correct that."""

import json
from collections.abc import Sequence
from typing import Any, Literal

import gradio as gr
from pydantic import Json, TypeAdapter

from csm_core.text.script.speakers import SpeakerCorrections, Verdict, speaker_key, speaker_keys
from csm_core.text.script.state import NARRATOR
from csm_core.text.script.summary import Script, lines_in_words
from csm_core.web.assets import js_call
from csm_core.web.events import Updates, in_browser, new_note

Action = Literal["is_speaker", "merge", "leave_out", "no_speaker"]
#: What a person has chosen in one dropdown: the label, the action, and for a merge the other name.
#: The browser holds it as JSON text, and keeps a list of them, in which a label's last one counts.
Choice = tuple[str, Action, str]
CHOICES = TypeAdapter(list[Json[Choice]])
#: Gradio reports an input whenever a dropdown is left, so this marks the value that it came with.
UNCHANGED = "unchanged "

SPEAKERS_AT_ONCE = 12
#: Each answer's value is a format. With none, lines that have no names are the narrator's.
WHO_SPEAKS = [("One narrator", ""), ("Two speakers, by turns", "bare")]


def corrections_from(sent: object) -> SpeakerCorrections:
    """Return the corrections that the browser's list of choices amounts to."""
    latest = {speaker_key(choice[0]): choice for choice in CHOICES.validate_python(sent or [])}

    def names_with(wanted: Action) -> list[str]:
        return [name for name, action, _ in latest.values() if action == wanted]

    return SpeakerCorrections(
        merge={name: target for name, action, target in latest.values() if action == "merge"},
        leave_out=names_with("leave_out"),
        no_speaker=names_with("no_speaker"),
        is_speaker=names_with("is_speaker"),
    )


class Preview:
    """Shows a script's summary, the question about bare lines, and a dropdown for each speaker."""

    def __init__(self) -> None:
        self.summary = new_note()
        self.who_speaks = gr.Radio(
            WHO_SPEAKS,
            value="",
            label="These lines have no names. Who says them?",
            visible=False,
        )
        with gr.Row(elem_classes="speakers"):
            self._dropdowns = [
                gr.Dropdown([], filterable=False, interactive=True, visible=False, min_width=210)
                for _ in range(SPEAKERS_AT_ONCE)
            ]
        #: Its value is the index of the first speaker who is shown.
        self.first_shown = gr.Radio([("1", 0)], value=0, label="More speakers", visible=False)
        #: This holds the list of choices, for `corrections_from`.
        self.choices = gr.JSON([], visible=False)

        add_choice = js_call("frame.js", "addChoice", UNCHANGED)
        for dropdown in self._dropdowns:
            in_browser(dropdown.input, add_choice, [self.choices, dropdown], [self.choices])

    @property
    def outputs(self) -> list[Any]:
        return [self.summary, self.who_speaks, self.first_shown, *self._dropdowns]

    def hidden(self) -> Updates:
        """Return the updates that show nothing."""
        updates: Updates = {output: gr.update(visible=False) for output in self.outputs}
        updates[self.summary] = ""
        return updates

    def showing(
        self, script: Script, corrections: SpeakerCorrections, summary: str, first_shown: object
    ) -> Updates:
        """Return the updates that show this script's speakers below a summary, which is HTML."""
        updates = self.hidden()
        updates[self.summary] = summary
        is_bare = script.format == "bare"
        if script.may_alternate or is_bare:
            updates[self.who_speaks] = gr.update(visible=True, value="bare" if is_bare else "")

        found = script.found
        starts = range(0, len(found), SPEAKERS_AT_ONCE)
        first = next((start for start in starts if start == first_shown), 0)
        groups = [(f"{s + 1} to {min(s + SPEAKERS_AT_ONCE, len(found))}", s) for s in starts]
        updates[self.first_shown] = gr.update(visible=len(groups) > 1, choices=groups, value=first)

        is_only_a_narrator = len(found) == 1 and not found[0].has_label
        if not is_only_a_narrator:
            targets = _merge_targets(found, corrections)
            for dropdown, verdict in zip(self._dropdowns, found[first:], strict=False):
                updates[dropdown] = _dropdown_for(verdict, targets, corrections)
        return updates


def _merge_targets(found: Sequence[Verdict], corrections: SpeakerCorrections) -> list[str]:
    """Return the names of those who may get another's lines: the speakers who keep their own."""
    names = [verdict.name for verdict in found if verdict.outcome != "no speaker"]
    if speaker_key(NARRATOR) not in speaker_keys(names):
        names.append(NARRATOR)
    without_lines = speaker_keys([*corrections.merge, *corrections.leave_out])
    return [name for name in names if speaker_key(name) not in without_lines]


def _dropdown_for(verdict: Verdict, targets: list[str], corrections: SpeakerCorrections) -> Any:
    """Return the update that offers each correction of one label, with the present one chosen."""
    name = verdict.name
    key = speaker_key(name)

    def choice(action: Action, target: str = "") -> str:
        return json.dumps([name, action, target])

    is_none = verdict.outcome == "no speaker" or key in corrections.denied
    chosen = choice("no_speaker" if is_none else "is_speaker")
    others = [target for target in targets if speaker_key(target) != key]
    if key in speaker_keys(corrections.leave_out):
        chosen = choice("leave_out")
    elif target := corrections.merge_targets.get(key):
        chosen = choice("merge", target)
        others = list(dict.fromkeys([*others, target]))

    offers = [("Is a speaker", choice("is_speaker"))]
    offers.append(("Leave their lines out", choice("leave_out")))
    if verdict.has_label:
        offers.append(("Is no speaker", choice("no_speaker")))
    offers += [(f"Merge with {other}", choice("merge", other)) for other in others]

    # Gradio reads `info` as Markdown, so it holds none of the script's own words.
    verdict_words = "**Doubtful:**" if verdict.outcome == "doubtful" else "Not taken for a speaker:"
    return gr.update(
        visible=True,
        label=f"{name} ({lines_in_words(verdict.lines)})",
        info=f"{verdict_words} {verdict.reason}" if verdict.reason else "",
        choices=[(text, UNCHANGED + value if value == chosen else value) for text, value in offers],
        value=UNCHANGED + chosen,
    )
