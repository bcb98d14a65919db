"""Kills the server at random moments of edits and speech, and looks for all that it acknowledged.

python -m tools.measure.crashes [--kills N]
"""

import argparse
import io
import multiprocessing
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import httpx
import pyloudnorm  # noqa: F401 (or each server would spend its life importing it)
import soundfile
import torch

from csm_core.studio.studio import Studio
from csm_core.synthesis.loader import ModelLoader
from csm_core.synthesis.model_spec import ModelSpec
from csm_core.web.server import Address, serve
from harness.client import Client
from harness.server import eventually, free_port


class Writer:
    """Changes a conversation until the server dies, and knows which texts it must then hold."""

    def __init__(self, client: Client, seed: int) -> None:
        self.id, self.random = client.new(), Random(seed)
        self.acknowledged: list[str] = []
        self.attempted: list[str] = []
        self.changes = 0
        self.spoken: set[str] = set()  # the turns that were shown with a take

    def work(self, client: Client) -> None:
        with suppress(httpx.TransportError):
            while True:
                self.change(client)

    def change(self, client: Client) -> None:
        raise NotImplementedError

    def acknowledge(self) -> None:
        self.changes += self.acknowledged != self.attempted
        self.acknowledged = self.attempted

    def wait_for_a_change(self) -> None:
        before = self.changes
        eventually(lambda: self.changes > before)

    def verify(self, client: Client) -> None:
        turns = client.turns(self.id)
        texts = [turn["text"] for turn in turns]
        assert texts in (self.acknowledged, self.attempted), f"{self.acknowledged} became {texts}"
        self.acknowledged = self.attempted = texts
        for turn in turns:
            assert turn["chosen"] or turn["id"] not in self.spoken, "a take was lost"
            if not turn["chosen"]:
                continue
            (take,) = (take for take in turn["takes"] if take["id"] == turn["chosen"])
            file = client.get(f"/studio/files/{take['audio']}").raise_for_status().content
            assert len(soundfile.read(io.BytesIO(file))[0]) == take["samples"]


class Editor(Writer):
    def change(self, client: Client) -> None:
        turns, text = client.turns(self.id), f"Change {self.changes}"
        if self.random.randrange(12) >= len(turns):
            noise = [self.random.uniform(-0.5, 0.5) for _ in range(12_000)]
            soundfile.write(clip := io.BytesIO(), noise, 24_000, format="WAV")
            self.attempted = [*self.acknowledged, text]
            client.record(self.id, clip.getvalue(), transcript=text).raise_for_status()
        else:
            (first, *rest), turn = self.acknowledged, turns[0]["id"]
            typed = {"target": turn, "value": text, "was": first}
            method, route, fields, self.attempted = self.random.choice(
                [
                    ("PUT", "fields/text", typed, [text, *rest]),
                    ("POST", f"turns/{turn}/move", {"by": len(rest)}, [*rest, first]),
                    ("POST", "turns/delete", {"turns": [turn]}, rest),
                ]
            )
            client.call(method, f"conversations/{self.id}/{route}", **fields)
        self.acknowledge()


class Talker(Writer):
    def change(self, client: Client) -> None:
        text = self.random.choice(["Yes.", "No.", "Hello."])
        self.attempted = [*self.acknowledged, text]
        for event in client.speak(self.id, text):
            self.acknowledge()
            for view in (event.get("changes") or {}).get("turns", ()):
                assert not view["failure"], view
                if view["turn"]["chosen"]:
                    self.spoken.add(view["turn"]["id"])


def run(folder: Path, kills: int) -> list[Writer]:
    torch.set_num_threads(1)  # a fork doesn't get its parent's threads
    studio, random, writers = Studio(ModelLoader(ModelSpec("practice")), folder), Random(0), []
    studio.models.load()  # once, so that each server starts in a moment
    studio.owner().change_settings(check=False)
    for left in range(kills, -1, -1):
        address = Address(port=free_port())
        server = multiprocessing.get_context("fork").Process(target=serve, args=(studio, address))
        server.start()
        with ThreadPoolExecutor() as pool:
            try:
                client = _connect(f"http://127.0.0.1:{address.port}")
                writers = writers or [Editor(client, 1), Talker(client, 2)]
                for writer in writers:
                    writer.verify(client)
                working = [pool.submit(writer.work, client) for writer in writers if left]
                if left:
                    writers[0].wait_for_a_change()
                time.sleep(random.uniform(0, 1.5))
            finally:
                server.kill()
                server.join()
        client.close()
        for work in working:
            work.result()
    return writers


def _connect(url: str) -> Client:
    def attempt() -> Client | None:
        with suppress(httpx.TransportError):
            return Client(url)

    return eventually(attempt)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    kills = parser.parse_args().kills
    with TemporaryDirectory() as folder:
        editor, talker = run(Path(folder), kills)
    kept = f"{editor.changes} edits, {talker.changes} lines and {len(talker.spoken)} takes"
    print(f"{kills} kills: none of {kept} was lost")


if __name__ == "__main__":
    main()
