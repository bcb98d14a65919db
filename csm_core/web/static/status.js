// Says which model speaks, and how any download goes.
import { call } from "./api.js";
import { $, button, make, redraw } from "./dom.js";
import { announce, on, state, sync } from "./state.js";

const PRACTICE =
  "The practice model is speaking: a tiny stand-in that knows 300 words and three voices.";
let drawn, speaking;

const deviceName = (device) => ({ cpu: "CPU", mps: "Apple GPU" })[device] ?? `GPU (${device})`;

function draw() {
  const { model, listener } = state;
  if (speaking !== (speaking = model.speaking_with)) announce("model");
  if (drawn === (drawn = JSON.stringify([model, listener]))) return;
  const retry = button(".link", null, "Try again", () => call("retry_model").then(sync));
  const other = model.state !== "ready" && speaking && `${speaking} is speaking meanwhile.`;
  const { device, precision } = model;
  $("device").textContent = speaking
    ? `Speaking with ${speaking}, on the ${deviceName(device)}, in ${precision}.`
    : "";
  redraw($("status"), [
    model.state === "failed" &&
      make("p.warning", {}, `${model.model} can't be loaded. ${model.detail} `, retry),
    model.state === "loading" && make("p", {}, `Loading ${model.model}. ${model.detail}…`),
    model.fraction !== null && make("progress", { value: model.fraction, ariaLabel: "Download" }),
    speaking === "practice" ? make("p", {}, PRACTICE) : other && make("p", {}, other),
    model.notice && make("p.warning", {}, model.notice),
    listener && make("p", {}, listener),
  ]);
}

export function setUpStatus() {
  on("status", draw);
  on("lost", () => {
    drawn = null;
    redraw($("status"), [make("p.warning", {}, state.lost)]);
  });
}
