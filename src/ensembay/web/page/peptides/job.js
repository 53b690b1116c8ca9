// The peptide job: from what was typed or dropped to a list, one spectrum and a library.

import { changedIn, followNumber, restore, writeAddress } from "../address.js";
import { Failure, call, json, latest, upload } from "../api.js";
import { download, fill, find, html, notice, offer, option } from "../dom.js";
import { keyOf, showListing } from "./listing.js";
import { hideSpectrum, showSpectrum } from "./spectrum.js";

const EXAMPLE = "GTFIIDPGGVIR/2\nLGGNEQVTR/2\n_YICDNQDTISSK_/2\nTVM(ox)ENFVAFVDK";
const FORMAT_NAMES = {
  tsv: "TSV",
  parquet: "Parquet",
  msp: "MSP",
  "mzspeclib.txt": "mzSpecLib",
  "diann.parquet": "DIA-NN Parquet",
  "alphabase.tsv": "alphabase TSV",
};
const TEXTS = ["charges", "max_q", "max_pep", "peptide_column"];
const BOXES = ["carbamidomethyl", "approximate", "keep_decoys"];
const LONGEST_SHARED = 1500; // characters of a list that still go into the address

const form = find("#peptides form");
const field = form.elements;
let catalog = null;
let table = null; // a file, which stands in for the typed list
let chosen = null; // a precursor of the listing
let wanted = null; // its key, which outlives the listing

export function serve(served) {
  catalog = served;
  const { spectrum, retention, mobility } = catalog.kinds;
  find("#peptides .missing").hidden = spectrum.length > 0;
  form.hidden = !spectrum.length;
  offer(field.model, spectrum.map((name) => option(name)));
  offer(field.irt_model, [option("", "Default"), retention.map((name) => option(name))]);
  offer(field.format, catalog.formats.map((name) => option(name, FORMAT_NAMES[name])));
  const group = (label, options) => html("optgroup", { label }, options);
  offer(field.mirror, [
    option("", "Nothing"),
    group("Charge", [1, 2, 3, 4, 5, 6].map((z) => option(`charge:${z}`, `Charge ${z}+`))),
    group("Model", spectrum.map((name) => option(`model:${name}`, name))),
  ]);
  field.mobility.parentElement.hidden = !mobility.length;
  if (table || field.list.value) read();
}

export function open(settings) {
  if (String(settings) === String(new URLSearchParams(shared()))) return;
  setTable(null);
  restore(form, settings);
  wanted = settings.get("show");
  read();
}

export function take(files) {
  if (files.length > 1) return complain(new Failure("Open one table at a time.", 422));
  setTable(files[0]);
  read();
}

function setTable(file) {
  table = file;
  find("#typed").hidden = Boolean(file);
  find("#table").hidden = !file;
  fill(find("#table span"), file?.name);
}

/** Of a file or a long list, only the chosen precursor is shared, with its modifications spelled. */
function shared() {
  const { list, ...settings } = changedIn(form);
  const isDefault = field.model.selectedIndex === 0 && !chosen;
  if (!isDefault) settings.model = field.model.value; // another server has another default
  let all = { list, ...settings, show: chosen && wanted };
  if (table || list?.length > LONGEST_SHARED) {
    const { model, energy, mirror, approximate, irt_model } = settings;
    all = { list: chosen && wanted, carbamidomethyl: "0", model, energy, mirror, approximate, irt_model };
  }
  return Object.fromEntries(Object.entries(all).filter(([, value]) => value));
}

function tableRequest() {
  const query = Object.fromEntries([
    ...TEXTS.map((name) => [name, field[name].value.trim()]),
    ...BOXES.map((name) => [name, field[name].checked]),
    ["fixed_mod", field.fixed_mod.value.split(/[,;]/).map((rule) => rule.trim())],
  ]);
  return { query, body: table ? upload("table", table, catalog.limits.table_bytes) : field.list.value };
}

/** A model with a fixed energy refuses to be given one. */
function settingsFor(model) {
  const inputs = catalog.models.find(({ name }) => name === model)?.inputs ?? [];
  const takesEnergy = inputs.some(({ name }) => name === "collision_energies");
  return {
    model,
    irt_model: field.irt_model.value || null,
    collision_energy: takesEnergy ? field.energy.value || field.energy.defaultValue : null,
  };
}

