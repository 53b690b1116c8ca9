// The address holds a job and its settings, as in #peptides?list=ACDEK/2&energy=35.
// It is a fragment, so it reaches no server's log.

const isBox = (control) => control.type === "checkbox";
const named = (form) => [...form.elements].filter((control) => control.name);
const valueOf = (control) => (isBox(control) ? String(+control.checked) : control.value);

function usualValue(control) {
  if (isBox(control)) return String(+control.defaultChecked);
  return control.options ? (control.options[0]?.value ?? "") : control.defaultValue;
}

export function readAddress() {
  const [job, ...rest] = location.hash.slice(1).split("?");
  return { job, settings: new URLSearchParams(rest.join("?")) };
}

export function writeAddress(job, settings) {
  const query = new URLSearchParams(Object.entries(settings).filter(([, value]) => value));
  const hash = `#${job}${query.size ? "?" : ""}${query}`.replaceAll("%2F", "/");
  document.querySelector(`nav a[href^="#${job}"]`).href = hash;
  if (!document.getElementById(job).hidden) history.replaceState(null, "", hash);
}

/** The controls that differ from their defaults. */
export const changedIn = (form) =>
  Object.fromEntries(
    named(form)
      .filter((control) => valueOf(control) !== usualValue(control))
      .map((control) => [control.name, valueOf(control)]),
  );

/** Invert `changedIn`. A choice that a menu lacks is added, so that nothing else stands in for it. */
export function restore(form, settings) {
  for (const control of named(form)) {
    const value = settings.get(control.name) ?? usualValue(control);
    if (control.options && value && ![...control.options].some((each) => each.value === value)) {
      control.add(new Option(value));
    }
    if (isBox(control)) control.checked = value === "1";
    else control.value = value;
  }
  form.querySelectorAll(".slider").forEach(followNumber);
}

export function followNumber(slider) {
  slider.querySelector("[type=range]").value = slider.querySelector("[type=number]").value;
}
