// Which tickets wait for which, and the order in which runs will land.

/** @import { Card, Page, Scene } from "../types.js" */
import { read } from "../api.js";
import { statePill, ticketCard } from "../card.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { icon } from "../icons.js";
import { empty, heading, section, sentence, tone } from "../parts.js";
import { to, toTicket } from "../route.js";

const [WIDTH, HEIGHT, ACROSS, DOWN] = [220, 62, 284, 78];

/** @typedef {Map<string, { x: number, y: number }>} Places */

/** @param {Scene} scene @returns {Promise<Page>} */
export async function graphPage(scene) {
  const ref = scene.query.get("ref");
  const { tickets, elided, landing_queue } = await read("graph", { ref }, scene);
  const branch = h("div.branch", {}, icon("branch"), scene.overview.target_branch);
  const queue = landing_queue.map((card) => [icon("arrow"), ticketCard(card, scene)]);
  const content = [
    heading(
      "Graph",
      "What lands next, and what waits for what.",
      ref && h("a.button", { href: to("/graph") }, "All tickets"),
    ),
    section(
      "Landing queue",
      h(
        "div.queue.panel",
        {},
        branch,
        queue.length
          ? queue
          : h(
              "p.muted",
              {},
              "No run is waiting to land. Runs line up here from their last sync to their merge.",
            ),
      ),
    ),
    section(
      ref ? `Dependencies of ${ref}` : "Dependencies",
      tickets.length
        ? h("div.canvas.panel", {}, picture(tickets, ref))
        : h(
            "div.panel",
            {},
            empty(
              "graph",
              "No ticket waits for another",
              sentence(
                "Fill in “After these tickets” on a new ticket, or run `assize link A --after B`.",
              ),
            ),
          ),
      elided > 0 &&
        h(
          "p.muted",
          {},
          `${count(elided)} more are left out. Each ticket's page leads to its own graph.`,
        ),
    ),
  ];
  return { title: "Graph", content, ticks: landing_queue.length > 0 };
}

/** The tickets that are linked to one another, however remotely. @param {Card[]} tickets */
function families(tickets) {
  /** @type {Card[][]} */
  let found = [];
  for (const ticket of tickets) {
    const isKin = (/** @type {Card[]} */ family) =>
      family.some((it) => it.blocked_by.includes(ticket.id) || ticket.blocked_by.includes(it.id));
    found = [...found.filter((it) => !isKin(it)), [...found.filter(isKin).flat(), ticket]];
  }
  const isOver = (/** @type {Card[]} */ family) =>
    Number(family.every((it) => it.lane === "finished"));
  return found.sort((a, b) => isOver(a) - isOver(b));
}

/**
 * Each ticket stands right of all that it waits for, and as level with them as there is room.
 * @param {Card[]} tickets
 */
function arrange(tickets) {
  /** @type {Places} */
  const places = new Map();
  let top = 0;
  for (const family of families(tickets)) {
    let rest = family;
    // The rules refuse a cycle, so each column takes at least one. The bound is for a damaged log.
    for (let column = 0; rest.length && column < family.length; column++) {
      const free = rest.filter((it) => !rest.some((other) => it.blocked_by.includes(other.id)));
      const level = (/** @type {Card} */ ticket) => {
        const levels = ticket.blocked_by.flatMap((id) => places.get(id)?.y ?? []);
        return levels.length ? levels.reduce((a, b) => a + b) / levels.length : top;
      };
      let y = top - DOWN;
      for (const ticket of free.sort((a, b) => level(a) - level(b))) {
        y = Math.max(y + DOWN, level(ticket));
        places.set(ticket.id, { x: column * ACROSS, y });
      }
      rest = rest.filter((it) => !places.has(it.id));
    }
    top = Math.max(...[...places.values()].map((it) => it.y)) + DOWN + 16;
  }
  return places;
}

/** @param {Card[]} tickets @param {string | null} chosen */
function picture(tickets, chosen) {
  const places = arrange(tickets);
  const edges = tickets.flatMap((parent) =>
    tickets
      .filter((it) => it.blocked_by.includes(parent.id))
      .map((child) => {
        const [from, until] = [places.get(parent.id), places.get(child.id)];
        return (
          from &&
          until &&
          h("path", {
            d: edge(from, until),
            "data-met": parent.succeeded,
          })
        );
      }),
  );
  const nodes = tickets.map((card) => {
    const { x, y } = places.get(card.id) ?? { x: 0, y: 0 };
    const style = { left: `${x}px`, top: `${y}px`, width: `${WIDTH}px`, height: `${HEIGHT}px` };
    const title = card.blocked_by.length
      ? `${card.name} (after ${card.blocked_by.join(", ")})`
      : card.name;
    return h(
      "a.node.stop",
      {
        key: card.id,
        href: toTicket(card.id),
        style,
        title,
        "data-tone": tone(card.lane),
        "aria-current": card.id === chosen && "true",
      },
      h("span.top-line", {}, h("span.id", {}, card.id), statePill(card)),
      h("span.name", {}, card.name),
    );
  });
  const all = [...places.values()];
  const [width, height] = [
    Math.max(...all.map((it) => it.x)) + WIDTH,
    Math.max(...all.map((it) => it.y)) + HEIGHT,
  ];
  return h(
    "div.picture",
    { style: { width: `${width}px`, height: `${height}px` } },
    h("svg", { width, height, "aria-hidden": "true" }, edges),
    nodes,
  );
}

/** An arrow. One that skips columns runs along the gap under its row. @param {{ x: number, y: number }} from @param {{ x: number, y: number }} until */
function edge(from, until) {
  const [x, y, endX, endY] = [
    from.x + WIDTH,
    from.y + HEIGHT / 2,
    until.x - 2,
    until.y + HEIGHT / 2,
  ];
  const [gap, gapY] = [ACROSS - WIDTH, from.y + (HEIGHT + DOWN) / 2];
  /** @param {number} atX @param {number} atY @param {number} toY */
  const bend = (atX, atY, toY) =>
    `C${atX + gap / 2} ${atY} ${atX + gap / 2 - 6} ${toY} ${atX + gap - 6} ${toY}`;
  const way =
    until.x - from.x > ACROSS
      ? `${bend(x, y, gapY)}H${until.x - gap}${bend(until.x - gap, gapY, endY)}`
      : bend(x, y, endY);
  return `M${x} ${y}${way}H${endX}m-5 -4l5 4l-5 4`;
}
