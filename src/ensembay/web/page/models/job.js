// What is served: each pipeline's health, diagram, counts and times, and calls to copy.

import { writeAddress } from "../address.js";
import { Failure, json } from "../api.js";
import { badge, bar, counted, facts, fill, find, heading, html, notice, picks, table, whole } from "../dom.js";
import { diagram } from "./diagram.js";

const REFRESH_MS = 2000;
const KINDS = { spectrum: "Fragment spectra", retention: "Retention time", mobility: "Ion mobility", detector: "Object detection" };
const HEALTH = { healthy: "Healthy", busy: "Busy", failing: "Failing", loaded: "Loaded", unknown: "Unknown" };

const card = find("#pipeline");
let byName = new Map();
let pipelines = [];
let chosen = null;
let activity = new Map();
let isAsking = false;

export function serve(catalog) {
  byName = new Map(catalog.models.map((model) => [model.name, model]));
  const first = Object.values(catalog.kinds).flat().map((name) => byName.get(name));
  pipelines = [...new Set([...first, ...catalog.models])].filter((model) => model?.is_pipeline);
  if (chosen) show(chosen.name);
}

export function open(settings) {
  show(settings.get("name"));
  refresh();
}

function show(name) {
  chosen = pipelines.find((model) => model.name === name) ?? pipelines[0];
  find("#models .stage").hidden = !chosen;
  const entries = pipelines.map((model) => [
    html("span", { class: "mono wide" }, model.name),
    html("span", { class: "hint count" }),
    html("span", { class: "state" }),
  ]);
  picks(find("#pipelines"), entries, pipelines.indexOf(chosen), (at) => show(pipelines[at].name));
  if (!chosen) return;
  writeAddress("models", { name: chosen.name });
  fill(find("h2", card), chosen.name);
  fill(
    find(".badges", card),
    badge(chosen.steps.length ? "Ensemble" : chosen.backend),
    chosen.is_starter && badge("Starter network, not Prosit", "warn"),
  );
  fill(find("#diagram"), diagram(chosen, byName));
  fill(find("#calls"), snippet("curl", chosen.examples.curl), snippet("Python", chosen.examples.python));
  showActivity();
}

function snippet(title, code) {
  const block = html("pre", { tabindex: 0 }, code.trim());
  const onclick = async ({ target }) => {
    getSelection().selectAllChildren(block); // over plain HTTP, a page has no clipboard
    const isCopied = await navigator.clipboard?.writeText(code).then(() => true, () => false);
    target.textContent = isCopied ? "Copied" : "Selected";
    setTimeout(() => (target.textContent = "Copy"), 1500);
  };
  const button = html("button", { type: "button", class: "small", "aria-label": `Copy ${title}`, onclick }, "Copy");
  return [html("div", { class: "row" }, html("h2", { class: "grow" }, title), button), block];
}

/** A pipeline, and every model that it runs. */
function withNeeds(model) {
  const names = new Set([model.name]);
  for (const name of names) byName.get(name)?.needs.forEach((need) => names.add(need));
  return [...names];
}

function perRequest(entry, key) {
  return entry.requests ? `${((1000 * entry[key]) / entry.requests).toFixed(1)} ms` : "–";
}

function showActivity() {
  for (const [at, button] of find("#pipelines").querySelectorAll("button").entries()) {
    const entry = activity.get(pipelines[at].name);
    const count = entry && counted(entry.requests, "request");
    fill(find(".count", button), [KINDS[pipelines[at].kind], count].filter(Boolean).join(" · "));
    fill(find(".state", button), HEALTH[entry?.health ?? "unknown"]).dataset.state = entry?.health;
  }
  const own = activity.get(chosen?.name);
  find("#steps").hidden = !own;
  fill(find(".problem", card), own?.problem && notice(own.problem, own.health === "busy" ? "warn" : "bad"));
  const health = own?.health === "loaded" ? "Loaded, with no health probe" : HEALTH[own?.health ?? "unknown"];
  fill(
    find(".facts", card),
    facts([
      ["State", health],
      ["Requests", own && whole(own.requests)],
      ["Failed", own && whole(own.failures)],
      ["Mean time", own && perRequest(own, "total_s")],
      ["Largest batch", chosen?.max_batch_size ? whole(chosen.max_batch_size) : null],
    ]),
  );
  if (own) showSteps();
}

function showSteps() {
  const steps = withNeeds(chosen).filter((name) => activity.has(name) && !byName.get(name)?.steps.length);
  const entries = steps.map((name) => activity.get(name));
  const meanCompute = (entry) => entry.compute_s / (entry.requests || 1);
  const longest = Math.max(...entries.map(meanCompute)) || 1;
  const rows = entries.map((entry) => [
    html("span", { class: "mono" }, entry.name),
    whole(entry.requests),
    whole(entry.failures),
    perRequest(entry, "queue_s"),
    perRequest(entry, "compute_s"),
    bar(meanCompute(entry) / longest),
  ]);
  const fresh = table("Steps", ["Step", "#Requests", "#Failed", "#Waiting", "#Working", ""], rows);
  const body = find("#steps tbody"); // its frame stays, and with it the focus and the scroll
  if (body) return body.replaceWith(find("tbody", fresh));
  fill(find("#steps"), heading("Steps", "Means since Triton started, over all callers and health probes"), fresh);
}

async function refresh() {
  if (isAsking || document.hidden || find("#models").hidden) return;
  isAsking = true;
  try {
    activity = new Map((await json("activity")).map((entry) => [entry.name, entry]));
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    activity = new Map();
  } finally {
    isAsking = false;
  }
  showActivity();
}

setInterval(refresh, REFRESH_MS);
