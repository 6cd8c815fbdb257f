// Draws the view that the address names, and draws it again whenever the log grows.

/** @import { Child, Page, Scene } from "./types.js" */
import { Refusal, follow, isOutage, read, signIn } from "./api.js";
import { explain } from "./dialog.js";
import { h, morph } from "./dom.js";
import { applyTheme, onKey } from "./keys.js";
import { empty, notice, sentence } from "./parts.js";
import { current, followLink, here, to } from "./route.js";
import { notices, signInPage, topBar } from "./shell.js";
import { travelBar } from "./travel.js";
import { boardPage } from "./views/board.js";
import { graphPage } from "./views/graph.js";
import { logPage } from "./views/log.js";
import { racesPage } from "./views/races.js";
import { spendPage } from "./views/spend.js";
import { ticketPage } from "./views/ticket.js";
import { whyPage } from "./views/why.js";

/** @type {Record<string, [page: (scene: Scene) => Promise<Page>, under: string]>} */
const VIEWS = {
  "": [boardPage, "/"],
  tickets: [ticketPage, "/"],
  graph: [graphPage, "/graph"],
  log: [logPage, "/log"],
  why: [whyPage, "/log"],
  races: [racesPage, "/races"],
  spend: [spendPage, "/spend"],
};

const TICK_MS = 1000;
/** Times that are shown go stale even where nothing happens. */
const SLOW_TICK_MS = 30_000;
const LEAST_REST_MS = 150;
/** However fast the log grows, the page spends at most a fifth of its time asking. */
const REST_FOR_WORK = 4;
const OFFLINE =
  "The daemon does not answer, so this may be out of date. `assize daemon` starts it.";

const app = /** @type {HTMLElement} */ (document.getElementById("app"));
/** @type {Scene | null} */
let shown = null;
/** @type {Child} */
let signInFault = null;
let hasPasted = false;
/** Why another drawing is wanted. Whatever asks for one during a drawing shares the next. */
const wanted = { byTheReader: true, byTheLog: false };
let wake = () => {};

/** @param {Child[]} content */
const paint = (...content) => morph(app, h("div", {}, content));

/** Gives whether the view changes by itself. */
async function draw() {
  const [address, { view, subject, query, at: asked }] = [location.href, current()];
  const present = await read("overview", {});
  const at = asked !== null && asked <= present.head ? asked : null;
  const overview = at === null ? present : await read("overview", {}, { at });
  const scene = { overview, at, subject, query, canAct: at === null && !overview.read_only };
  const seq = at ?? overview.head;
  const [page, { events }] = await Promise.all([
    VIEWS[view][0](scene).catch((error) => refusedPage(error, scene)),
    read("events", { after: Math.max(0, seq - 1), limit: 1 }),
  ]);
  if (new URL(address).pathname !== location.pathname) return false;

  const main = h(
    `main.view-${view || "board"}`,
    { key: location.pathname, tabindex: -1 },
    page.content,
  );
  paint(
    topBar(scene, VIEWS[view][1]),
    notices(scene),
    main,
    travelBar(scene, seq ? events[0] : undefined),
  );
  document.title = `${overview.attention ? `(${overview.attention}) ` : ""}${page.title} · Assize`;
  // So that the keys scroll a new view.
  if (main.isConnected && document.activeElement === document.body) main.focus();
  [shown, signInFault, hasPasted] = [scene, null, false];
  return page.ticks && scene.canAct;
}

/** @param {unknown} error @param {Scene} scene @returns {Page} */
function refusedPage(error, { at }) {
  if (!(error instanceof Refusal) || isOutage(error) || error.status === 401) throw error;
  const way =
    at === null
      ? h("a", { href: to("/") }, "To the board")
      : h("a", { href: here({ at: null }) }, "Back to now");
  const title = at === null ? "Nothing to show" : "Nothing to show yet";
  return { title, content: empty(at === null ? "search" : "clock", title, explain(error), way) };
}

/** @param {unknown} error */
function showFailure(error) {
  if (error instanceof Refusal && error.status === 401) {
    shown = null;
    if (hasPasted) signInFault = "That token is not valid here.";
    paint(
      signInPage(signInFault, () => {
        hasPasted = true;
        want("byTheReader");
      }),
    );
    return;
  }
  const isOffline = isOutage(error);
  const banner = notice("bad", isOffline ? sentence(OFFLINE) : explain(error));
  (app.querySelector(".notices") ?? app).replaceChildren(banner);
  app.querySelector(".live")?.replaceWith(h("span.live", { "data-tone": "bad" }, "Offline"));
}

/** @param {keyof typeof wanted} why */
function want(why) {
  wanted[why] = true;
  wake();
}

/** Returns once `condition` holds, or after `ms`. @param {() => boolean} condition @param {number} [ms] */
function until(condition, ms) {
  return new Promise((resolve) => {
    wake = () => void (condition() && resolve(null));
    if (ms !== undefined) setTimeout(resolve, ms);
    wake();
  });
}

async function keepDrawing() {
  for (;;) {
    const began = performance.now();
    wanted.byTheReader = wanted.byTheLog = false;
    const ticks = await draw().catch(showFailure);
    await until(
      () => wanted.byTheReader,
      Math.max(LEAST_REST_MS, REST_FOR_WORK * (performance.now() - began)),
    );
    await until(
      () => wanted.byTheReader || wanted.byTheLog,
      document.hidden || !shown ? undefined : ticks ? TICK_MS : SLOW_TICK_MS,
    );
  }
}

applyTheme();
addEventListener("click", followLink);
addEventListener("popstate", () => want("byTheReader"));
addEventListener("keydown", (event) => shown && onKey(event, shown));

const code = current().query.get("sign-in");
if (code !== null) {
  history.replaceState(null, "", here({ "sign-in": null }));
  await signIn(code).catch((error) => (signInFault = explain(error)));
}
follow(() => want("byTheLog"));
keepDrawing();
