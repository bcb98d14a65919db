// Adds recordings and dropped files. They are added in order, to the conversation that was open
// when the recording or upload began.
import { Refusal, showMessage } from "../common/actions.js";
import { chooseFiles, make } from "../common/dom.js";
import { guardAgainstLeaving, microphone, offerRecording, Recorder } from "../recorder/recorder.js";
import { byId, colourBySpeaker } from "./elements.js";
import { emit, on, pickSpeaker, request, speakerName, state } from "./state.js";

const SCRIPT_EXTENSION =
  /\.(txt|md|[ct]sv|jsonl?|srt|vtt|sbv|ass|fountain|fdx|docx?|xlsx?|rtf|od[ts]|pdf)$/i;
const PROJECT_EXTENSION = /\.csmstudio$/i;

/**
 * @typedef {object} UploadOptions
 * @property {string} conversation
 * @property {string} speaker Who speaks in the first file. Later ones go to whoever is next.
 * @property {boolean} [isOneSpeaker] Whether all files, and all that is said in them, are that
 *   speaker's instead.
 * @property {Element} cause The control that started this. A refusal is shown near it.
 * @property {boolean} [isOnlyCopy] Whether the file was recorded here, and so must not get lost.
 * @property {() => void} [onAdded] It is called after each file.
 */

/** @type {Recorder} */
let recorder;
/** @type {Promise<unknown>} */
let lastTask = Promise.resolve();

export const isUploading = () => byId("uploads").hasChildNodes();

/**
 * Runs a task once all earlier uploads have ended. So a line that is typed meanwhile follows the
 * recordings that are to be its context.
 * @param {() => unknown} task
 */
export function afterUploads(task) {
  const result = lastTask.then(task);
  lastTask = result.catch(() => {}); // The task's own caller gets the error.
  return result;
}

/** @param {File} file */
const isScript = (file) => SCRIPT_EXTENSION.test(file.name);
/** @param {File} file */
const isProject = (file) => PROJECT_EXTENSION.test(file.name);

/**
 * Uploads a file through Gradio, and triggers the Gradio event whose handler opens it.
 * @param {File} file
 * @param {"script" | "project"} event
 */
async function handToGradio(file, event) {
  const { path } = await state.gradio.upload(file).catch(() => {
    throw new Refusal(`${file.name} couldn't be sent.`);
  });
  state.gradio.trigger(event, { path, orig_name: file.name });
}

/**
 * @param {File} file
 * @param {string | null} speaker With null, the studio chooses whoever is next.
 * @param {UploadOptions} options
 */
async function sendRecording(file, speaker, { conversation, isOneSpeaker }) {
  const maxBytes = state.startInfo.upload_bytes;
  if (file.size > maxBytes) {
    throw new Refusal(`${file.name} is larger than ${maxBytes / 1e6} MB. Send a smaller one.`);
  }
  const people = isOneSpeaker ? 1 : null;
  await request("POST /recordings", { conversation, speaker, people, name: file.name }, file);
}

/** @param {UploadOptions} options */
function reportAdded({ conversation, onAdded }) {
  if (conversation === state.id) {
    emit("added");
  } else {
    const text = "It is added to the conversation where it began.";
    showMessage(byId("messages"), text, { role: "status" });
  }
  onAdded?.();
}

/**
 * Says why a file wasn't added. For a recording made here, the message offers to retry or download
 * it, and retries by itself when the studio can be reached again.
 * @param {Refusal} refusal
 * @param {File} file
 * @param {UploadOptions} options
 */
function reportRefusal(refusal, file, options) {
  if (!options.isOnlyCopy) {
    const cause = options.cause.checkVisibility() ? options.cause : byId("messages");
    showMessage(cause, refusal.message);
    return;
  }
  const retry = () => addFiles([file], options);
  const message = offerRecording(byId("messages"), refusal.message, file, retry);
  on("reconnected", () => {
    if (message.isConnected) message.querySelector("button")?.click(); // That is "Try again".
  });
}

/**
 * Sends files one at a time, and removes each one's row when it is done.
 * @param {File[]} files
 * @param {HTMLElement[]} rows
 * @param {UploadOptions} options
 */
