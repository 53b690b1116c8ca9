// The small parts that all screens are built from.

import { fill, html } from "./dom.js";

export const whole = (number) => number.toLocaleString("en");
export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
export const hint = (text) => html("span", { class: "hint" }, text);
export const badge = (text, tone = "") => html("span", { class: `badge ${tone}` }, text);
export const heading = (text, aside) => html("h2", { class: "heading" }, text, aside && hint(aside));
export const option = (value, text = value) => html("option", { key: value, value }, text);

export const button = (text, onclick, attributes = {}) =>
  html("button", { type: "button", class: "small", onclick, ...attributes }, text);

export const bar = (share) =>
  html("span", { class: "bar" }, html("span", { style: { width: `${100 * share}%` } }));

/** The API puts its options between backticks. Here they go by the labels of their controls. */
export function worded(text) {
  const control = (name) => document.querySelector(`.job:not([hidden]) [name="${CSS.escape(name)}"]`);
  const valueAfter = /`(fixed_mod|max_q|max_pep)` (?:'([^']+)'|(\S+@[\w-]+|\d[\d.]*\b))/g;
  const nameAfter = /`(model|instrument|fragmentation)` (\w*[A-Z\d_][\w-]*)/g; // not a plain word
  return text
    .replace(valueAfter, (_, name, quoted, bare) => `\`${name}=${quoted ?? bare}\``)
    .replace(nameAfter, "`$1=$2`")
    .replace(/`fixed_mod=[^`]+`( `fixed_mod=[^`]+`)+/g, (all) => all.replaceAll("` `fixed_mod=", ", "))
    .replaceAll("` `", "` and `")
    .split(/`([^`]+)`/)
    .map((part, at) => {
      if (at % 2 === 0) return part;
      const [name, value] = part.split(/=(.*)/);
      const title = control(name)?.dataset.title;
      if (!title) return html("code", {}, part);
      return html("q", {}, value ? `${title}: ${value === "false" ? "off" : value}` : title);
    });
}

/** `buttons` act on what the text says. */
export const notice = (text, tone = "", ...buttons) =>
  html(
    "div",
    { class: `notice ${tone}` },
    html("p", {}, worded(text)),
    buttons.flat().some(Boolean) && html("div", { class: "row" }, buttons),
  );

export const facts = (pairs) =>
  pairs
    .filter(([, value]) => value != null)
    .map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value)));

/** A column whose title starts with # holds numbers. */
export function table(label, titles, rows, rowAttributes = () => ({})) {
  const kind = (column) => ({ class: titles[column][0] === "#" ? "number" : null });
  const head = titles.map((title, column) => html("th", kind(column), title.replace("#", "")));
  const body = rows.map((cells, row) =>
    html("tr", rowAttributes(row), cells.map((cell, column) => html("td", kind(column), cell))),
  );
  return html(
    "div",
    { key: label, class: "scroll", tabindex: 0, role: "group", "aria-label": label },
    html("table", {}, html("thead", {}, html("tr", {}, head)), html("tbody", {}, body)),
  );
}

export const PAGE_ROWS = 100;

/** Cut a long list into pages. Returns the rows of page `number`, and the buttons that turn it. */
export function paged(items, number, onTurn) {
  const last = Math.max(Math.ceil(items.length / PAGE_ROWS) - 1, 0);
  const at = Math.min(number, last);
  const rows = items.slice(at * PAGE_ROWS, (at + 1) * PAGE_ROWS);
  const turn = (text, label, to) => button(text, () => onTurn(to), { "aria-label": label, disabled: to === at });
  const place = `${whole(at * PAGE_ROWS + 1)}–${whole(at * PAGE_ROWS + rows.length)}`;
  const pager =
    last > 0 &&
    html(
      "div",
      { key: "pager", class: "row foot pager" },
      turn("«", "First page", 0),
      turn("‹", "Previous page", Math.max(at - 1, 0)),
      hint(place),
      turn("›", "Next page", Math.min(at + 1, last)),
      turn("»", "Last page", last),
    );
  return { rows, pager };
}

/**
 * Fill a list to choose from. It is one stop of the Tab key, and the arrows move within it.
 * Each entry has a `key`, its `content`, and optionally a `title` and something `beside` it.
 */
export function picks(list, entries, chosenKey, onChoice) {
  const tabStop = entries.find(({ key }) => key === chosenKey) ?? entries[0];
  const items = entries.map((entry, at) => {
    const onkeydown = (event) => {
      const to = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: entries.length - 1 }[event.key];
      if (!entries[to]) return;
      event.preventDefault();
      list.children[to].firstChild.focus();
      onChoice(entries[to].key, event);
    };
    const attributes = {
      class: "pick",
      title: entry.title,
      tabindex: entry === tabStop ? 0 : -1,
      "aria-current": entry.key === chosenKey,
      onkeydown,
    };
    const choose = (event) => onChoice(entry.key, event);
    return html("li", { key: entry.key }, button(entry.content, choose, attributes), entry.beside);
  });
  fill(list, items);
}
