// Lists the person's long-running jobs, each with its progress, time left and a Cancel button.
import { linkButton } from "../common/actions.js";
import { make, setText } from "../common/dom.js";
import { pageId } from "../common/storage.js";
import { call } from "./api.js";
import { byId, isConversationVisible } from "./elements.js";
import { on, state } from "./state.js";

/** @typedef {{ element: HTMLElement, hint: HTMLElement, bar: HTMLProgressElement }} JobRow */

const list = make("div", { id: "csm-jobs", className: "csm", role: "group", ariaLabel: "Jobs" });
/** @type {Map<string, JobRow>} by the jobs' ids */
const rows = new Map();

/** Says roughly how long is left, such as "about 15 s left". @param {number | null} seconds */
export function timeLeft(seconds) {
  if (!seconds) return "";
  if (seconds >= 90) return `about ${Math.round(seconds / 60)} min left`;
  return `about ${Math.max(5, 5 * Math.round(seconds / 5))} s left`;
}

/** @param {Schemas["JobStatus"]} job @returns {JobRow} */
function newRow({ id, label, title, is_shared: isShared }) {
  const name = `${label} ${title}`;
  const hint = make("span", "hint");
  const bar = make("progress", { ariaLabel: name });
  const cancel = linkButton("Cancel", () => call("DELETE /studio/jobs/{job}", { job: id }));
  cancel.ariaLabel = `Cancel: ${name}`;
  // A shared job serves all users, so only the studio's owner may cancel it.
  const mayCancel = state.startInfo.is_owner || !isShared;
  const element = make("div", "job", make("span", "text", name), hint, mayCancel && cancel, bar);
  return { element, hint, bar };
}

/** @param {JobRow} row @param {Schemas["JobStatus"]} job */
function showProgress({ hint, bar }, job) {
  setText(hint, job.is_waiting ? "Waiting" : timeLeft(job.seconds_left));
  if (job.fraction) bar.value = job.fraction;
  else bar.removeAttribute("value");
}

/** Leaves out the open conversation's speech while it is in view, since queue.js shows that. */
function jobsToList() {
  const jobs = state.status?.jobs ?? [];
  const isOwnSpeech = (/** @type {Schemas["JobStatus"]} */ job) =>
    job.kind === "speech" && job.conversation === state.id;
  return jobs.filter((job) => !(isConversationVisible() && isOwnSpeech(job)));
}

/** Puts the list above the composer, or below whichever other tab is open. */
function placeList() {
  const place =
    (!isConversationVisible() && document.getElementById("frame")) || byId("jobs-place");
  if (list.parentElement !== place) place.append(list);
}

/** Hides the placeholder row that uploads.js shows for a file, once that file's job is listed. */
function hideUploadsListedIn(/** @type {Schemas["JobStatus"][]} */ jobs) {
  const names = jobs.filter(({ kind }) => kind === "recording").map(({ title }) => title);
  for (const row of byId("uploads").querySelectorAll("div")) {
    row.hidden = names.includes(row.dataset.name ?? "");
  }
}

function draw() {
  const jobs = jobsToList();
  for (const [id, row] of rows) {
    if (jobs.some((job) => job.id === id)) continue;
    row.element.remove();
    rows.delete(id);
  }
  for (const job of jobs) {
    const row = rows.get(job.id) ?? newRow(job);
    if (!rows.has(job.id)) list.append(row.element);
    rows.set(job.id, row);
    showProgress(row, job);
  }
  hideUploadsListedIn(jobs);
  placeList();
}

/** A download or a new voice's parts reach only the tab that asked, so leaving would lose them. */
function askBeforeLeaving(/** @type {BeforeUnloadEvent} */ event) {
  if (rows.size && state.status?.jobs.some((job) => job.page === pageId)) event.preventDefault();
}

export function setUpJobs() {
  addEventListener("beforeunload", askBeforeLeaving);
  list.dataset.place = ""; // Messages about a job appear in the list (see common/actions.js).
  on("status", draw);
  on("lost", () => {
    list.replaceChildren();
    rows.clear();
  });
  new ResizeObserver(draw).observe(byId("root")); // Its size changes when its tab opens or closes.
}
