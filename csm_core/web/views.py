"""A conversation, and what the next line would hear of it, as the page's scripts want them."""

from typing import Any

from csm_core.engine.engine import Engine
from csm_core.rates import SAMPLE_RATE
from csm_core.studio.hearing import Hearing
from csm_core.studio.performance import context_room
from csm_core.studio.records import Conversation, Settings, Take
from csm_core.studio.staleness import Staleness
from csm_core.studio.store.conversations import Snapshot

Json = dict[str, Any]


def changes(snapshot: Snapshot, settings: Settings) -> Json:
    """Only the turns and takes that the page hasn't seen."""
    conversation, changed = snapshot.conversation, snapshot.changed
    staleness, turns = Staleness(conversation, settings.pronunciations), conversation.in_order()
    takes = conversation.takes.values()
    new = {key[5:] for key in changed} | {t.turn for t in takes if f"take:{t.id}" in changed}
    views: Json = {
        turn.id: turn.model_dump()
        | {"text": conversation.text_of(turn), "toSay": staleness.to_say(turn), "takes": []}
        for turn in turns
        if turn.id in new
    }
    for take in takes:
        if take.turn in views:
            views[take.turn]["takes"].append(_take(take))
    return {
        "id": conversation.id,
        "revision": snapshot.revision,
        "title": conversation.title,
        "speakers": [
            {
                "name": s.name,
                "voice": s.voice and s.voice.name,
                "ownId": s.own_voice and s.own_voice.speaker_id,
            }
            for s in conversation.speakers
        ],
        "order": conversation.order,
        "turns": views,
        # Why each turn needs speaking: "unspoken", or what has changed since its take.
        "needs": {
            turn.id: staleness.of(turn, conversation.takes[turn.chosen])
            if turn.chosen
            else "unspoken"
            for turn in turns
            if staleness.needs_speaking(turn)
        },
        "steps": snapshot.next_steps,
    }


def _take(take: Take) -> Json:
    return take.model_dump() | {"seconds": take.samples / SAMPLE_RATE, "failed": take.failed}


def context(conversation: Conversation, settings: Settings, engine: Engine, speaker: int) -> Json:
    hearing = Hearing(conversation, settings, engine, speaker)
    latest = max(
        (t for t in conversation.takes.values() if t.generation), key=lambda t: t.made, default=None
    )

    def tokens(number: int, text: str) -> list[str]:
        ids = engine.tokenizer.encode(f"[{number}]{text}")
        return [engine.tokenizer.decode([token], skip_special_tokens=False) for token in ids]

    return {
        "rows": sum(candidate.rows for candidate in hearing.candidates),
        "room": context_room(engine)[0],
        "codebooks": engine.config.codebooks,
        "references": [turn for turn in hearing.references if turn],
        "heard": [
            {
                "turn": unit.turn,
                "speaker": unit.speaker,
                "tokens": tokens(hearing.ids[unit.speaker], unit.text),
                "frames": unit.frames,
            }
            for unit in hearing.heard
        ],
        "latest": latest and latest.generation and latest.generation.model_dump(),
    }
