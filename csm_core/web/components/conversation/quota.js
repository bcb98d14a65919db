// On ZeroGPU, lines are spoken inside a Gradio event, since only that carries the visitor's quota.
import { state } from "./state.js";

let lastRound = "";

/** Starts such an event. It does one round of this visitor's speech, if there is any to do. */
export function startMeteredRound() {
  if (state.isMetered) state.gradio.trigger("work");
}

/**
 * Starts the next event if the last one did a round. Each event brings a fresh token for the quota.
 * @param {string} round the id of the latest round
 */
export function continueAfterRound(round) {
  if (round && round !== lastRound) startMeteredRound();
  lastRound = round;
}
