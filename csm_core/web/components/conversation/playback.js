// Plays stored audio: one turn, all of them, or a voice's sample. One thing sounds at a time.
import { Refusal, showMessage } from "../common/actions.js";
import { debounced } from "../common/dom.js";
import { stopLiveAudio } from "../common/live.js";
import { microphone } from "../recorder/recorder.js";
import { fileUrl, withReadableUrl } from "./api.js";
import { byId } from "./elements.js";
import { chosenTake, emit, on, request, state } from "./state.js";

const audio = new Audio();
/** @type {GainNode | undefined} made only when something is louder than an element can play */
let amplifier;
let timer = 0;
let plays = 0; // counts the requests to play, of which only the latest holds
let times = "";

/** What is playing: a turn's id or an address; whether the turns after it follow; and where. */
export const playing = { key: "", all: false, position: 0 };
/** @type {Schemas["Times"]} The server says which turns sound, and when. */
export const timeline = { seconds: 0, turns: [], playing: {} };
export const secondsPlayed = () => audio.currentTime;
export const fractionPlayed = () => audio.currentTime / audio.duration || 0;

const current = () => timeline.turns.find(({ turn }) => turn === playing.key);

/** In the whole conversation, in seconds. */
export function timelinePosition() {
  const sounding = current();
  return sounding ? sounding.start + audio.currentTime / audio.playbackRate : playing.position;
}

export function pause() {
  clearTimeout(timer);
  audio.pause();
  Object.assign(playing, {
    position: playing.all ? timelinePosition() : playing.position,
    key: "",
    all: false,
  });
  emit("playback");
}

function setSpeedAndVolume() {
  const { speed = 1, volume = 1 } = timeline.playing[playing.key] ?? {};
  if (volume > 1 && !amplifier) {
    const context = new AudioContext();
    amplifier = context.createGain();
    context.createMediaElementSource(audio).connect(amplifier).connect(context.destination);
  }
  audio.playbackRate = audio.defaultPlaybackRate = speed;
  audio.volume = Math.min(volume, 1);
  if (amplifier) amplifier.gain.value = Math.max(volume, 1);
}

/** @param {string} key @param {string} address `from` is in the stored audio's seconds */
function play(key, address, { from = 0, to = 0, all = false } = {}) {
  if (microphone.isOn) throw new Refusal("Nothing plays during a recording. Stop that first.");
  clearTimeout(timer);
  stopLiveAudio();
  Object.assign(playing, { key, all });
  const own = ++plays;
  withReadableUrl(address, (readable) => {
    if (own !== plays || playing.key !== key) return; // it was stopped while it was fetched
    audio.src = `${readable}#t=${from.toFixed(3)}${to ? `,${to.toFixed(3)}` : ""}`;
    setSpeedAndVolume();
    audio.play().catch(() => {}); // interrupted by another; a real fault fires `error`
  });
  emit("playback");
}

/** @param {string} address */
export const toggleFile = (address) => (playing.key === address ? pause() : play(address, address));

/** @param {string} id @param {{ from?: number, to?: number, all?: boolean }} [options] */
export function playTurn(id, options) {
  const chosen = chosenTake(state.turns.get(id));
  if (chosen) play(id, fileUrl(chosen.take.audio), options);
  else pause();
}

async function fetchTimeline() {
  const wanted = `${state.id} ${state.revision}`;
  if (times === wanted || !state.cursor) return;
  const answer = await request("GET /timeline");
  if (!wanted.startsWith(state.id)) return;
  times = wanted;
  Object.assign(timeline, answer);
  setSpeedAndVolume();
  emit("playback");
}

/** @param {number} seconds */
export async function playFrom(seconds) {
  await fetchTimeline();
  const sounding =
    timeline.turns.find((one) => one.start + one.seconds > seconds + 0.05) ?? timeline.turns[0];
  const from =
    sounding && seconds < sounding.start + sounding.seconds - 0.05 ? seconds - sounding.start : 0;
  const speed = timeline.playing[sounding?.turn]?.speed ?? 1;
  if (sounding) playTurn(sounding.turn, { from: Math.max(0, from) * speed, all: true });
}

/** @param {string} id */
export async function playFromTurn(id) {
  await fetchTimeline();
  const later = new Set(state.order.slice(state.order.indexOf(id)));
  const sounding = timeline.turns.find(({ turn }) => later.has(turn));
  if (!sounding) throw new Refusal("From here on there is nothing to play yet.");
  playTurn(sounding.turn, { all: true });
}

export const togglePlayAll = () => (playing.all ? pause() : playFrom(playing.position));

function goOn() {
  const sounding = current();
  const next = playing.all && sounding && timeline.turns[timeline.turns.indexOf(sounding) + 1];
  if (next) {
    const silence = next.start - sounding.start - sounding.seconds;
    timer = setTimeout(() => playTurn(next.turn, { all: true }), 1000 * silence);
    return;
  }
  if (playing.all) Object.assign(playing, { all: false, position: 0 });
  pause();
}

export function setUpPlayback() {
  audio.onpause = () => {
    if (audio.paused && playing.key) (audio.ended ? goOn : pause)();
  };
  audio.onerror = () => {
    pause();
    showMessage(
      byId("messages"),
      "That audio can't be played: its file is missing, or the studio has stopped.",
    );
  };
  microphone.addEventListener("start", pause);
  on(
    "change",
    debounced(() => fetchTimeline().catch(() => {}), 300),
  ); // the status line says why
  on("open", () => {
    pause();
    Object.assign(timeline, { seconds: 0, turns: [], playing: {} });
    [playing.position, times] = [0, ""];
    emit("playback");
  });
}
