// Says which model speaks, and how any download goes.
import { request } from "./api.js";
import { $, button, make, redraw } from "./dom.js";
import { announce, on, state } from "./state.js";

const PRACTICE =
  "The practice model is speaking: a tiny stand-in that knows 300 words and three voices.";
let drawn, speaking;

const deviceName = (device) => ({ cpu: "CPU", mps: "Apple GPU" })[device] ?? `GPU (${device})`;

function draw() {
  const { model, transcriber } = state;
  if (speaking !== (speaking = model.speaking_with)) announce("model");
  if (drawn === (drawn = JSON.stringify([model, transcriber]))) return;
  const retry = button(".link", null, "Try again", () => request("POST", "model/retry"));
  const keep =
    state.is_owner &&
    speaking &&
    button(".link", null, `Keep ${speaking}`, () => request("POST", "model/keep"));
  const other = model.state !== "ready" && speaking && `${speaking} is speaking meanwhile.`;
  const { device, precision } = model;
  $("device").textContent = speaking
    ? `Speaking with ${speaking}, on the ${deviceName(device)}, in ${precision}.`
    : "";
  redraw($("status"), [
    model.state === "failed" &&
      make("p.warning", {}, `${model.model} can't be loaded. ${model.detail} `, retry, " ", keep),
    model.state === "loading" && make("p", {}, `Loading ${model.model}. ${model.detail}… `, keep),
    model.fraction !== null && make("progress", { value: model.fraction, ariaLabel: "Download" }),
    speaking === "practice" ? make("p", {}, PRACTICE) : other && make("p", {}, other),
    model.notice && make("p.warning", {}, model.notice),
    transcriber && make("p", {}, transcriber),
  ]);
}

export function setUpStatus() {
  on("status", draw);
  on("lost", (message) => {
    drawn = null;
    redraw($("status"), [make("p.warning", {}, message)]);
  });
}
