// Plays stored audio: one turn, all of them, or a voice's sample. One thing sounds at a time.
import { Refusal, showMessage } from "../common/actions.js";
import { debounced } from "../common/dom.js";
import { stopLiveAudio } from "../common/live.js";
import { microphone } from "../recorder/recorder.js";
import { fileUrl, withReadableUrl } from "./api.js";
import { byId } from "./elements.js";
import { chosenTake, emit, on, request, revisionKey, state } from "./state.js";

const END_SECONDS = 0.05; // A position this close to a turn's end counts as after the turn.
const REFRESH_MILLISECONDS = 300; // The timeline is fetched this long after the last change.

/**
 * @typedef {object} PlayOptions
 * @property {number} [from] Where to begin, in seconds of the stored audio.
 * @property {number} [to] Where to stop, in seconds of the stored audio. With 0, at its end.
 * @property {boolean} [playsAll] Whether the later turns follow.
 */

export const playing = {
  /** The id of the turn that is playing, or the URL of the file. It is empty if nothing plays. */
  key: "",
  /** Whether the later turns follow. */
  playsAll: false,
  /** Where "Play all" resumes, in seconds of the whole conversation. */
  resumeAt: 0,
};

/** @returns {Schemas["Times"]} */
const emptyTimeline = () => ({ seconds: 0, turns: [], playing: {} });
/**
 * The server's plan for playing the conversation. `turns` says which turns play, and when.
 * `playing` has, by turn id, the speed and volume of those that don't play as they are stored.
 */
export const timeline = emptyTimeline();
let timelineRevision = ""; // the `revisionKey()` for which the timeline was fetched

const audio = new Audio();
/** @type {GainNode | undefined} It is made only for a volume above 1, the element's limit. */
let amplifier;
let nextTurnTimer = 0;
let playCount = 0; // Numbers the calls of `play`, so that a slow fetch can't override a later call.

/** Returns the position in the file that is playing, in its own seconds. */
export const secondsPlayed = () => audio.currentTime;

/** Returns the position in the file that is playing, from 0 to 1. */
export const fractionPlayed = () => audio.currentTime / audio.duration || 0;

/** Returns the timeline's entry for the turn that is playing, if it has one. */
const playingEntry = () => timeline.turns.find(({ turn }) => turn === playing.key);

/** Returns the position in the whole conversation, in seconds. */
export function timelinePosition() {
  const entry = playingEntry();
  if (!entry) return playing.resumeAt;
  return entry.start + audio.currentTime / audio.playbackRate;
}

/** Stops whatever is playing. "Play all" remembers how far it has come. */
export function pause() {
  clearTimeout(nextTurnTimer);
  audio.pause();
  if (playing.playsAll) playing.resumeAt = timelinePosition();
  playing.key = "";
  playing.playsAll = false;
  emit("playback");
}

function createAmplifier() {
  const context = new AudioContext();
  const gain = context.createGain();
  context.createMediaElementSource(audio).connect(gain).connect(context.destination);
  return gain;
}

function applySpeedAndVolume() {
  const { speed = 1, volume = 1 } = timeline.playing[playing.key] ?? {};
  if (volume > 1) amplifier ??= createAmplifier();
  audio.defaultPlaybackRate = speed; // Loading a file resets the rate to this.
  audio.playbackRate = speed;
  audio.volume = Math.min(volume, 1);
  if (amplifier) amplifier.gain.value = Math.max(volume, 1);
}

/**
 * Returns the end of a URL that selects a part of the audio, such as "#t=1.500,2.000".
 * @param {number} from @param {number} to
 */
function mediaFragment(from, to) {
  const start = `#t=${from.toFixed(3)}`;
  return to ? `${start},${to.toFixed(3)}` : start;
}

/** @param {string} key @param {string} url @param {PlayOptions} options */
function play(key, url, { from = 0, to = 0, playsAll = false } = {}) {
  if (microphone.isOn) throw new Refusal("Nothing plays during a recording. Stop that first.");
  clearTimeout(nextTurnTimer);
  stopLiveAudio();
  playing.key = key;
  playing.playsAll = playsAll;
  const ownCount = ++playCount;
  withReadableUrl(url, (readableUrl) => {
    if (ownCount !== playCount || playing.key !== key) return; // It was stopped during the fetch.
    audio.src = readableUrl + mediaFragment(from, to);
    applySpeedAndVolume();
    // This rejects if another sound interrupts it. A real fault fires the `error` event.
    audio.play().catch(() => {});
  });
  emit("playback");
}

