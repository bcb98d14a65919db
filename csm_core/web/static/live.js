// Plays a line while it is being made, waiting just long enough that it won't run dry.

const RATE = 24000;
const LEAD = 0.09; // seconds, to ride out an uneven network
const sources = new Set();
let context;
let busyUntil = 0; // on the audio clock
let lastSpeed = 0;

export const live = new EventTarget();
export const isPlaying = () => sources.size > 0;

// An iPhone's silent switch mutes Web Audio unless this is "playback", which can't record.
export function setAudioSession(type) {
  if (navigator.audioSession) navigator.audioSession.type = type;
}

// A browser lets sound start only from a click or a key.
export function unlock() {
  if (navigator.audioSession?.type === "auto") setAudioSession("playback");
  (context ??= new AudioContext({ sampleRate: RATE })).resume();
}

export function silence() {
  for (const source of sources) source.stop();
  busyUntil = 0;
}

// The seconds of speech to have in hand, so that the rest arrives before it is needed.
export function headStart(speed, remaining) {
  return speed >= 1 ? 0 : remaining * (1 - speed);
}

export class LivePlayer {
  #held = [];
  #played = 0; // samples
  #origin = null; // where sample 0 falls on the audio clock
  #first = null;
  seconds = 0; // received
  speed = 0; // seconds of speech a second

  push({ pcm, offset, expected }) {
    const samples = new Int16Array(Uint8Array.from(atob(pcm), (c) => c.charCodeAt(0)).buffer);
    const now = performance.now() / 1000;
    this.#held.push({ samples, offset });
    this.seconds = (offset + samples.length) / RATE;
    this.#first ??= { now, seconds: this.seconds };
    const since = this.seconds - this.#first.seconds;
    if (since >= 0.15) lastSpeed = this.speed = since / Math.max(now - this.#first.now, 0.001);

    const played = this.#played / RATE;
    if (this.#origin !== null && this.#origin + played < context.currentTime) this.#origin = null;
    const speed = this.speed || (lastSpeed > 1.3 ? lastSpeed : 0);
    const remaining = Math.max(1.1 * expected, this.seconds + 1) - played;
    if (this.#origin !== null || this.seconds - played >= headStart(speed / 1.1, remaining)) {
      this.flush();
    }
  }

  flush() {
    for (const { samples, offset } of this.#held.splice(0)) {
      if (this.#origin === null || this.#origin + offset / RATE < context.currentTime) {
        const start = Math.max(
          context.currentTime + LEAD,
          busyUntil + (offset || !sources.size ? 0 : 0.2),
        );
        this.#origin = (Math.ceil(start * RATE) - offset) / RATE;
      }
      const buffer = context.createBuffer(1, samples.length, RATE);
      buffer.copyToChannel(
        Float32Array.from(samples, (sample) => sample / 32768),
        0,
      );
      const source = new AudioBufferSourceNode(context, { buffer });
      source.connect(context.destination);
      source.onended = () =>
        sources.delete(source) && !sources.size && live.dispatchEvent(new Event("quiet"));
      source.start(this.#origin + offset / RATE);
      sources.add(source);
      this.#played = offset + samples.length;
      busyUntil = this.#origin + this.#played / RATE;
    }
  }
}
