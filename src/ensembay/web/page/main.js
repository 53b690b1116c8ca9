// Which job is shown, what the server serves, and whether it answers.

import { followNumber, readAddress } from "./address.js";
import { Failure, json } from "./api.js";
import { find } from "./dom.js";
import * as images from "./images/job.js";
import * as models from "./models/job.js";
import * as peptides from "./peptides/job.js";

// Each job has serve(catalog), open(settings) and, if it takes files, take(files).
const JOBS = { peptides, images, models };
const RETRY_MS = 2000;
const WATCH_MS = 10_000;

let known = null; // the last catalog, as text
let isDown = false;
let shown = null;
let timer = null;

function showJob() {
  if (!known) return;
  const { job, settings } = readAddress();
  shown = Object.hasOwn(JOBS, job) ? job : "peptides";
  for (const name of Object.keys(JOBS)) {
    const link = find(`nav a[href^="#${name}"]`);
    find(`#${name}`).hidden = name !== shown;
    link.setAttribute("aria-current", name === shown ? "page" : "false");
    if (name === shown) document.title = `${link.textContent} · ensembay`;
  }
  JOBS[shown].open(settings);
}

async function watch() {
  let catalog, failure;
  try {
    catalog = await json("models");
  } catch (error) {
    if (!(error instanceof Failure)) console.error(error);
    failure = error;
  }
  const [wasDown, isFirst] = [isDown, !known];
  isDown = !catalog;
  find("#connection").textContent = isDown ? "Not answering" : "Connected";
  find("#connection").dataset.state = isDown ? "failing" : "healthy";
  find("#outage").hidden = !isDown;
  find("#outage").textContent = `The server is busy, starting or stopped. This page carries on when it is back.\n${failure?.message}`;
  watchIn(isDown ? RETRY_MS : WATCH_MS);
  if (catalog && (wasDown || JSON.stringify(catalog) !== known)) {
    known = JSON.stringify(catalog);
    find("#connecting").hidden = true;
    for (const job of Object.values(JOBS)) job.serve(catalog);
    if (isFirst) showJob();
  }
}

function watchIn(delayMs) {
  clearTimeout(timer);
  timer = setTimeout(() => (document.hidden ? watchIn(RETRY_MS) : watch()), delayMs);
}

function takeFiles(event, files) {
  if (!files.length) return;
  event.preventDefault();
  const job = [...files].every((file) => file.type.startsWith("image/")) ? "images" : shown;
  if (!known || !JOBS[job].take) return;
  if (job !== shown) {
    history.pushState(null, "", find(`nav a[href^="#${job}"]`).href);
    showJob();
  }
  JOBS[job].take([...files]);
}

addEventListener("hashchange", showJob);
addEventListener("outage", () => {
  if (!isDown) watchIn(RETRY_MS / 2);
  isDown = true;
});
addEventListener("submit", (event) => event.preventDefault());
addEventListener("paste", (event) => {
  // A spreadsheet copies its cells both as text and as a picture.
  if (!event.clipboardData.types.includes("text/plain") || shown === "images") {
    takeFiles(event, event.clipboardData.files);
  }
});
addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("dropping");
});
addEventListener("dragleave", () => document.body.classList.remove("dropping"));
addEventListener("drop", (event) => {
  document.body.classList.remove("dropping");
  takeFiles(event, event.dataTransfer.files);
});
for (const slider of document.querySelectorAll(".slider")) {
  slider.addEventListener("input", ({ target }) => {
    if (target.type === "range") find("[type=number]", slider).value = target.value;
    else followNumber(slider);
  });
}
for (const input of document.querySelectorAll("[type=file]")) {
  find("button", input.parentElement).addEventListener("click", () => input.click());
  input.addEventListener("change", () => {
    if (input.files.length) JOBS[input.closest(".job").id].take([...input.files]);
    input.value = "";
  });
}
watch();
