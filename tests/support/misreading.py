"""Has the model say other words than it is given, as real ones sometimes do."""

from dataclasses import replace

from csm_core.synthesis.request import SpanRequest, SpanResult


def misread(monkeypatch, studio, wrong):
    synthesizer = studio.models.synthesizer()
    synthesize = synthesizer.synthesize

    def spoilt(request):
        spans = iter(request.spans)
        turns = [
            replace(t, text=wrong(t)) if isinstance(t, SpanRequest) else t for t in request.turns
        ]
        for event in synthesize(replace(request, turns=tuple(turns))):
            yield replace(event, span=next(spans)) if isinstance(event, SpanResult) else event

    monkeypatch.setattr(synthesizer, "synthesize", spoilt)
