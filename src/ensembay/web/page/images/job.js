// The image job: the photos, and a search of each with the present settings.

import { changedIn, restore, writeAddress } from "../address.js";
import { Failure, json, latest, upload } from "../api.js";
import { counted, download, fill, find, hint, html, offer, option, picks } from "../dom.js";
import { showPhoto, visible } from "./photo.js";

const IN_FLIGHT = 3;

const form = find("#images form");
const field = form.elements;
const hidden = new Set(); // class names
let catalog = null;
let photos = []; // each has a file and, once it was searched, its settings and an answer or a failure
let chosen = null;

export function serve(served) {
  catalog = served;
  const all = catalog.models.filter(({ kind }) => kind === "detector");
  const isTiledForm = (name) => all.some((other) => other.tiled === name && other.name !== name);
  const names = catalog.kinds.detector.filter((name) => !isTiledForm(name));
  find("#images .missing").hidden = names.length > 0;
  form.hidden = !names.length;
  offer(field.model, names.map((name) => option(name)));
  for (const photo of photos) photo.settings = null;
  if (photos.length) search();
}

export function open(settings) {
  restore(form, settings);
  search();
}

export function take(files, credit = "") {
  if (form.hidden) return;
  const added = files.map((file) => ({ file, credit }));
  photos.push(...added);
  chosen = added[0];
  search();
}

function currentSettings() {
  field.tiled.disabled = !catalog.models.find(({ name }) => name === field.model.value)?.tiled;
  const query = Object.fromEntries(["model", "confidence", "iou"].map((n) => [n, field[n].value]));
  return JSON.stringify({ ...query, tiled: field.tiled.checked && !field.tiled.disabled });
}

const search = latest(
  [find("#photo"), find("#album")],
  async (signal) => {
    writeAddress("images", changedIn(form));
    const settings = currentSettings();
    const waiting = [...new Set([chosen, ...photos])].filter((p) => p && p.settings !== settings);
    show();
    const work = async () => {
      for (let photo; (photo = waiting.shift()); ) {
        Object.assign(photo, await searched(photo.file, JSON.parse(settings), signal), { settings });
        if (photo === chosen) show();
        else showAlbum();
      }
    };
    await Promise.all(Array.from({ length: IN_FLIGHT }, work));
  },
  () => {},
);

async function searched(file, query, signal) {
  try {
    const body = upload("image", file, catalog.limits.image_bytes);
    return { answer: await json("detect", { query, body, signal }), failure: null };
  } catch (failure) {
    if (failure instanceof Failure) return { answer: null, failure };
    throw failure;
  }
}

function show() {
  showAlbum();
  showPhoto(chosen, hidden, (name) => {
    if (!hidden.delete(name)) hidden.add(name);
    show();
  });
}

function showAlbum() {
  const settings = currentSettings();
  const state = ({ answer, failure, settings: own }) => {
    if (own !== settings) return hint("searching…");
    return failure ? html("span", { class: "hint failed" }, "failed") : hint(counted(visible(answer, hidden).length, "object"));
  };
  const failed = photos.filter((photo) => photo.failure).length;
  find("#album").hidden = !photos.length;
  find("#no-photo").hidden = photos.length > 0;
  fill(find("#album h2"), counted(photos.length, "photo"), failed > 0 && hint(`${failed} without a result`));
  const entries = photos.map((photo) => [html("span", {}, photo.file.name), state(photo)]);
  picks(find("#album ul"), entries, photos.indexOf(chosen), (at) => {
    chosen = photos[at];
    show();
  });
  find("#save-results").disabled = failed === photos.length || photos.some((p) => p.settings !== settings);
}

form.addEventListener("input", ({ target }) => target.type !== "file" && search(120));
find("#no-photo button").addEventListener("click", async () => {
  const photo = await (await fetch("sample.jpg")).blob();
  take([new File([photo], "coffee.jpg")], "Photo: Rachel Michetti, CC0");
});
find("#clear-photos").addEventListener("click", () => {
  [photos, chosen] = [[], null];
  hidden.clear();
  find("#choose-photos").focus();
  search();
});
find("#save-results").addEventListener("click", () => {
  const lines = photos
    .filter(({ answer }) => answer)
    .map(({ file, answer }) => ({ ...answer, image: file.name, detections: visible(answer, hidden) }));
  download(new Blob(lines.map((line) => `${JSON.stringify(line)}\n`)), "detections.jsonl");
});
