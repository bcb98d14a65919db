"""Gives a script's lines the takes that earlier renders made of them."""

from collections import defaultdict

from csm_core.studio.conversation import edits
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.records import Speaker
from csm_core.studio.conversation.take import StoredTake
from csm_core.studio.store.files import Files

Stock = dict[str, list[StoredTake]]  # by the text of their turns


def reuse_takes(conversation: Conversation, earlier: list[Conversation], files: Files) -> None:
    """`earlier` has the latest first."""
    ids = {t.chosen: t.line_id for run in reversed(earlier) for t in run.in_order() if t.line_id}
    known = set(ids.values())
    for speaker in conversation.speakers:
        turns = [turn for turn in conversation.in_order() if turn.speaker == speaker.id]
        texts = {turn.text for turn in turns}
        stocks = [_stock(run, speaker, texts) for run in earlier]
        stocks.sort(key=len, reverse=True)
        if not (speaker.voice or speaker.own_voice):  # each run has invented another for them
            stocks = stocks[:1]
        # Lines that say the same keep their own takes: first those whose ids are known.
        for turn in sorted(turns, key=lambda turn: turn.line_id not in known):
            found = [take for stock in stocks for take in stock.get(turn.text, ())]
            for take in sorted(found, key=lambda take: ids.get(take.id, "") != turn.line_id):
                if (
                    take.generation
                    and take.id not in conversation.takes
                    and files.is_whole(take.audio)
                ):
                    edits.add_take(conversation, take.replace(turn=turn.id, speaker=speaker.id))
                    break


def _stock(run: Conversation, speaker: Speaker, texts: set[str]) -> Stock:
    stock: Stock = defaultdict(list)
    for turn in run.in_order():
        take = run.chosen(turn)
        if take and turn.text in texts and _sound(run.speaker(turn.speaker)) == _sound(speaker):
            stock[turn.text].append(take)
    return stock


def _sound(speaker: Speaker) -> object:
    """Equal for speakers who sound the same."""
    if speaker.voice:
        return speaker.voice.audio, speaker.voice.transcript
    return speaker.own_voice or speaker.name.casefold()
