// Plays stored audio: one turn, all of them, or a voice's sample. One thing sounds at a time.
import { fileAddress, request } from "./api.js";
import { silence } from "./live.js";
import { toast } from "./overlays.js";
import { announce, chosenTake, state, within } from "./state.js";

const audio = new Audio();
let timer, ended;

// What is playing: its `key`, and whether the turns after it follow.
export const playing = { key: null, all: false };
export const progress = () => audio.currentTime / audio.duration || 0;

export function pause() {
  clearTimeout(timer);
  audio.pause();
  Object.assign(playing, { key: null, all: false, asked: null });
  announce("playback");
}

export function play(key, address, { from = 0, to = "", all = false } = {}) {
  clearTimeout(timer);
  silence();
  Object.assign(playing, { key, all, asked: null });
  audio.src = `${address}#t=${from}${to && `,${to}`}`;
  audio.play().catch(() => {}); // interrupted by another; a real fault fires `error`
  announce("playback");
}

export const toggle = (key, ...rest) => (playing.key === key ? pause() : play(key, ...rest));

export function playTurn(turn, options) {
  play(turn.id, fileAddress(chosenTake(turn).audio), options);
}

// The server says which turns sound, and the silence before each.
export async function playFrom(index) {
  const asked = (playing.asked = {});
  const timeline = await request("GET", within("timeline"));
  if (asked !== playing.asked) return;
  const next = timeline.find(({ number }) => number > index);
  if (!next) return pause();
  const start = () => {
    const turn = state.turns.get(next.turn);
    turn?.chosen ? playTurn(turn, { all: true }) : pause();
  };
  if (playing.all) timer = setTimeout(start, 1000 * next.silence - (performance.now() - ended));
  else start();
}

export const toggleAll = () => (playing.all ? pause() : playFrom(0));

audio.onpause = () => {
  if (!audio.paused || !playing.key) return;
  const index = state.order.indexOf(playing.key);
  ended = performance.now();
  if (audio.ended && playing.all && index >= 0) playFrom(index + 1).catch(pause);
  else pause();
};
audio.onerror = () => {
  pause();
  toast("That audio can't be played: its file is missing, or the studio has stopped.", {
    error: true,
  });
};
