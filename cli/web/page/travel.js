// The bar that puts the whole page at any event of the log.

/** @import { LogEvent, Scene } from "./types.js" */
import { h, valueOf } from "./dom.js";
import { clock, count } from "./format.js";
import { icon } from "./icons.js";
import { sentence, subjectOf } from "./parts.js";
import { adjust, here, intendedMoment } from "./route.js";

/** The log's end is the present. @param {number} seq @param {number} head */
const moment = (seq, head) => ({ at: seq >= head ? null : Math.max(0, seq) });

/** @param {number} by @param {number} head */
export function step(by, head) {
  adjust(moment(Math.min(intendedMoment() ?? head, head) + by, head));
}

/** @param {Scene} scene @param {LogEvent | undefined} event the last that the page takes in */
export function travelBar({ at, overview: { head, read_only } }, event) {
  const seq = at ?? head;
  const slider = h("input", {
    type: "range",
    min: 0,
    max: head,
    value: intendedMoment() ?? head,
    "aria-label": "Place in the log",
    "aria-valuetext": `Event ${seq} of ${head}`,
    oninput: (/** @type {Event} */ moved) => adjust(moment(Number(valueOf(moved)), head)),
  });
  const stepper = (
    /** @type {"back" | "forward"} */ way,
    /** @type {number} */ by,
    /** @type {boolean} */ disabled,
  ) =>
    h(
      "button.quiet.square",
      { key: way, "aria-label": `One event ${way}`, disabled, onclick: () => step(by, head) },
      icon(way),
    );
  const present =
    at === null
      ? h("span.live", { "data-tone": read_only ? "idle" : "good" }, read_only ? "Export" : "Live")
      : h(
          "a.button.primary",
          { href: here({ at: null }) },
          read_only ? "To the end" : "Back to now",
        );
  return h(
    "footer.travel",
    { "data-past": at !== null },
    h("div.steps", {}, stepper("back", -1, seq === 0), stepper("forward", 1, at === null)),
    h(
      "div.track",
      {},
      h(
        "p",
        {},
        h(
          "strong",
          {},
          at === null ? `Event ${count(head)}` : `As of event ${count(at)} of ${count(head)}`,
        ),
        event && h("time", {}, clock(event.at_ms)),
        h(
          "span.said",
          {},
          event ? [subjectOf(event), " ", sentence(event.text)] : "before the first event",
        ),
        at === null && h("span.hint", {}, "Drag back to see the page as it was"),
      ),
      slider,
    ),
    present,
  );
}
