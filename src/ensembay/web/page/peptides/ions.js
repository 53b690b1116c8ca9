// Naming and comparing fragment ions.

const WEAKEST_SHOWN = 0.001; // as in a library

const digits = (number, set) => [...String(number)].map((digit) => set[digit]).join("");

/** As in y7²⁺. */
export const ionName = ({ type, number, charge }) =>
  `${type}${number}${charge > 1 ? `${digits(charge, "⁰¹²³")}⁺` : ""}`;

export const shownPeaks = (spectrum) => spectrum.peaks.filter((peak) => peak.intensity >= WEAKEST_SHOWN);

/** The normalised spectral angle, over the ions that both precursors can give: 1 is alike. */
export function spectralAngle(first, second) {
  const highest = Math.min(first.charge, second.charge);
  const [a, b] = [first, second].map(
    ({ peaks }) => new Map(peaks.filter((p) => p.charge <= highest).map((p) => [p.annotation, p.intensity])),
  );
  const product = [...a].reduce((sum, [ion, value]) => sum + value * (b.get(ion) ?? 0), 0);
  const cosine = product / (Math.hypot(...a.values()) * Math.hypot(...b.values()) || 1);
  return 1 - (2 * Math.acos(Math.min(cosine, 1))) / Math.PI;
}
