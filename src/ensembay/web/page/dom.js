// Building the page. Text only ever becomes a text node, so no name is read as markup.

export const find = (selector, within = document) => within.querySelector(selector);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(node.style, value);
    else if (value != null) node.setAttribute(name, value);
  }
  return fill(node, children);
}

/** Replace a node's content. Lists are flattened, and what is false or missing is left out. */
export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

export const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const whole = (number) => number.toLocaleString("en");
export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
export const hint = (text) => html("span", { class: "hint" }, text);
export const badge = (text, tone = "") => html("span", { class: `badge ${tone}` }, text);
export const heading = (text, aside) => html("h2", { class: "heading" }, text, aside && hint(aside));
export const option = (value, text = value) => html("option", { value }, text);

export const bar = (share) =>
  html("span", { class: "bar" }, html("span", { style: { width: `${100 * share}%` } }));

/** The API marks options and commands with backticks. */
export const withCode = (text) =>
  text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? html("code", {}, part) : part));

export const notice = (text, tone = "") => html("p", { class: `notice ${tone}` }, withCode(text));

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
    { class: "scroll", tabindex: 0, role: "group", "aria-label": label },
    html("table", {}, html("thead", {}, html("tr", {}, head)), html("tbody", {}, body)),
  );
}

/** Give a menu new choices, and keep the chosen one if it is still among them. */
export function offer(select, options) {
  const chosen = select.value;
  fill(select, options);
  if ([...select.options].some((each) => each.value === chosen)) select.value = chosen;
}

/** Fill a list to choose from. It is one stop of the Tab key, and the arrows move within it. */
export function picks(list, contents, chosen, onChoice) {
  const hadFocus = list.contains(document.activeElement);
  const mark = (at) =>
    buttons.forEach((button, each) => {
      button.setAttribute("aria-current", each === at);
      button.tabIndex = each === at ? 0 : -1;
    });
  const buttons = contents.map((content, at) => {
    const onclick = () => {
      mark(at);
      onChoice(at);
    };
    const onkeydown = (event) => {
      const places = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: contents.length - 1 };
      const next = buttons[places[event.key]];
      if (!next) return;
      event.preventDefault();
      next.focus();
      next.click();
    };
    return html("button", { type: "button", onclick, onkeydown }, content);
  });
  mark(chosen);
  fill(list, buttons.map((button) => html("li", {}, button)));
  if (hadFocus) buttons[chosen]?.focus({ preventScroll: true });
}

export function download(blob, name) {
  const href = URL.createObjectURL(blob);
  html("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
