// The page's whole state is in its address, so Back, reloading and bookmarks all work.

const FILTERS = "run view threshold scene level region class size show kind low high true predicted".split(
  " ",
);
let listener;

export function read() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

// The part of the state that decides which objects are counted and listed.
export function filters() {
  const state = read();
  return Object.fromEntries(FILTERS.map((key) => [key, state[key]]));
}

// The part of it that decides which pixels are coloured in a scene.
export function pixelFilters() {
  const state = read();
  return { class: state.class, show: state.show, true: state.true, predicted: state.predicted };
}

export function encode(values) {
  return new URLSearchParams(
    Object.entries(values).filter(([, value]) => value != null && value !== ""),
  ).toString();
}

// A null removes its key. With `replace`, Back skips this step, as it should skip every pan.
export function change(changes, { replace = false } = {}) {
  const hash = "#" + encode({ ...read(), ...changes });
  if (hash !== (location.hash || "#")) history[replace ? "replaceState" : "pushState"](null, "", hash);
  return listener();
}

// A change of filter starts the gallery again.
export function refilter(changes, options) {
  return change({ page: null, ...changes }, options);
}

export function onChange(callback) {
  listener = callback;
  addEventListener("popstate", callback);
}
