// Starts the conversation, and ties it to the Gradio app around it.
import { Refusal, showMessage } from "../common/actions.js";
import { debounced, loadStyles, sleep } from "../common/dom.js";
import { fetchStartInfo } from "./api.js";
import { setUpCast } from "./cast.js";
import { setUpComposer } from "./composer.js";
import { setUpOrphans } from "./draft-status.js";
import { setUpDrafts } from "./drafts.js";
import { byId, isConversationVisible } from "./elements.js";
import { setUpEvents } from "./events.js";
import { setUpFields } from "./field.js";
import { conversationIdInUrl, setUpHeader } from "./header.js";
import { setUpHistory } from "./history.js";
import { setUpInspector } from "./inspector.js";
import { setUpJobs } from "./jobs.js";
import { setUpKeys } from "./keys.js";
import { setUpLeftovers } from "./leftovers.js";
import { setUpPlayback } from "./playback.js";
import { setUpPlayer } from "./player.js";
import { setUpQueue } from "./queue.js";
import { setUpSelection } from "./selection.js";
import { emit, on, openConversation, state } from "./state.js";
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

const RETRY_MILLISECONDS = 2000;
const CHANGE_MILLISECONDS = 400; // Gradio is told this long after the last change.
const VALUE_MILLISECONDS = 50; // the time allowed for Gradio to pick up a new `props.value`

/** Returns what the page needs to begin, and keeps trying until the studio answers. */
async function reachTheStudio() {
  while (true) {
    try {
      return await fetchStartInfo();
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      showLost(error);
      await sleep(RETRY_MILLISECONDS);
    }
  }
}

/** Keeps the component's value and the open conversation the same. @param {Gradio} gradio */
function followValue({ props, trigger, watch }) {
  watch("value", () => {
    if (props.value) openConversation(String(props.value));
  });
  on("open", () => {
    props.value = state.id;
    setTimeout(() => {
      trigger("open");
      trigger("refresh");
    }, VALUE_MILLISECONDS);
  });
}

/** Tells Gradio's other components when the workspace may have changed. @param {Gradio} gradio */
function reportChanges({ trigger }) {
  const reportSoon = debounced(() => {
    trigger("change");
    if (!isConversationVisible()) trigger("refresh");
  }, CHANGE_MILLISECONDS);
  let lastStamp = ""; // The stamp changes whenever anything in the workspace does.
  on("status", ({ stamp }) => {
    if (lastStamp && lastStamp !== stamp) reportSoon();
    lastStamp = stamp;
  });
  let wasDeleted = false;
  on("change", () => {
    if (wasDeleted !== state.isDeleted) trigger("change");
    wasDeleted = state.isDeleted;
  });
  on("reconnected", () => {
    trigger("reconnect");
    trigger("refresh");
  });
}

/**
 * Shows how a script was interpreted. The Script tab calls this after it has applied one.
 * @param {string} notice
 */
export function showAppliedScript(notice) {
  for (const old of byId("messages").querySelectorAll(".script-read")) old.remove();
  if (notice) {
    const message = showMessage(byId("messages"), notice, { role: "note" });
    message.classList.add("script-read");
  }
  emit("script");
}

/** Shows what the owner should know about the data folder, once in each browser. */
function showNotice() {
  const { notice } = state.startInfo;
  if (notice && localStorage.getItem("notice") !== notice) showMessage(byId("messages"), notice);
  localStorage.setItem("notice", notice);
}

/** Shows the component once its styles have loaded. @param {string} height */
async function showRoot(height) {
  await loadStyles(import.meta.url, ...STYLES);
  byId("root").style.height = height;
  byId("root").hidden = false;
}

/**
 * Starts the conversation. Gradio calls this once, when it has drawn the component's markup.
 * @param {Gradio} gradio @param {{ height: string, sentence: string }} settings
 */
export async function mount(gradio, { height, sentence }) {
  state.gradio = gradio;
  const shown = showRoot(height);
  state.startInfo = await reachTheStudio();
  await shown;

  setUpEvents();
  setUpFields();
  setUpOrphans();
  setUpHeader();
  setUpHistory();
  setUpStatus();
  setUpPlayback();
  setUpPlayer();
  setUpSelection();
  setUpCast();
  setUpComposer();
  setUpQueue();
  setUpJobs();
  setUpTurns();
  setUpInspector();
  setUpKeys();
  setUpWords();
  setUpLeftovers();
  setUpUploads(sentence);
  followValue(gradio);
  reportChanges(gradio);

  const givenId = String(gradio.props.value ?? "");
  openConversation(conversationIdInUrl() || givenId || state.startInfo.latest);
  setUpDrafts();
  gradio.trigger("start");
  showNotice();
}
