// The events, newest first.

/** @import { LogEvent, Page, Scene } from "../types.js" */
import { Refusal, read } from "../api.js";
import { h, valueOf } from "../dom.js";
import { clock } from "../format.js";
import { icon } from "../icons.js";
import { empty, filter, heading, searchBox, sentence, subjectOf, tone } from "../parts.js";
import { adjust, here, toWhy } from "../route.js";

const EVENTS = 200;
/** Long events fill a page sooner than their number does. */
const MOST_PAGES = 8;
const DATA_LIMIT = 4000;

/** @param {Scene} scene @returns {Promise<Page>} */
export async function logPage(scene) {
  const { query, overview } = scene;
  const [ref, type] = [query.get("ref"), query.get("type")];
  const top = heading(
    "Log",
    "Everything that has happened, newest first.",
    searchBox("Ticket or run", ref ?? "", (event) => adjust({ ref: valueOf(event) })),
    filter(query, "type", "All types", [...new Set(overview.event_types)].sort()),
  );
  const list = await eventList({ ref, type: type ?? [] }, scene).catch((error) => {
    // The filter is half typed, and its field must stay.
    if (!(error instanceof Refusal) || ![400, 404].includes(error.status)) throw error;
    return empty("search", "No event matches", sentence(error.message));
  });
  return { title: "Log", content: [top, list] };
}

/** The last events that `filters` let through, up to the moment that is shown. @param {object} filters @param {Scene} scene */
export async function eventList(filters, scene) {
  let page = await read("events", { ...filters, tail: EVENTS }, scene);
  const events = page.events;
  for (let pages = 1; !page.complete && pages < MOST_PAGES; pages++) {
    page = await read("events", { ...filters, after: page.next_cursor }, scene);
    events.push(...page.events);
  }
  if (events.length === 0) return empty("log", "No event matches");
  const older =
    events.length >= EVENTS &&
    h("a.more", { href: here({ at: events[0].seq - 1 }) }, "Travel to the events before these");
  return [h("ol.events.panel", {}, events.reverse().map(eventRow)), older];
}

/** The colour of an event that gives a verdict or an outcome. @param {LogEvent} event */
export function eventTone({ type, data }) {
  if (type.endsWith("_refused")) return "warn";
  return type === "merged" ? "good" : tone(String(data.verdict ?? data.outcome));
}

/** @param {number} seq */
export function travelLink(seq) {
  const title = `See the page as of event ${seq}`;
  return h(
    "a.button.quiet.square",
    { href: here({ at: seq }), title, "aria-label": title },
    icon("clock"),
  );
}

/** @param {LogEvent} event */
function eventRow(event) {
  const { seq, at_ms, type, text, is_news, node, cause } = event;
  const data = JSON.stringify(event.data, null, 2);
  return h(
    "li.event",
    { key: seq, "data-news": is_news, "data-tone": eventTone(event) },
    h(
      "details",
      {},
      h(
        "summary.stop",
        {},
        h("span.seq", {}, seq),
        h("time", {}, clock(at_ms)),
        h("span.type", {}, type),
        h("span.text", {}, subjectOf(event), " ", sentence(text)),
      ),
      h(
        "p.muted",
        {},
        `On ${node}. `,
        cause
          ? ["Caused by ", h("a", { href: toWhy(cause) }, `event ${cause}`), "."]
          : "No other event caused it.",
      ),
      h("pre", {}, data.length > DATA_LIMIT ? `${data.slice(0, DATA_LIMIT)}…` : data),
    ),
    h("a.button.quiet", { href: toWhy(seq) }, "Why"),
    travelLink(seq),
  );
}