async function sendFiles(files, rows, options) {
  const firstScript = files.find(isScript);
  /** @type {string | null} */
  let speaker = options.speaker;
  for (const [index, file] of files.entries()) {
    try {
      if (file === firstScript) {
        await handToGradio(file, "script");
      } else if (isScript(file)) {
        throw new Refusal(`${file.name} is left out: open one script at a time.`);
      } else if (isProject(file)) {
        await handToGradio(file, "project");
      } else {
        await sendRecording(file, speaker, options);
        if (!options.isOneSpeaker) speaker = null;
      }
      reportAdded(options);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      reportRefusal(error, file, options);
    } finally {
      rows[index].remove();
    }
  }
}

/** Makes the row that stands for a file while it is being added. @param {File} file */
function pendingRow({ name }) {
  const text = make("span", "text", `Adding ${name}…`);
  const row = make("div", "pending", text, make("progress", { ariaLabel: "Upload" }));
  row.dataset.name = name;
  return row;
}

let pickCount = 0; // Numbers the temporary picks, so that only the latest one has any effect.

/**
 * While a turn is uploading, picks the speaker who would follow it as the next speaker, unless the
 * person picks another. Returns the function that undoes this temporary pick.
 * @param {UploadOptions} options
 */
function pickFollowingSpeaker({ conversation, speaker }) {
  const ownCount = ++pickCount;
  let expectedPick = state.pickedSpeaker;

  /** @param {string | null} speakerId */
  function pickUnlessOverruled(speakerId) {
    if (ownCount !== pickCount || conversation !== state.id) return;
    if (state.pickedSpeaker !== expectedPick) return;
    expectedPick = speakerId;
    pickSpeaker(speakerId);
  }

  const following = request("GET /next-speaker", { conversation, after: speaker });
  following.then(pickUnlessOverruled, () => {}); // If this fails, the upload reports why.
  return () => {
    pickUnlessOverruled(null);
    if (ownCount === pickCount) pickCount++; // An answer that comes after this is too late.
  };
}

/**
 * Adds sound files as turns. A script goes to the Script tab, and a project is imported.
 * @param {File[]} files
 * @param {UploadOptions} options
 */
export async function addFiles(files, options) {
  if (!files.length) return;
  const rows = files.map(pendingRow);
  byId("uploads").append(...rows);
  const allowLeaving = guardAgainstLeaving();
  const takePickBack = pickFollowingSpeaker(options);
  try {
    await afterUploads(() => sendFiles(files, rows, options));
  } finally {
    allowLeaving();
    takePickBack();
  }
}

/**
 * Lets the person choose files, and adds them.
 * @param {string} speaker
 * @param {Element} cause
 * @param {() => void} [onAdded] Only a speaker's card passes this. All files then go to `speaker`.
 */
export async function uploadTurns(speaker, cause, onAdded) {
  const conversation = state.id;
  const files = await chooseFiles();
  await addFiles(files, { conversation, speaker, cause, isOneSpeaker: Boolean(onAdded), onAdded });
}

/**
 * Records a turn and adds it. If a recording is under way, this stops that instead.
 * @param {string} speaker
 * @param {Element} cause
 * @param {() => void} [onAdded] Only a speaker's card passes this. The recording is then theirs alone.
 */
export async function recordTurn(speaker, cause, onAdded) {
  if (microphone.isOn) {
    recorder.stop();
    return;
  }
  const conversation = state.id;
  colourBySpeaker(recorder.element, speaker);
  const file = await recorder.record(`Recording ${speakerName(speaker)}.`);
  byId("line").focus({ preventScroll: true });
  if (!file) return;
  const isOneSpeaker = Boolean(onAdded);
  await addFiles([file], { conversation, speaker, cause, isOneSpeaker, isOnlyCopy: true, onAdded });
}

/** @param {string} sentence the text that the recorder invites the person to read aloud */
export function setUpUploads(sentence) {
  recorder = new Recorder(sentence);
  byId("uploads").before(recorder.element);
}
