// The keyboard.

/** @import { Scene } from "./types.js" */
import { addTicket } from "./actions.js";
import { show } from "./dialog.js";
import { h } from "./dom.js";
import { go, here, to } from "./route.js";
import { step } from "./travel.js";

const THEME = "assize.theme";

export const PLACES = /** @type {const} */ ([
  { name: "Board", path: "/", picture: "board" },
  { name: "Graph", path: "/graph", picture: "graph" },
  { name: "Log", path: "/log", picture: "log" },
  { name: "Races", path: "/races", picture: "races" },
  { name: "Spend", path: "/spend", picture: "spend" },
]);

/** @type {[keys: string[], meaning: string, act: (place: number, scene: Scene) => unknown][]} */
const KEYS = [
  [["n"], "New ticket", (_, scene) => scene.canAct && addTicket(scene.overview)],
  [["/"], "Filter", () => all('[type="search"]')[0]?.focus()],
  [["j", "k"], "Next or previous card or event", (place) => moveAlong(place ? -1 : 1)],
  [["h", "l"], "Column to the left or right", (place) => moveAcross(place ? 1 : -1)],
  [
    ["1", "2", "3", "4", "5"],
    PLACES.map((it) => it.name).join(", "),
    (place) => go(to(PLACES[place].path)),
  ],
  [
    ["[", "]"],
    "One event back or forward",
    (place, scene) => step(place ? 1 : -1, scene.overview.head),
  ],
  [["."], "Back to now", () => go(here({ at: null }))],
  [["t"], "Light or dark", switchTheme],
  [["?"], "These keys", showKeys],
];

/** @param {string} selector @param {ParentNode} [within] */
function all(selector, within = document) {
  return [.../** @type {NodeListOf<HTMLElement>} */ (within.querySelectorAll(selector))];
}

/** @param {number} by */
function moveAlong(by) {
  const stops = all(".stop");
  stops[Math.max(0, stops.findIndex((stop) => stop === document.activeElement) + by)]?.focus();
}

/** @param {number} by */
function moveAcross(by) {
  const lanes = all(".lane")
    .map((lane) => all(".stop", lane))
    .filter((stops) => stops.length);
  const rows = lanes.map((stops) => stops.findIndex((stop) => stop === document.activeElement));
  const from = rows.findIndex((row) => row >= 0);
  const stops = lanes[Math.max(0, from + by)];
  stops?.[Math.min(rows[from] ?? 0, stops.length - 1)].focus();
}

/** @param {KeyboardEvent} event @param {Scene} scene */
export function onKey(event, scene) {
  const isTyping = document.activeElement?.matches('input:not([type="range"]), textarea, select');
  if (event.ctrlKey || event.metaKey || event.altKey || all("dialog").length) return;
  if (isTyping) return event.key === "Escape" ? all(":focus")[0]?.blur() : undefined;
  const binding = KEYS.find(([keys]) => keys.includes(event.key));
  if (!binding) return;
  event.preventDefault();
  binding[2](binding[0].indexOf(event.key), scene);
}

export function showKeys() {
  const rows = KEYS.map(([keys, meaning]) => [
    h(
      "dt",
      {},
      keys.map((key) => h("kbd", {}, key)),
    ),
    h("dd", {}, meaning),
  ]);
  show("Keys", h("dl.keys", {}, rows));
}

export function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? "system";
}

/** Between the system's theme and the other one. */
export function switchTheme() {
  const other = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  if (localStorage.getItem(THEME) === other) localStorage.removeItem(THEME);
  else localStorage.setItem(THEME, other);
  applyTheme();
}
