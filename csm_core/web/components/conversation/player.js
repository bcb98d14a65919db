// The header's player: the button that plays all turns, the scrubber and the time.
import { attempt, onPress } from "../common/actions.js";
import { setLabel, setText } from "../common/dom.js";
import { formatClock } from "../common/values.js";
import { byId } from "./elements.js";
import { pause, playFrom, playing, timeline, timelinePosition, togglePlayAll } from "./playback.js";
import { on } from "./state.js";

let animationFrame = 0;
let resumesAfterScrubbing = false;

function drawButton() {
  const button = byId("play-all", HTMLButtonElement);
  button.disabled = !timeline.turns.length;
  button.dataset.icon = playing.playsAll ? "pause" : "play";
  setLabel(button, playing.playsAll ? "Pause" : "Play all");
}

function drawPosition() {
  const position = playing.playsAll ? timelinePosition() : playing.resumeAt;
  const seconds = Math.min(position, timeline.seconds);
  const scrubber = byId("scrubber", HTMLInputElement);
  scrubber.disabled = !timeline.turns.length;
  scrubber.max = String(timeline.seconds);
  scrubber.value = String(seconds);
  scrubber.ariaValueText = formatClock(seconds);
  setText(byId("time"), `${formatClock(seconds)} / ${formatClock(Math.round(timeline.seconds))}`);
}

/** Draws the player, and goes on doing so at each frame while the conversation plays. */
function draw() {
  drawButton();
  drawPosition();
  cancelAnimationFrame(animationFrame);
  if (playing.playsAll) animationFrame = requestAnimationFrame(draw);
}

export function setUpPlayer() {
  const scrubber = byId("scrubber", HTMLInputElement);
  scrubber.oninput = () => {
    const seconds = scrubber.valueAsNumber; // It is read first, since pausing redraws the scrubber.
    resumesAfterScrubbing ||= playing.playsAll;
    pause();
    playing.resumeAt = seconds;
    draw();
  };
  scrubber.onchange = () => {
    if (resumesAfterScrubbing) attempt(scrubber, () => playFrom(playing.resumeAt));
    resumesAfterScrubbing = false;
  };
  onPress(byId("play-all"), togglePlayAll);
  on("playback", draw);
}
