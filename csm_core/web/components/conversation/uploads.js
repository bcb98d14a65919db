// Recordings and dropped files. They arrive in order, in the conversation where they began.
import { Refusal, showMessage } from "../common/actions.js";
import { chooseFiles, make } from "../common/dom.js";
import { guardAgainstLeaving, microphone, offerRecording, Recorder } from "../recorder/recorder.js";
import { byId, colourBySpeaker } from "./elements.js";
import { emit, on, pickSpeaker, request, speakerName, state } from "./state.js";

/** @type {Recorder} */
let recorder;
/** @type {Promise<unknown>} */
let last = Promise.resolve();

export const isUploading = () => byId("uploads").hasChildNodes();

/**
 * A line that is typed meanwhile waits for the recordings that it is to hear.
 * @param {() => unknown} work
 */
export function afterUploads(work) {
  const result = last.then(work);
  last = result.catch(() => {}); // its caller gets the error
  return result;
}

/**
 * @typedef {{ conversation: string, speaker: string, cause: Element, isAlone?: boolean, isRecording?: boolean, onAdded?: () => void }} Destination
 */

/** @param {File} file */
const isScript = ({ name }) =>
  /\.(txt|md|[ct]sv|jsonl?|srt|vtt|sbv|ass|fountain|fdx|docx?|xlsx?|rtf|od[ts]|pdf)$/i.test(name);

/**
 * Scripts and projects belong to other parts of the page.
 * @param {File} file
 * @param {string} kind
 */
async function handOver(file, kind) {
  const { path } = await state.gradio
    .upload(file)
    .catch(() => Promise.reject(new Refusal(`${file.name} couldn't be sent.`)));
  state.gradio.trigger(kind, { path, orig_name: file.name });
}

/**
 * Returns whether it has become a turn.
 * @param {File} file
 * @param {string} conversation
 * @param {string | null} speaker
 */
async function send(file, conversation, speaker) {
  const kind = isScript(file) ? "script" : /\.csmstudio$/i.test(file.name) && "project";
  const most = state.startInfo.upload_bytes;
  if (kind) await handOver(file, kind);
  else if (file.size > most)
    throw new Refusal(`${file.name} is larger than ${most / 1e6} MB. Send a smaller one.`);
  else await request("POST /recordings", { conversation, speaker, name: file.name }, file);
  return !kind;
}

/**
 * Files after the first go to whoever is next, unless the speaker `isAlone`.
 * @param {File[]} files
 * @param {Destination} to
 */
export async function addFiles(files, to) {
  if (!files.length) return;
  const { conversation } = to;
  const rows = files.map(({ name }) =>
    make(
      "div",
      "pending",
      make("span", "text", `Adding ${name}…`),
      make("progress", { ariaLabel: "Upload" }),
    ),
  );
  for (const [index, row] of rows.entries()) row.dataset.name = files[index].name;
  byId("uploads").append(...rows);
  const [release, settle] = [guardAgainstLeaving(), passOn(to)];
  await afterUploads(async () => {
    /** @type {string | null} */
    let speaker = to.speaker;
    for (const [index, file] of files.entries()) {
      try {
        if (isScript(file) && file !== files.find(isScript))
          throw new Refusal(`${file.name} is left out: open one script at a time.`);
        if ((await send(file, conversation, speaker)) && !to.isAlone) speaker = null;
        if (conversation === state.id) emit("added");
        else
          showMessage(
            byId("messages"),
            "It is added to the conversation where it began.",
            {},
            "status",
          );
        to.onAdded?.();
      } catch (error) {
        if (!(error instanceof Refusal)) throw error;
        const cause = to.cause.checkVisibility() ? to.cause : byId("messages");
        if (to.isRecording) keepTrying(file, to, error.message);
        else showMessage(cause, error.message);
      } finally {
        rows[index].remove();
      }
    }
  }).finally(() => {
    release();
    settle();
  });
}

/** @param {File} file @param {Destination} to @param {string} cause */
function keepTrying(file, to, cause) {
  const note = offerRecording(byId("messages"), cause, file, () => addFiles([file], to));
  on("reconnected", () => {
    if (note.isConnected) note.querySelector("button")?.click();
  });
}

let passes = 0;

/**
 * While a turn is on its way, the one after it is shown as next, unless the person picks another.
 * @param {Destination} to
 */
function passOn({ conversation, speaker }) {
  const own = ++passes;
  let shown = state.pickedSpeaker;
  const show = (/** @type {string | null} */ next) => {
    if (own !== passes || conversation !== state.id || state.pickedSpeaker !== shown) return;
    shown = next;
    pickSpeaker(next);
  };
  request("GET /next-speaker", { conversation, after: speaker }).then(show, () => {}); // the upload fails too, and says why
  return () => {
    show(null);
    if (own === passes) passes++;
  };
}

/**
 * @param {string} speaker
 * @param {Element} cause
 * @param {() => void} [onAdded] for a speaker's own card
 */
export async function uploadTurns(speaker, cause, onAdded) {
  const conversation = state.id;
  await addFiles(await chooseFiles(), {
    conversation,
    speaker,
    cause,
    isAlone: Boolean(onAdded),
    onAdded,
  });
}

/**
 * Or stops, if it is recording.
 * @param {string} speaker
 * @param {Element} cause
 * @param {() => void} [onAdded]
 */
export async function recordTurn(speaker, cause, onAdded) {
  if (microphone.isOn) return recorder.stop();
  const conversation = state.id;
  colourBySpeaker(recorder.element, speaker);
  const file = await recorder.record(`Recording ${speakerName(speaker)}.`);
  byId("line").focus({ preventScroll: true });
  if (file) await addFiles([file], { conversation, speaker, cause, isRecording: true, onAdded });
}

/** @param {string} sentence */
export function setUpUploads(sentence) {
  recorder = new Recorder(sentence);
  byId("uploads").before(recorder.element);
}
