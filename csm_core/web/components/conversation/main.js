// Starts the conversation, and ties it to the Gradio app around it.
import { Refusal, tell } from "../common/actions.js";
import { debounced, loadStyles } from "../common/dom.js";
import { start } from "./api.js";
import { setUpCast } from "./cast.js";
import { setUpComposer } from "./composer.js";
import { setUpDrafts } from "./drafts.js";
import { setUpEvents } from "./events.js";
import { setUpFields } from "./field.js";
import { addressed, setUpHeader } from "./header.js";
import { setUpHistory } from "./history.js";
import { setUpInspector } from "./inspector.js";
import { setUpKeys } from "./keys.js";
import { setUpLeftovers } from "./leftovers.js";
import { isShown, part } from "./parts.js";
import { setUpPlayback } from "./playback.js";
import { setUpPlayer } from "./player.js";
import { setUpQueue } from "./queue.js";
import { setUpSelection } from "./selection.js";
import { announce, on, open, state } from "./state.js";
import { setUpStatus, showLost } from "./status.js";
import { setUpTurns } from "./turns.js";
import { setUpUploads } from "./uploads.js";
import { setUpWords } from "./words.js";

const STYLES = [
  "../common/base.css",
  "../common/icons.css",
  "../recorder/recorder.css",
  "layout.css",
  "cast.css",
  "turns.css",
];

async function reachTheStudio() {
  for (;;) {
    try {
      return await start();
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      showLost(error);
      await new Promise((resolve) => setTimeout(resolve, 2000));
    }
  }
}

/** @param {Gradio} gradio */
function tieTo({ props, trigger, watch }) {
  const refresh = () => trigger("refresh");
  const changed = debounced(() => {
    trigger("change");
    if (!isShown()) refresh();
  }, 400);
  let [stamp, wasDeleted] = ["", false];
  watch("value", () => props.value && open(String(props.value)));
  on("open", () => {
    props.value = state.id;
    setTimeout(() => {
      trigger("open"); // once Gradio has the new value
      refresh();
    }, 50);
  });
  on("found", refresh);
  addEventListener("csm-script", (event) => {
    for (const old of part("messages").querySelectorAll(".script-read")) old.remove();
    const { detail: said } = /** @type {CustomEvent<string>} */ (event);
    if (said) tell(part("messages"), said, {}, "note").classList.add("script-read");
    announce("script");
  });
  on("status", (status) => {
    if (stamp && stamp !== status.stamp) changed();
    stamp = status.stamp;
  });
  on("change", () => {
    if (wasDeleted !== state.isDeleted) trigger("change");
    wasDeleted = state.isDeleted;
  });
}

/** @param {Gradio} gradio @param {{ height: string, sentence: string }} settings */
export async function mount(gradio, { height, sentence }) {
  state.gradio = gradio;
  const styled = loadStyles(import.meta.url, ...STYLES).then(() => {
    part("root").style.height = height;
    part("root").hidden = false;
  });
  state.facts = await reachTheStudio();
  await styled;
  for (const setUp of [
    ...[
      setUpEvents,
      setUpFields,
      setUpHeader,
      setUpHistory,
      setUpStatus,
      setUpPlayback,
      setUpPlayer,
    ],
    ...[
      setUpSelection,
      setUpCast,
      setUpComposer,
      setUpQueue,
      setUpTurns,
      setUpInspector,
      setUpKeys,
      setUpWords,
      setUpLeftovers,
    ],
  ]) {
    setUp();
  }
  setUpUploads(sentence);
  tieTo(gradio);
  open(addressed() ?? (String(gradio.props.value ?? "") || state.facts.latest));
  setUpDrafts();
  gradio.trigger("start");
  const { notice } = state.facts;
  if (notice && localStorage.getItem("notice") !== notice) tell(part("messages"), notice);
  localStorage.setItem("notice", notice);
}
