// The precursors of a list, and the rows that were skipped.

import { counted, fill, find, heading, hint, html, notice, picks, table, whole, withCode } from "../dom.js";

// The two commonest, in a form short enough for a list.
const short = (peptide) => peptide.replaceAll("[UNIMOD:4]", "[+57]").replaceAll("[UNIMOD:35]", "[+16]");
const firstOf = (shown, all) => (shown < all ? `the first ${whole(shown)} are shown` : "");

export const keyOf = (precursor) => precursor && `${precursor.peptide}/${precursor.charge}`;

export function showListing(listing, chosen, onChoice, onApproximate) {
  find("#listing").hidden = !listing?.count;
  find("#skipped").hidden = !listing?.skipped_count && !(listing?.count && listing.notes.length);
  if (!listing) return;
  const { count, precursors } = listing;
  const onclick = () => find("#skipped .scroll").focus();
  const skipped = `${counted(listing.skipped_count, "row")} skipped`;
  fill(
    find("#listing h2"),
    counted(count, "precursor"),
    listing.skipped_count > 0 && html("button", { type: "button", class: "badge warn", onclick }, skipped),
    precursors.length < count && hint(firstOf(precursors.length, count)),
  );
  picks(find("#precursors"), precursors.map(entry), chosen, onChoice);
  showSkipped(listing, onApproximate);
}

function entry({ peptide, charge, collision_energy: energy, proteins, approximate, decoy }) {
  const more = [approximate && "approximate", decoy && "decoy", energy && `energy ${energy}`, proteins];
  const details = more.filter(Boolean).join(" · ");
  return [
    html("span", { class: "mono", title: peptide }, short(peptide)),
    hint(`${charge}+`),
    details && html("span", { class: "hint wide" }, details),
  ];
}

function showSkipped({ skipped, skipped_count: count, notes }, onclick) {
  const canApproximate = notes.some((note) => note.includes("`approximate`"));
  const rows = skipped.map(({ line, peptide, reason }) => [
    line,
    html("span", { class: "mono" }, peptide),
    withCode(reason),
  ]);
  const button = html("button", { type: "button", class: "small", onclick }, "Approximate them");
  fill(
    find("#skipped"),
    heading(count ? `${counted(count, "row")} skipped` : "About this table", firstOf(skipped.length, count)),
    html(
      "div",
      { class: "stack" },
      notes.map((note) => notice(note, "warn")),
      canApproximate && html("div", {}, button),
    ),
    count > 0 && table("Skipped rows", ["#Line", "Peptide", "Reason"], rows),
  );
}
