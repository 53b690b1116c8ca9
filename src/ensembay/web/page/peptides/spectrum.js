// One precursor's card and its table of peaks, alone or beside another prediction.

import { badge, bar, counted, facts, fill, find, heading, html, notice, table } from "../dom.js";
import { ionName, shownPeaks, spectralAngle } from "./ions.js";
import { ladder } from "./ladder.js";
import { drawSpectra, loadPlotly, zoomBy, zoomTo } from "./plot.js";

const card = find("#spectrum");

export function hideSpectrum({ keepsControls = false } = {}) {
  card.hidden = !keepsControls;
  find(".result", card).hidden = find("#peaks").hidden = true;
  for (const part of [".sequence", ".badges", ".facts"]) fill(find(part, card));
}

/** `answers` are one or two of /api/spectra, each for the same peptide. */
export async function showSpectrum(answers, precursor, signal) {
  await loadPlotly();
  if (signal.aborted) return;
  const spectra = answers.map((answer) => answer.spectra[0]);
  const [[answer], [spectrum, other]] = [answers, spectra];
  card.hidden = find(".result", card).hidden = find("#peaks").hidden = false;

  fill(find(".sequence", card), spelled(spectrum));
  fill(
    find(".badges", card),
    badge(`${spectrum.charge}+`),
    precursor.decoy && badge("Decoy", "warn"),
    answers.some(({ model }) => model.startsWith("starter_")) && badge("Starter network, not Prosit", "warn"),
    spectrum.approximate && badge("Approximate", "warn"),
  );
  fill(
    find(".facts", card),
    facts([
      ["Precursor m/z", spectrum.precursor_mz.toFixed(4)],
      [`Retention (${answer.irt_model})`, spectrum.irt?.toFixed(1)],
      [`1/K0 (${answer.mobility_model})`, spectrum.mobility?.toFixed(3)],
      ["Spectral angle", other && spectralAngle(spectrum, other).toFixed(3)],
      ["Proteins", precursor.proteins || null],
    ]),
  );
  const notes = new Set([...spectra, ...answers].flatMap((each) => each.notes));
  fill(find(".notes", card), notes.size > 0 && notice([...notes].join("\n"), "warn"));
  fill(find("#ladder"), ladder(spectrum));
  fill(find(".legend.above", card), other && legend(answers[0]));
  fill(find(".legend.below", card), other && legend(answers[1]));
  drawSpectra(spectra);
  showPeaks(spectra);
}

/** ProForma with names, as in AM[Oxidation]K. */
function spelled({ residues, modifications }) {
  const tags = (at) => modifications.filter((m) => m.position === at).map((m) => `[${m.name}]`).join("");
  const middle = [...residues].map((letter, index) => letter + tags(index + 1)).join("");
  return [tags(0), middle, tags(residues.length + 1)].filter(Boolean).join("-");
}

const legend = ({ model, spectra: [{ charge, collision_energy: energy }] }) =>
  `${model}, charge ${charge}+${energy ? `, energy ${energy}` : ""}`;

function showPeaks(spectra) {
  const ions = new Map(spectra.flatMap(shownPeaks).map((peak) => [peak.annotation, peak]));
  const peaks = [...ions.values()].sort((a, b) => a.mz - b.mz);
  const rows = peaks.map((peak) => {
    const onclick = () => {
      zoomTo([peak.mz - 25, peak.mz + 25]);
      find("#plot").scrollIntoView({ block: "nearest" });
    };
    const tone = { class: `ion-${peak.type}` };
    const intensities = spectra.flatMap((spectrum) => {
      const value = spectrum.peaks.find((each) => each.annotation === peak.annotation)?.intensity ?? 0;
      return [(100 * value).toFixed(1), html("span", tone, bar(value))];
    });
    const button = html("button", { type: "button", class: "quiet", onclick }, ionName(peak));
    return [html("span", tone, button), peak.mz.toFixed(4), ...intensities];
  });
  const titles = spectra.length > 1 ? ["#Above (%)", "", "#Below (%)", ""] : ["#Intensity (%)", ""];
  fill(
    find("#peaks"),
    heading(counted(peaks.length, "peak"), "Choose an ion to zoom to it"),
    table("Peaks", ["Ion", "#m/z", ...titles], rows),
  );
}

for (const button of card.querySelectorAll("[data-zoom]")) {
  button.addEventListener("click", () => zoomBy(Number(button.dataset.zoom)));
}
