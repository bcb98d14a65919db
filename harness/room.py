"""A room for Chromium: a microphone that the test speaks into, and that can hear the page."""

import base64

from csm_core.audio.samples import to_pcm16

ROOM = """(echo) => {
    const room = new AudioContext(), air = new GainNode(room), streams = [];
    const { connect } = AudioNode.prototype, { stop } = AudioBufferSourceNode.prototype;
    navigator.audioSession ??= { type: "auto" };
    navigator.mediaDevices.getUserMedia = async () => {
        // This is WebKit's rule, in its MediaDevices.cpp.
        if (!["auto", "play-and-record"].includes(navigator.audioSession.type)) {
            throw new DOMException("AudioSession category is not compatible with audio capture.");
        }
        await room.resume();
        return streams[streams.push(air.connect(room.createMediaStreamDestination()).stream) - 1];
    };
    window.isListening = () => streams.some((stream) => stream.active);
    window.sayAloud = (pcm) => {
        const samples = new Int16Array(Uint8Array.from(atob(pcm), (c) => c.charCodeAt(0)).buffer);
        const buffer = room.createBuffer(1, samples.length, 24000);
        buffer.copyToChannel(Float32Array.from(samples, (sample) => sample / 32768), 0);
        const source = new AudioBufferSourceNode(room, { buffer });
        source.connect(air);
        AudioScheduledSourceNode.prototype.start.call(source);
        window.saidAt = Date.now() / 1000;
        return new Promise((ended) => { source.onended = () => ended(saidAt); });
    };
    window.stops = [];
    AudioBufferSourceNode.prototype.stop = function () {
        stops.push(Date.now() / 1000);
        stop.call(this);
    };
    const taps = new Map();
    AudioNode.prototype.connect = function (to) {
        if (echo && to instanceof AudioDestinationNode) {
            if (!taps.has(to)) {
                taps.set(to, to.context.createMediaStreamDestination());
                room.createMediaStreamSource(taps.get(to).stream)
                    .connect(new DelayNode(room, { delayTime: 0.08 }))
                    .connect(new GainNode(room, { gain: echo }))
                    .connect(air);
            }
            connect.call(this, taps.get(to));
        }
        return connect.call(this, to);
    };
}"""


def enter(page, echo_decibels=None):
    page.evaluate(ROOM, 0 if echo_decibels is None else 10 ** (echo_decibels / 20))


def keep_busy(page):
    """Blocks the page's thread for 0.3 s of each second, as a slow or loaded machine does."""
    page.evaluate(
        "setInterval(() => { for (const end = Date.now() + 300; Date.now() < end; ); }, 1000)"
    )


def say_aloud(page, audio):
    """Returns when it has been said, with the time at which it began."""
    return page.evaluate("(pcm) => sayAloud(pcm)", base64.b64encode(to_pcm16(audio)).decode())
