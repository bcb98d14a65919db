"""The speech that `Studio.say` and `Studio.render` return."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from csm_core.errors import GenerationError
from csm_core.rates import Audio
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.phrases import quoted_turn
from csm_core.studio.conversation.staleness import Staleness
from csm_core.studio.conversation.timeline import PAUSE, Timeline
from csm_core.studio.export.mix import CAPTION_KINDS, Mix
from csm_core.studio.export.outputs import OutputFiles
from csm_core.studio.export.sound import SoundOptions
from csm_core.studio.store.files import Files
from csm_core.text.asides import Silence


class Speech:
    """Spoken lines, which can be saved in any format without being spoken again."""

    def __init__(self, staleness: Staleness, files: Files, inputs: Sequence[Path]) -> None:
        """`inputs` are the files of the script and the clips, which saving must never replace."""
        self._staleness = staleness
        self._files = files
        self._inputs = inputs

    @property
    def conversation(self) -> Conversation:
        return self._staleness.conversation

    @property
    def audio(self) -> Audio:
        """The whole mix, as float32 at 24 kHz."""
        return np.concatenate(list(self.chunks(SoundOptions())))

    @property
    def doubts(self) -> list[str]:
        """The problems that the checks still find in the takes, after any retakes."""
        doubts = []
        for turn in self.conversation.in_order():
            take = self.conversation.chosen(turn)
            if not take:
                continue
            for problem in take.problems:
                doubts.append(f"{quoted_turn(self.conversation, turn)}: {problem}")
        return doubts

    def chunks(self, finish: SoundOptions) -> Iterator[Audio]:
        """Yield the mix a part at a time, so that a long one takes little memory."""
        mix = Mix(Timeline(self.conversation), self._files, finish)
        return mix.chunks()

    def save(
        self,
        path: str | Path,
        *,
        rate: int = 24_000,
        level: bool = True,
        pause: float | str = PAUSE.amount,
        markers: bool = False,
    ) -> list[str]:
        """Write the mix as .wav, .flac, .mp3 or .opus, or its captions as .srt, .vtt or .txt."""
        path = Path(path).expanduser()
        is_captions = path.suffix[1:].lower() in CAPTION_KINDS
        outputs = OutputFiles(
            mix=None if is_captions else path,
            captions=path if is_captions else None,
            pause=Silence.parse(str(pause)),
            finish=SoundOptions.checked(rate, level, markers),
        )
        return self.write(outputs)

    def save_each(self, folder: str | Path, *, rate: int = 24_000, level: bool = True) -> list[str]:
        """Write a .wav file for each line into a folder, and a manifest of them."""
        finish = SoundOptions.checked(rate, level)
        return self.write(OutputFiles(each=Path(folder).expanduser(), finish=finish))

    def write(self, outputs: OutputFiles) -> list[str]:
        """Write files, and return notices of any turns that are missing from them or stale."""
        outputs.check()
        outputs.check_overwrites(self._inputs, self.conversation)
        return outputs.write(self._staleness, self._files)


class IncompleteError(GenerationError):
    """Some lines couldn't be spoken. `speech` holds all the others."""

    def __init__(self, message: str, speech: Speech) -> None:
        super().__init__(message)
        self.speech = speech
