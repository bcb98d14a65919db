"""A person at Talk's socket, with a microphone and a loudspeaker that tests and tools work."""

import base64
import json
import time
from contextlib import suppress

import numpy as np
from websockets.sync.client import connect

from csm_core.audio.samples import from_pcm16, to_pcm16
from csm_core.rates import SAMPLE_RATE

BLOCK = SAMPLE_RATE // 50


class Talker:
    def __init__(self, url, conversation, **options):
        address = f"{url.replace('http', 'ws', 1)}studio/conversations/{conversation}/talk"
        self.socket = connect(
            address, max_queue=None, max_size=None, proxy=None, **options
        ).__enter__()
        self.events, self.run, self.played = [], None, 0
        self.sound = np.zeros(0, np.float32)  # of the last answer

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def send(self, kind, **more):
        self.socket.send(json.dumps({"kind": kind} | more))

    def receive(self, seconds=0.0):
        deadline = time.monotonic() + seconds
        with suppress(TimeoutError):
            while True:
                event = json.loads(self.socket.recv(max(deadline - time.monotonic(), 0)))
                self.events.append(event | {"at": time.monotonic()})
                if event["kind"] == "sound":
                    if event["run"] != self.run:
                        self.run, self.sound, self.played = event["run"], self.sound[:0], 0
                    new = from_pcm16(base64.b64decode(event["pcm"]))
                    self.sound = np.concatenate([self.sound, new])

    def say(self, audio, in_real_time=False):
        started = time.monotonic()
        for at in range(0, len(audio), BLOCK):
            self.receive(in_real_time * (started + (at + BLOCK) / SAMPLE_RATE - time.monotonic()))
            self.socket.send(to_pcm16(audio[at : at + BLOCK]))

    def rest(self, seconds, in_real_time=False):
        hiss = np.random.default_rng(0).normal(0, 3e-4, round(seconds * SAMPLE_RATE))
        self.say(hiss, in_real_time)

    def play(self, samples=None):
        self.played = len(self.sound) if samples is None else samples
        self.send("played", run=self.run, samples=self.played)

    def until(self, kind, **fields):
        """The next such event. It and those before it are then forgotten."""
        deadline = time.monotonic() + 90
        while True:
            for index, event in enumerate(self.events):
                if event["kind"] == kind and fields.items() <= event.items():
                    del self.events[: index + 1]
                    return event
            assert time.monotonic() < deadline, (
                kind,
                fields,
                [e for e in self.events if "pcm" not in e],
            )
            self.receive(0.02)

    def hear_the_answer(self):
        self.until("sound", pcm="")
        self.play()
        self.until("status", phase="listening")
