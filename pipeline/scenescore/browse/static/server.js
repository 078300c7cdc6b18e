// Questions to the server.

import { encode } from "./address.js";

export function url(path, values) {
  return `${path}?${encode(values)}`;
}

export function rectangle([left, top, right, bottom]) {
  return { left, top, right, bottom };
}

export async function ask(path, values, options) {
  const response = await fetch(url(path, values), options).catch((error) => {
    if (error.name === "AbortError") throw error;
    throw new Error(
      "The server doesn't answer. Start `scenescore browse` again, and open the address that it prints.",
    );
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

export let changes = 0; // part of each question, so that it is asked again after a mark or a search

export async function save(path, values) {
  await ask(path, values, { method: "POST" });
  changes += 1;
}

// Gives a function that asks `path` and shows the answer. Only one question is under way at a time, and of those
// that come meanwhile only the last is asked, so a dragged slider never builds up a queue.
export function latest(path, show) {
  let wanted, shown, running;

  async function catchUp() {
    try {
      while (wanted.key !== shown) {
        const { key, values } = wanted;
        const answer = await ask(path, values);
        shown = key;
        show(answer, values);
      }
    } finally {
      running = null;
    }
  }

  return (values) => {
    wanted = { values, key: encode(values) };
    if (!running && wanted.key !== shown) running = catchUp();
    return running;
  };
}