function complain(error) {
  fill(find("#peptide-problem"), error && notice(error.message, "bad"));
}

function list(listing) {
  const precursors = listing?.precursors ?? [];
  const at = Math.max(precursors.findIndex((each) => keyOf(each) === wanted), 0);
  const approximate = () => field.approximate.click();
  showListing(listing, at, (row) => choose(precursors[row]), approximate);
  find("#no-peptide").hidden = Boolean(listing?.count || listing?.skipped_count);
  find("#library").hidden = !precursors.length;
  fill(find("#library [role=status]"));
  choose(precursors[at], keyOf(precursors[at]) === wanted);
}

function choose(precursor, keepsEnergy = false) {
  chosen = precursor;
  wanted = keyOf(chosen) ?? wanted;
  if (chosen?.collision_energy && !keepsEnergy) {
    field.energy.value = chosen.collision_energy;
    followNumber(field.energy.parentElement);
  }
  predict();
}

const read = latest(
  [find("#peptides .side .card"), find("#no-peptide"), find("#listing")],
  async (signal) => {
    const hasInput = table || field.list.value.trim();
    const listing = hasInput ? await json("precursors", { ...tableRequest(), signal }) : null;
    const isEmpty = listing && !listing.count && !listing.skipped_count;
    complain(isEmpty && new Failure(["No peptide was found.", ...listing.notes].join("\n"), 422));
    list(listing);
  },
  (error) => {
    complain(error);
    list(null);
  },
);

const predict = latest(
  [find("#spectrum")],
  async (signal) => {
    writeAddress("peptides", shared());
    if (!chosen) return hideSpectrum();
    const usual = { model: field.model.value, charge: chosen.charge };
    const [what, other] = field.mirror.value.split(/:(.*)/);
    const hasEnergy = settingsFor(usual.model).collision_energy !== null;
    for (const input of field.energy.parentElement.querySelectorAll("input")) input.disabled = !hasEnergy;
    const sides = [usual, ...(other ? [{ ...usual, [what]: other }] : [])];
    const answers = await Promise.all(sides.map((side) => spectrumOf(side, signal)));
    complain(null);
    await showSpectrum(answers, chosen, signal);
  },
  (error) => {
    complain(error);
    hideSpectrum({ keepsControls: true });
  },
);

function spectrumOf({ model, charge }, signal) {
  const request = {
    ...settingsFor(model),
    peptides: [{ sequence: chosen.peptide, charge }],
    carbamidomethyl: false, // the listing has already put the fixed modifications on
    approximate: field.approximate.checked,
    min_intensity: 0,
  };
  return json("spectra", { body: JSON.stringify(request), signal });
}

const saveLibrary = latest(
  [find("#library")],
  async (signal) => {
    const status = fill(find("#library [role=status]"), notice("Predicting…"));
    const { query, body } = tableRequest();
    const format = field.format.value;
    const settings = settingsFor(field.model.value);
    Object.assign(query, settings, { format, mobility: field.mobility.checked, skip: true });
    const reply = await call("library", { query, body, signal });
    download(await reply.blob(), `library.${format}`);
    const energy = settings.collision_energy;
    const how = energy ? `, at energy ${energy} where a row gives none` : "";
    const notes = JSON.parse(reply.headers.get("Ensembay-Notes"));
    fill(status, notice(`Predicted by ${settings.model}${how}.`), notes.map((n) => notice(n, "warn")));
  },
  (error) => fill(find("#library [role=status]"), notice(error.message, "bad")),
);

form.addEventListener("input", ({ target }) => {
  if (["list", "fixed_mod", ...TEXTS].includes(target.name)) read(350);
  else if (BOXES.includes(target.name)) read();
  else if (target.type !== "file") predict(target.type === "number" ? 300 : 30);
});
find("#library button").addEventListener("click", () => saveLibrary());
find("#table button").addEventListener("click", () => {
  setTable(null);
  field.list.focus();
  read();
});
find("#no-peptide button").addEventListener("click", () => {
  setTable(null);
  field.list.value = EXAMPLE;
  field.list.focus();
  read();
});
