// Says which model speaks, how any download goes, and when the studio can't be reached.
import { button } from "../common/actions.js";
import { make, redraw } from "../common/dom.js";
import { call } from "./api.js";
import { part } from "./parts.js";
import { on, state } from "./state.js";

/** @param {string} device */
const deviceName = (device) => ({ cpu: "CPU", mps: "Apple GPU" })[device] ?? `GPU (${device})`;

/** @param {Schemas["State"]} status */
function draw({ model, transcriber, speakers, chat }) {
  redraw(part("status"), [model, transcriber, speakers, chat.detail], () => {
    const speaking = model.speaking_with;
    const retry = button("link", "", "Try again", () => call("POST /studio/model/retry"));
    const keep =
      state.facts.is_owner &&
      speaking &&
      button("link", "", `Keep ${speaking}`, () => call("POST /studio/model/keep"));
    const where = `on the ${deviceName(model.device ?? "")}, in ${model.precision}${model.engine && `, at ${model.engine}`}`;
    const who =
      speaking === "practice"
        ? `The practice model is speaking, ${where}: a tiny stand-in that knows 300 words and three voices.`
        : `${speaking} is speaking, ${where}.`;
    return [
      model.state === "failed" &&
        make("p", "warning", `${model.model} can't be loaded. ${model.detail} `, retry, " ", keep),
      model.state === "loading" && make("p", {}, `Loading ${model.model}. ${model.detail}… `, keep),
      model.state === "away" && make("p", "warning", `${model.detail} Lines wait for it.`),
      model.fraction !== null && make("progress", { value: model.fraction, ariaLabel: "Download" }),
      speaking && make("p", {}, who),
      model.notice && make("p", "warning", model.notice),
      transcriber && make("p", {}, transcriber),
      speakers && make("p", {}, speakers),
      chat.detail && make("p", {}, chat.detail),
    ];
  });
}

/** @param {import("../common/actions.js").Refusal} refusal */
export function showLost({ status, message }) {
  redraw(part("status"), message, () => [
    status === 401
      ? make(
          "p",
          "warning",
          "You are logged out. What you typed is kept. ",
          button("link", "", "Log in", () => location.reload()),
        )
      : make("p", "warning", message),
  ]);
}

export function setUpStatus() {
  on("status", draw);
  on("lost", showLost);
}