/** Plays a file, or pauses if that file is playing. @param {string} url */
export function toggleFile(url) {
  if (playing.key === url) pause();
  else play(url, url);
}

/**
 * Plays a turn's chosen take, or pauses if it has none.
 * @param {string} turnId
 * @param {PlayOptions} [options]
 */
export function playTurn(turnId, options) {
  const chosen = chosenTake(state.turns.get(turnId));
  if (chosen) play(turnId, fileUrl(chosen.take.audio), options);
  else pause();
}

/** Fetches the timeline, unless it is up to date. */
async function refreshTimeline() {
  const revision = revisionKey();
  if (revision === timelineRevision || !state.cursor) return;
  const newTimeline = await request("GET /timeline");
  const isSameConversation = revision.startsWith(state.id);
  if (!isSameConversation) return;
  timelineRevision = revision;
  Object.assign(timeline, newTimeline);
  applySpeedAndVolume();
  emit("playback");
}

/**
 * Plays the conversation from a position, or from the start if that position is at the end.
 * @param {number} position in seconds
 */
export async function playFrom(position) {
  await refreshTimeline();
  const upcoming = timeline.turns.find(
    ({ start, seconds }) => start + seconds > position + END_SECONDS,
  );
  const entry = upcoming ?? timeline.turns[0];
  if (!entry) return;
  const isBeforeItsEnd = position < entry.start + entry.seconds - END_SECONDS;
  const secondsIntoTurn = isBeforeItsEnd ? Math.max(0, position - entry.start) : 0;
  const speed = timeline.playing[entry.turn]?.speed ?? 1;
  playTurn(entry.turn, { from: secondsIntoTurn * speed, playsAll: true });
}

/** Plays the conversation from this turn, or the next one with audio. @param {string} turnId */
export async function playFromTurn(turnId) {
  await refreshTimeline();
  const remaining = new Set(state.order.slice(state.order.indexOf(turnId)));
  const entry = timeline.turns.find(({ turn }) => remaining.has(turn));
  if (!entry) throw new Refusal("From here on there is nothing to play yet.");
  playTurn(entry.turn, { playsAll: true });
}

/** Pauses the conversation, or plays it on from where it was paused. */
export async function togglePlayAll() {
  if (playing.playsAll) pause();
  else await playFrom(playing.resumeAt);
}

/** Plays the next turn after the silence before it. After the last turn, rewinds and stops. */
function advance() {
  const entry = playingEntry();
  const next = entry && timeline.turns[timeline.turns.indexOf(entry) + 1];
  if (entry && next) {
    const silenceSeconds = next.start - entry.start - entry.seconds;
    const playNext = () => playTurn(next.turn, { playsAll: true });
    nextTurnTimer = setTimeout(playNext, 1000 * silenceSeconds);
    return;
  }
  playing.playsAll = false;
  playing.resumeAt = 0;
  pause();
}

/** Moves on or pauses when the audio ends, or when the browser's own controls stop it. */
function handleAudioPause() {
  if (!audio.paused || !playing.key) return;
  if (audio.ended && playing.playsAll) advance();
  else pause();
}

function handleAudioError() {
  pause();
  const text = "That audio can't be played: its file is missing, or the studio has stopped.";
  showMessage(byId("messages"), text);
}

function reset() {
  pause();
  Object.assign(timeline, emptyTimeline());
  timelineRevision = "";
  playing.resumeAt = 0;
  emit("playback");
}

export function setUpPlayback() {
  audio.onpause = handleAudioPause;
  audio.onerror = handleAudioError;
  microphone.addEventListener("start", pause);
  const refreshQuietly = () => refreshTimeline().catch(() => {}); // status.js shows outages.
  on("change", debounced(refreshQuietly, REFRESH_MILLISECONDS));
  on("open", reset);
}
