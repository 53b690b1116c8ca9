// Calls to the JSON API.

/** The server's refusal, or its silence. */
export class Failure extends Error {
  constructor(message, status = 0) {
    super(message);
    this.isOutage = [0, 503, 504].includes(status);
  }
}

export async function call(route, { query = {}, ...request } = {}) {
  const pairs = Object.entries(query).flatMap(([name, value]) =>
    [value].flat().filter((each) => each != null && each !== "").map((each) => [name, each]),
  );
  const url = new URL(`api/${route}?${new URLSearchParams(pairs)}`, location.origin + location.pathname);
  let reply;
  try {
    reply = await fetch(url, { method: request.body ? "POST" : "GET", ...request });
  } catch (error) {
    if (error.name === "AbortError") throw error;
  }
  if (reply?.ok) return reply;
  const answer = await reply?.json().catch(() => null); // a proxy's own refusal is no JSON
  const silence = reply ? `The server answered with status ${reply.status}.` : "The server does not answer.";
  const failure = new Failure(answer?.error ?? silence, reply?.status);
  if (failure.isOutage) dispatchEvent(new Event("outage"));
  throw failure;
}

export const json = async (route, request) => (await call(route, request)).json();

/** A form that holds `file`. A browser would hide the server's own refusal of a large one. */
export function upload(field, file, mostBytes) {
  if (file.size > mostBytes) {
    throw new Failure(`${file.name} is larger than the limit of ${mostBytes / 2 ** 20} MiB.`, 413);
  }
  const form = new FormData();
  form.append(field, file);
  return form;
}

/**
 * Wrap `work(signal)` so that each run cancels the one before, as its answer would be out of date.
 * `cards` are marked as busy meanwhile. The result takes a delay, for input that is being typed.
 */
export function latest(cards, work, onFailure) {
  let current;
  const mark = (isBusy) => cards.forEach((card) => card.classList.toggle("busy", isBusy));
  const run = async (delayMs = 0) => {
    current?.abort();
    const { signal } = (current = new AbortController());
    mark(true);
    try {
      await new Promise((resolve) => setTimeout(resolve, delayMs));
      if (!signal.aborted) await work(signal);
    } catch (error) {
      if (signal.aborted) return;
      onFailure(error);
      if (!(error instanceof Failure)) throw error;
    } finally {
      if (!signal.aborted) mark(false);
    }
  };
  return run;
}
