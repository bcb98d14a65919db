// Says which model speaks, how any download goes, and when the studio can't be reached.
import { linkButton } from "../common/actions.js";
import { make, redraw } from "../common/dom.js";
import { call, UNREACHABLE } from "./api.js";
import { byId } from "./elements.js";
import { on, state } from "./state.js";

/** @param {string} device */
function deviceName(device) {
  if (device === "cpu") return "CPU";
  if (device === "mps") return "Apple GPU";
  return `GPU (${device})`;
}

/** Says which model is speaking, and where. @param {Schemas["ModelStatus"]} model */
function describeModel({ speaking_with: name, device, precision, engine }) {
  let where = `on the ${deviceName(device ?? "")}, in ${precision}`;
  if (engine) where += `, at ${engine}`;
  if (name !== "practice") return `${name} is speaking, ${where}.`;
  return (
    `The practice model is speaking, ${where}: ` +
    "a tiny stand-in that knows 300 words and three voices."
  );
}

/**
 * Makes the line about a model that is loading, has failed, or is on a remote engine that can't be
 * reached ("away"). Returns null if the model is ready.
 * @param {Schemas["ModelStatus"]} model
 */
function loadingLine(model) {
  // While one model loads, the one before it may still be speaking, and the owner can keep that.
  const canKeep = state.startInfo.is_owner && model.speaking_with;
  const keep =
    canKeep && linkButton(`Keep ${model.speaking_with}`, () => call("POST /studio/model/keep"));
  switch (model.state) {
    case "failed": {
      const retry = linkButton("Try again", () => call("POST /studio/model/retry"));
      const failure = `${model.model} can't be loaded. ${model.detail} `;
      return make("p", "warning", failure, retry, " ", keep);
    }
    case "loading":
      return make("p", {}, `Loading ${model.model}. ${model.detail}… `, keep);
    case "away":
      return make("p", "warning", `${model.detail} Lines wait for it.`);
    default:
      return null;
  }
}

/**
 * `transcriber` and `speakers` say why transcribing, or telling people apart, isn't available.
 * They are empty if it is.
 * @param {Schemas["State"]} status
 */
function draw({ model, transcriber, speakers, chat }) {
  redraw(byId("status"), [model, transcriber, speakers, chat.detail], () => [
    loadingLine(model),
    model.fraction !== null && make("progress", { value: model.fraction, ariaLabel: "Download" }),
    model.speaking_with && make("p", {}, describeModel(model)),
    model.notice && make("p", "warning", model.notice),
    transcriber && make("p", {}, transcriber),
    speakers && make("p", {}, speakers),
    chat.detail && make("p", {}, chat.detail),
  ]);
}

/**
 * Replaces the status with the reason why the studio doesn't answer.
 * @param {import("../common/actions.js").Refusal} refusal
 */
export function showLost({ status, message }) {
  redraw(byId("status"), message, () => {
    if (status !== 401) return [make("p", "warning", message)];
    const logIn = linkButton("Log in", () => location.reload());
    return [make("p", "warning", "You are logged out. What you typed is kept. ", logIn)];
  });
}

/** Removes the alerts that say the studio can't be reached, except those that hold a recording. */
function dismissOutageAlerts() {
  for (const alert of document.querySelectorAll(".csm .message:not(.stays)")) {
    if (alert.textContent?.includes(UNREACHABLE)) alert.remove();
  }
}

export function setUpStatus() {
  on("reconnected", dismissOutageAlerts);
  on("status", draw);
  on("lost", showLost);
}
