"""Every face assembles a line in the same way."""

from pathlib import Path

import gradio_client
import httpx

from csm_core.synthesis.request import SpanResult
from harness.client import Client
from harness.server import serving

LINE = "My SQL friend has 2 little children."


def test_the_page_the_commands_and_the_apis_give_the_same_codes(studio, run, monkeypatch):
    synthesizer, spoken = studio.models.synthesizer(), []
    synthesize = synthesizer.synthesize

    def noting(request):
        for event in synthesize(request):
            if isinstance(event, SpanResult):
                context = [turn.codes.tolist() for turn in request.turns[:-1]]
                spoken.append((event.span.text, context, event.codes.tolist()))
            yield event

    monkeypatch.setattr(synthesizer, "synthesize", noting)
    # Hot enough that any difference in the prompt, the sampling or the seed would show.
    studio.owner().change_settings(
        check=False, temperature=2.5, top_k=9, pronunciations={"SQL": "old"}
    )
    with serving(studio) as url:
        page, gradio = Client(url), gradio_client.Client(url, verbose=False)
        for seed in (7, 8):
            conversation = page.new()
            speaker = page.speaker(conversation, 1)
            page.call("PUT", f"conversations/{conversation}/speakers/{speaker}/voice", voice="John")
            list(page.speak(conversation, LINE, speaker=speaker, seed=seed))
        asked = {"input": LINE, "voice": "John", "seed": 7, "speaker": 5}
        httpx.post(url + "v1/audio/speech", json=asked, timeout=60).raise_for_status()
        gradio.predict(LINE, "John", 7, api_name="/speak")
        assert gradio.predict("SQL", api_name="/spoken_form") == "old"
        gradio.close()
    Path("s.txt").write_text(f"John: {LINE}")
    run("say", LINE, "--speaker", "John", "--seed", 7, "--no-check", "-o", "a.wav")
    run("render", "s.txt", "--seed", 7, "--no-check", "-o", "b.wav")

    first, other_seed, *others = spoken
    assert (first[0], first == other_seed) == ("My old friend has two little children.", False)
    assert others == [first] * 4
