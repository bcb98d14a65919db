// Plays a line while it is being generated, waiting just long enough that it won't run dry.
//
// A speed is in seconds of speech that arrive each second, so 1 is real time.
import { setAudioSession } from "../recorder/recorder.js";

export const SAMPLE_RATE = 24_000;
export const FULL_SCALE = 32768; // of a 16-bit sample
const LEAD_SECONDS = 0.09; // the delay before a line starts, to absorb network jitter
const GAP_SECONDS = 0.2; // between a line and one that is still playing before it
const MIN_MEASURED_SECONDS = 0.15; // This much speech must arrive before a speed is measured.
const MIN_ELAPSED_SECONDS = 0.001; // keeps the speed finite if chunks arrive together
const TRUSTED_SPEED = 1.3; // If the last line was faster than this, assume its speed for the next.
const MARGIN = 1.1; // A line may be this much longer, and slower, than it is estimated to be.

/** @type {AudioContext} It is made by `unlock`. Its `currentTime` is the audio clock. */
let context;
/** @type {Map<AudioBufferSourceNode, LivePlayer>} Each scheduled chunk's player, until it ends. */
const sources = new Map();
let busyUntil = 0; // when the last scheduled chunk ends, on the audio clock
let lastSpeed = 0; // the speed that any player has measured most recently

/** Dispatches "quiet" when the last scheduled chunk has ended. */
export const liveEvents = new EventTarget();
export const isLiveAudioPlaying = () => sources.size > 0;
export const isUnlocked = () => Boolean(context);

/** Lets sound play. A browser allows that only while it handles a click or a key. */
export function unlock() {
  if (navigator.audioSession?.type === "auto") setAudioSession("playback");
  context ??= new AudioContext({ sampleRate: SAMPLE_RATE });
  context.resume();
}

/** Stops the scheduled chunks of all players but Talk's, which pauses and ends its own. */
export function stopLiveAudio() {
  for (const [source, player] of sources) {
    if (!player.isForTalk) source.stop();
  }
  busyUntil = 0;
}

/** Decodes 16-bit samples from base64. @param {string} base64 */
function decodePcm(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return new Int16Array(bytes.buffer);
}

/**
 * Schedules samples to play at a time on the audio clock, and returns their source node.
 * @param {Int16Array} samples
 * @param {number} startTime
 * @param {LivePlayer} player
 */
function playAt(samples, startTime, player) {
  const floats = Float32Array.from(samples, (sample) => sample / FULL_SCALE);
  const buffer = context.createBuffer(1, samples.length, SAMPLE_RATE);
  buffer.copyToChannel(floats, 0);
  const source = new AudioBufferSourceNode(context, { buffer });
  source.connect(context.destination);
  source.onended = () => {
    sources.delete(source);
    if (!sources.size) liveEvents.dispatchEvent(new Event("quiet"));
  };
  source.start(startTime);
  sources.set(source, player);
  return source;
}

/**
 * Returns the seconds of speech to buffer, so that the rest arrives before it is needed.
 * @param {number} speed
 * @param {number} remainingSeconds
 */
function secondsToBuffer(speed, remainingSeconds) {
  return speed >= 1 ? 0 : remainingSeconds * (1 - speed);
}

/**
 * @typedef {object} Chunk
 * @property {Int16Array} samples
 * @property {number} offset In samples from the start of the line.
 *
 * @typedef {Chunk & { startTime: number, source: AudioBufferSourceNode }} ScheduledChunk
 */

/** Buffers the chunks of one line, and schedules them end to end on the audio clock. */
export class LivePlayer {
  receivedSeconds = 0;
  /** How fast this line arrives. It is 0 until that has been measured. */
  speed = 0;

  /** @type {Chunk[]} */
  #buffered = [];
  /** @type {ScheduledChunk[]} */
  #scheduled = [];
  #scheduledSamples = 0;
  #samplesAtPause = 0;
  #isPaused = false;
  #hasBufferedEnough = false;
  /** @type {number | null} The audio clock's time of sample 0, or null while nothing plays. */
  #origin = null;
  /** @type {{ time: number, receivedSeconds: number } | null} */
  #firstArrival = null;

  constructor({ isForTalk = false } = {}) {
    this.isForTalk = isForTalk;
  }

