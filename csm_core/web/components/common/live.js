// Plays a line while it is being made, waiting just long enough that it won't run dry.
import { setAudioSession } from "../recorder/recorder.js";

const RATE = 24000;
const LEAD = 0.09; // seconds, to ride out an uneven network
/** @type {Set<AudioBufferSourceNode>} */
const sources = new Set();
/** @type {AudioContext} */
let context;
let busyUntil = 0; // on the audio clock
let lastSpeed = 0;

export const liveEvents = new EventTarget();
export const isLiveAudioPlaying = () => sources.size > 0;
export const isUnlocked = () => Boolean(context);

/** A browser lets sound start only from a click or a key. */
export function unlock() {
  if (navigator.audioSession?.type === "auto") setAudioSession("playback");
  context ??= new AudioContext({ sampleRate: RATE });
  context.resume();
}

export function stopLiveAudio() {
  for (const source of sources) source.stop();
  busyUntil = 0;
}

/**
 * The seconds of speech to have in hand, so that the rest arrives before it is needed.
 * @param {number} speed
 * @param {number} remaining
 */
const headStart = (speed, remaining) => (speed >= 1 ? 0 : remaining * (1 - speed));

export class LivePlayer {
  /** @type {{ samples: Int16Array, offset: number }[]} */
  #held = [];
  /** @type {{ samples: Int16Array, offset: number, at: number, source: AudioBufferSourceNode }[]} */
  #started = []; // `at` is on the audio clock
  #played = 0; // samples that have been started
  #heard = 0;
  #isPaused = false;
  #isDue = false; // whether what is held has waited long enough
  /** @type {number | null} */
  #origin = null; // where sample 0 falls on the audio clock
  /** @type {{ now: number, seconds: number } | null} */
  #first = null;
  seconds = 0; // received
  speed = 0; // seconds of speech a second

  /** The samples that have been played. */
  get position() {
    const now = context.currentTime;
    const last = this.#started.findLast(({ at }) => at <= now);
    if (!last) return this.#heard;
    return last.offset + Math.min(Math.round((now - last.at) * RATE), last.samples.length);
  }

  /** @param {Schemas["Sound"]} sound */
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
    this.#isDue = true;
    for (const { samples, offset } of this.#isPaused ? [] : this.#held.splice(0)) {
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
      const [source, at] = [
        new AudioBufferSourceNode(context, { buffer }),
        this.#origin + offset / RATE,
      ];
      source.connect(context.destination);
      source.onended = () =>
        sources.delete(source) && !sources.size && liveEvents.dispatchEvent(new Event("quiet"));
      source.start(at);
      sources.add(source);
      this.#started.push({ samples, offset, at, source });
      this.#played = offset + samples.length;
      busyUntil = this.#origin + this.#played / RATE;
    }
  }

  pause() {
    const heard = this.position;
    const unheard = this.#started.splice(0).flatMap(({ samples, offset, source }) => {
      source.stop();
      const rest = samples.subarray(Math.max(heard - offset, 0));
      return rest.length ? [{ samples: rest, offset: Math.max(offset, heard) }] : [];
    });
    this.#held.unshift(...unheard);
    this.#played = this.#heard = heard;
    this.#origin = null;
    this.#isPaused = true;
    busyUntil = 0;
  }

  resume() {
    this.#isPaused = false;
    if (this.#isDue) this.flush();
  }
}
