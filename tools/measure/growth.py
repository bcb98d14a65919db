"""What an edit and one more line cost in a long conversation and in a short one, over HTTP.

python -m tools.measure.growth
"""

import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from csm_core.studio.conversation import edits
from csm_core.studio.conversation.values import new_id
from csm_core.studio.studio import Studio
from csm_core.studio.voices.library import built_in_voices, transcript_beside
from csm_core.synthesis.loader import ModelLoader
from csm_core.synthesis.model_spec import ModelSpec
from harness.client import Client
from harness.desk import Desk
from harness.server import serving
from tools.measure.page import fill

SIZES = (50, 4950)  # which leaves room for the lines
ROUNDS = 25


class Tab:
    def __init__(self, client: Client, desk: Desk) -> None:
        self.client, self.desk, self.path = client, desk, f"conversations/{desk.id}"
        self.cursor = client.call("GET", self.path)["cursor"]
        self.seconds: dict[str, list[float]] = defaultdict(list)

    def edit(self, what: str, method: str, route: str, **fields: object) -> None:
        started = time.perf_counter()
        answer = self.client.call(method, f"{self.path}/{route}?cursor={self.cursor}", **fields)
        self.seconds[what].append(time.perf_counter() - started)
        self.cursor = answer.get("changes", answer)["cursor"]

    def round(self, number: int) -> None:
        turn = self.desk.now.in_order()[number + 1]
        was = self.desk.now.text_of(turn)
        self.edit("a text edit", "PUT", "fields/text", target=turn.id, value="Other.", was=was)
        self.edit("a move", "POST", f"turns/{turn.id}/move", by=1)
        self.edit("a deletion", "POST", "turns/delete", turns=[turn.id])
        self.edit("an undo", "POST", "history/undo")
        started = time.perf_counter()
        self.edit(
            "typing a line",
            "POST",
            "lines",
            text="Good morning my friend.",
            speaker=turn.speaker,
            seed=1,
        )
        while self.desk.queue:
            time.sleep(0.005)
        self.seconds["that line, spoken and stored"].append(time.perf_counter() - started)


def fill_with_recordings(desk: Desk, turns: int) -> None:
    """Add recorded turns that share one sound, and a spoken line that follows their voice."""
    clip = built_in_voices()["John"]
    first = desk.record(0, clip, transcript_beside(clip))
    (take,) = desk.chosen
    with desk.workspace.conversations.land(desk.id) as conversation:
        for _ in range(2, turns):
            turn = first.continuation()
            edits.insert(conversation, turn)
            edits.add_take(conversation, take.replace(id=new_id(), turn=turn.id))
    desk.speak("Good morning.")


def compare(studio: Studio, url: str, fill_desk: Callable[[Desk, int], None]) -> None:
    tabs = []
    for size in SIZES:
        desk = Desk(studio, studio.owner())
        studio.owner().change_settings(check=False)
        fill_desk(desk, size)
        tabs.append(Tab(Client(url), desk))
    for number in range(ROUNDS):
        for tab in tabs:
            tab.round(number)
    for what in tabs[0].seconds:
        short, long = (1000 * median(tab.seconds[what]) for tab in tabs)
        print(f"  {what}: {short:.1f} ms at {SIZES[0]} turns, {long:.1f} at {SIZES[1]}", end="")
        print(f", or {long / short:.2f} times")


def main() -> None:
    with TemporaryDirectory() as folder:
        studio = Studio(ModelLoader(ModelSpec("practice")), Path(folder))
        studio.models.load()
        with serving(studio) as url:
            print("Generated turns")
            compare(studio, url, fill)
            print("Recorded turns")
            compare(studio, url, fill_with_recordings)
        studio.close()


if __name__ == "__main__":
    main()