  /** Counts the samples that have been played so far, or had been a short while ago. */
  playedSamples(secondsAgo = 0) {
    const time = context.currentTime - secondsAgo;
    const chunk = this.#scheduled.findLast(({ startTime }) => startTime <= time);
    if (!chunk) return this.#samplesAtPause;
    const elapsedSamples = Math.round((time - chunk.startTime) * SAMPLE_RATE);
    return chunk.offset + Math.min(elapsedSamples, chunk.samples.length);
  }

  /** Takes the next chunk, and plays once enough is buffered. @param {Schemas["Sound"]} sound */
  push({ pcm, offset, expected: expectedSeconds }) {
    const samples = decodePcm(pcm);
    this.#buffered.push({ samples, offset });
    this.receivedSeconds = (offset + samples.length) / SAMPLE_RATE;
    this.#measureSpeed();

    if (this.#isLate(this.#scheduledSamples)) this.#origin = null; // It has run dry.
    const isPlaying = this.#origin !== null;
    if (isPlaying || this.#canPlayToTheEnd(expectedSeconds)) this.flush();
  }

  /** Plays all that is buffered, without waiting for more. If paused, it does so at `resume`. */
  flush() {
    this.#hasBufferedEnough = true;
    if (this.#isPaused) return;
    for (const chunk of this.#buffered.splice(0)) this.#schedule(chunk);
  }

  /** Stops at once, and puts the samples that weren't played back into the buffer. */
  pause() {
    const played = this.playedSamples();
    /** @type {Chunk[]} */
    const unplayed = [];
    for (const { samples, offset, source } of this.#scheduled.splice(0)) {
      source.stop();
      const rest = samples.subarray(Math.max(played - offset, 0));
      if (rest.length) unplayed.push({ samples: rest, offset: Math.max(offset, played) });
    }
    this.#buffered.unshift(...unplayed);
    this.#samplesAtPause = played;
    this.#scheduledSamples = played;
    this.#origin = null;
    this.#isPaused = true;
    busyUntil = 0;
  }

  resume() {
    this.#isPaused = false;
    if (this.#hasBufferedEnough) this.flush();
  }

  /** Measures from the first chunk on, so that the wait for that chunk doesn't count. */
  #measureSpeed() {
    const now = performance.now() / 1000;
    this.#firstArrival ??= { time: now, receivedSeconds: this.receivedSeconds };
    const speechSeconds = this.receivedSeconds - this.#firstArrival.receivedSeconds;
    if (speechSeconds < MIN_MEASURED_SECONDS) return;
    const elapsedSeconds = Math.max(now - this.#firstArrival.time, MIN_ELAPSED_SECONDS);
    this.speed = speechSeconds / elapsedSeconds;
    lastSpeed = this.speed;
  }

  /** Tells whether the time at which a sample should play has passed. @param {number} offset */
  #isLate(offset) {
    return this.#origin !== null && this.#origin + offset / SAMPLE_RATE < context.currentTime;
  }

  /**
   * Estimates whether the line would play without a gap if it started now.
   * @param {number} expectedSeconds roughly how long the whole line will last
   */
  #canPlayToTheEnd(expectedSeconds) {
    const assumedSpeed = lastSpeed > TRUSTED_SPEED ? lastSpeed : 0;
    const speed = this.speed || assumedSpeed;
    // A line that has outgrown its estimate is taken to last one second more.
    const totalSeconds = Math.max(MARGIN * expectedSeconds, this.receivedSeconds + 1);
    const scheduledSeconds = this.#scheduledSamples / SAMPLE_RATE;
    const bufferedSeconds = this.receivedSeconds - scheduledSeconds;
    return bufferedSeconds >= secondsToBuffer(speed / MARGIN, totalSeconds - scheduledSeconds);
  }

  /** @param {Chunk} chunk */
  #schedule({ samples, offset }) {
    if (this.#origin === null || this.#isLate(offset)) {
      const followsAnotherLine = offset === 0 && isLiveAudioPlaying();
      const gap = followsAnotherLine ? GAP_SECONDS : 0;
      const earliest = Math.max(context.currentTime + LEAD_SECONDS, busyUntil + gap);
      // The origin falls on a whole sample, so that the chunks join exactly.
      this.#origin = (Math.ceil(earliest * SAMPLE_RATE) - offset) / SAMPLE_RATE;
    }
    const startTime = this.#origin + offset / SAMPLE_RATE;
    const source = playAt(samples, startTime, this);
    this.#scheduled.push({ samples, offset, startTime, source });
    this.#scheduledSamples = offset + samples.length;
    busyUntil = this.#origin + this.#scheduledSamples / SAMPLE_RATE;
  }
}
