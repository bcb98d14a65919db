"""Finds Chromium for the browser tests."""

import os
import shutil
from pathlib import Path

NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
ON_A_MAC = "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"

# Has a page list each sound that it starts. `heard` is when, in seconds since 1970.
NOTE_SOUNDS = """
    window.played = [];
    performance.setResourceTimingBufferSize(9999);
    const start = AudioBufferSourceNode.prototype.start;
    AudioBufferSourceNode.prototype.start = function (when, ...rest) {
      const heard = Date.now() / 1000 + when - this.context.currentTime;
      played.push({ when, heard, samples: this.buffer.length });
      start.call(this, when, ...rest);
    };"""


def find(playwright):
    named = (os.environ.get("CHROMIUM", ""), *NAMES, ON_A_MAC)
    paths = [*map(shutil.which, named), playwright.chromium.executable_path]
    return next((path for path in paths if path and Path(path).exists()), None)
