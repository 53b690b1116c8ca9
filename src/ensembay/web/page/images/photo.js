// The chosen photo's card, and its table of objects.

import { counted, download, fill, find, heading, hint, html, notice, table } from "../dom.js";
import { bitmapOf, colourOf, drawPicture } from "./picture.js";

const card = find("#photo");
const canvas = find("canvas", card);
let current = null;
let decoded = {}; // only the chosen photo is held as pixels

const swatch = (number) => html("span", { class: "swatch", style: { background: colourOf(number) } });

export const visible = (answer, hidden) => answer.detections.filter(({ name }) => !hidden.has(name));

/** `hidden` is the set of class names that are filtered out. */
export async function showPhoto(photo, hidden, onToggle) {
  current = photo;
  if (photo && decoded.file !== photo.file) decoded = { file: photo.file, bitmap: bitmapOf(photo.file) };
  const bitmap = photo && (await decoded.bitmap);
  if (photo !== current) return;
  card.hidden = !photo;
  find("#objects").hidden = find("#save-picture").hidden = !photo?.answer;
  if (!photo) return;

  const { file, answer, failure } = photo;
  const size = answer?.width ? answer : bitmap;
  const found = answer ? visible(answer, hidden) : [];
  const draw = (pointedAt) => size && drawPicture(canvas, bitmap, size, found, pointedAt);
  const blind = answer && !bitmap && "This browser cannot show the file, so the boxes are on a blank.";
  fill(find("h2", card), file.name, " ", hint([size && `${size.width} × ${size.height}`, photo.credit].filter(Boolean).join(" · ")));
  fill(
    find(".problem", card),
    failure && notice(failure.message, "bad"),
    [...(answer?.notes ?? []), blind].filter(Boolean).map((note) => notice(note, "warn")),
  );
  find(".result", card).hidden = !size;
  draw();
  showClasses(answer?.detections ?? [], hidden, onToggle);
  if (answer) showObjects(answer, found, draw);
}

function showClasses(detections, hidden, onToggle) {
  const chips = find(".chips", card);
  const focused = [...chips.children].indexOf(document.activeElement);
  const classes = new Map(detections.map((each) => [each.name, each.class]));
  fill(
    chips,
    [...classes].map(([name, number]) => {
      const count = detections.filter((each) => each.name === name).length;
      const attributes = { type: "button", "aria-pressed": !hidden.has(name), onclick: () => onToggle(name) };
      return html("button", attributes, swatch(number), name, " ", hint(count));
    }),
  );
  chips.children[focused]?.focus();
}

function showObjects(answer, found, draw) {
  const rows = found.map(({ name, class: number, score, box }) => [
    [swatch(number), name],
    score.toFixed(2),
    ...box.map((value) => value.toFixed(0)),
  ]);
  const pointing = (row) => ({ onmouseenter: () => draw(found[row]), onmouseleave: () => draw() });
  const left = answer.detections.length - found.length;
  const aside = left ? `${left} more filtered out` : found.length ? `by ${answer.model}` : "A lower confidence may find some";
  fill(
    find("#objects"),
    heading(counted(found.length, "object"), aside),
    found.length > 0 && table("Objects", ["Class", "#Score", "#x1", "#y1", "#x2", "#y2"], rows, pointing),
  );
}

find("#save-picture").addEventListener("click", () => {
  const name = `${current.file.name.replace(/\.\w+$/, "")}.boxes.jpg`;
  canvas.toBlob((blob) => download(blob, name), "image/jpeg", 0.92);
});
