// A photo with its labelled boxes, on a canvas.

const LONGEST_SIDE = 2400;
const SHORTEST_LONG_SIDE = 1200; // so that the labels of a small photo are sharp

/** Neighbouring classes get distant hues, each light enough for a dark label. */
export const colourOf = (number) => `hsl(${(165 + number * 137.5) % 360} 85% 66%)`;

/** Upright, as the server sees it. Null for a format that this browser cannot show, as TIFF. */
export const bitmapOf = (file) => createImageBitmap(file).catch(() => null);

/** Boxes are in the pixels of `size`. With one of them `pointedAt`, the others fade. */
export function drawPicture(canvas, bitmap, size, detections, pointedAt = null) {
  const longest = Math.max(size.width, size.height);
  const side = Math.min(Math.max(longest, SHORTEST_LONG_SIDE), LONGEST_SIDE);
  const [scale, unit] = [side / longest, side / 800];
  canvas.width = Math.max(size.width * scale, 1);
  canvas.height = Math.max(size.height * scale, 1);
  const pen = canvas.getContext("2d");
  pen.fillStyle = "#3a404a";
  pen.fillRect(0, 0, canvas.width, canvas.height);
  if (bitmap) pen.drawImage(bitmap, 0, 0, canvas.width, canvas.height);

  pen.font = `600 ${14 * unit}px ${getComputedStyle(canvas).fontFamily}`;
  pen.textBaseline = "middle";
  pen.lineWidth = 2.5 * unit;
  for (const found of detections.toReversed()) {
    const [left, top, right, bottom] = found.box.map((value) => value * scale);
    pen.globalAlpha = pointedAt && pointedAt !== found ? 0.2 : 1;
    pen.strokeStyle = pen.fillStyle = colourOf(found.class);
    pen.strokeRect(left, top, right - left, bottom - top);

    const label = `${found.name} ${found.score.toFixed(2)}`;
    const [width, height] = [pen.measureText(label).width + 10 * unit, 21 * unit];
    const x = Math.max(Math.min(left - pen.lineWidth / 2, canvas.width - width), 0);
    const y = top < height ? top : top - height;
    pen.fillRect(x, y, width, height);
    pen.fillStyle = "#10141a";
    pen.fillText(label, x + 5 * unit, y + height / 2 + unit);
  }
}
