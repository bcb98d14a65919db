// Play all, with the conversation's length and a scrubber.
import { attempt, onPress } from "../common/actions.js";
import { setText } from "../common/dom.js";
import { clock, part } from "./parts.js";
import { pause, playFrom, playing, position, timeline, toggleAll } from "./playback.js";
import { on } from "./state.js";

let frame = 0;
let resumes = false; // when the scrubber is let go

function draw() {
  const [scrubber, button] = [
    part("scrubber", HTMLInputElement),
    part("play-all", HTMLButtonElement),
  ];
  const at = Math.min(playing.all ? position() : playing.position, timeline.seconds);
  button.disabled = scrubber.disabled = !timeline.turns.length;
  button.dataset.icon = playing.all ? "pause" : "play";
  button.ariaLabel = button.title = playing.all ? "Pause" : "Play all";
  Object.assign(scrubber, { max: timeline.seconds, value: at, ariaValueText: clock(at) });
  setText(part("time"), `${clock(at)} / ${clock(Math.round(timeline.seconds))}`);
  cancelAnimationFrame(frame);
  if (playing.all) frame = requestAnimationFrame(draw);
}

export function setUpPlayer() {
  const scrubber = part("scrubber", HTMLInputElement);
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
  onPress(part("play-all"), toggleAll);
  on("playback", draw);
}
