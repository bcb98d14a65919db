// Play all, with the conversation's length and a scrubber.
import { attempt, onPress } from "../common/actions.js";
import { setText } from "../common/dom.js";
import { byId, formatClock } from "./elements.js";
import { pause, playFrom, playing, timeline, timelinePosition, togglePlayAll } from "./playback.js";
import { on } from "./state.js";

let frame = 0;
let resumes = false; // when the scrubber is let go

function draw() {
  const [scrubber, button] = [
    byId("scrubber", HTMLInputElement),
    byId("play-all", HTMLButtonElement),
  ];
  const at = Math.min(playing.all ? timelinePosition() : playing.position, timeline.seconds);
  button.disabled = scrubber.disabled = !timeline.turns.length;
  button.dataset.icon = playing.all ? "pause" : "play";
  button.ariaLabel = button.title = playing.all ? "Pause" : "Play all";
  Object.assign(scrubber, { max: timeline.seconds, value: at, ariaValueText: formatClock(at) });
  setText(byId("time"), `${formatClock(at)} / ${formatClock(Math.round(timeline.seconds))}`);
  cancelAnimationFrame(frame);
  if (playing.all) frame = requestAnimationFrame(draw);
}

export function setUpPlayer() {
  const scrubber = byId("scrubber", HTMLInputElement);
  scrubber.oninput = () => {
    const wanted = scrubber.valueAsNumber;
    resumes ||= playing.all;
    pause();
    playing.position = wanted;
    draw();
  };
  scrubber.onchange = () => {
    if (resumes) attempt(scrubber, () => playFrom(playing.position));
    resumes = false;
  };
  onPress(byId("play-all"), togglePlayAll);
  on("playback", draw);
}
