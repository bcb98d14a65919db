// On ZeroGPU, lines are spoken inside a Gradio event, since only that carries the visitor's quota.
// Each event does one "round": the speech queue's next line, and any that can be spoken with it.
import { state } from "./state.js";

let lastRound = "";

/** Starts that Gradio event, which does a round if this visitor has lines waiting. */
export function startMeteredRound() {
  if (state.isMetered) state.gradio.trigger("work");
}

/**
 * Starts the next event if the last one did a round. Each event brings a fresh token for the quota.
 * @param {string} round an id that changes after each round, and is "" before the first
 */
export function continueAfterRound(round) {
  if (round && round !== lastRound) startMeteredRound();
  lastRound = round;
}
