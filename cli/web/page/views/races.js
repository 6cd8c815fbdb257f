// Inputs whose order decided something: how it went, beside how it would have gone.

/** @import { Contender, LogEvent, Page, Race, Scene, Swap } from "../types.js" */
import { read } from "../api.js";
import { h } from "../dom.js";
import { clock, count, elapsed, plural } from "../format.js";
import { empty, heading, sentence } from "../parts.js";
import { here, toWhy } from "../route.js";

/** How far back from the moment shown the search begins. */
const SEARCHED = 20_000;
const MOST_RACES = 50;
const MOST_EVENTS = 24;

/** @param {Scene} scene @returns {Promise<Page>} */
export async function racesPage({ at, overview, query }) {
  const since = Math.max(0, (at ?? overview.head) - SEARCHED);
  const found = await read("races", { since });
  const races = found.races.filter((race) => race.second.seq <= (at ?? Infinity));
  const shown = races.slice(-MOST_RACES).reverse();
  const opened = shown.find((race) => pair(race) === query.get("pair"));
  const swap = opened && (await read("replay", { swap: [opened.first.seq, opened.second.seq] }));
  const limits = [
    since > 0 && `Searched from event ${count(since)}.`,
    found.stopped_at && `The search stopped at event ${count(found.stopped_at)}.`,
    races.length > shown.length && `These are the last ${shown.length} of ${count(races.length)}.`,
  ].filter(Boolean);
  const content = [
    heading(
      "Races",
      `Inputs within ${found.window_ms / 1000} seconds of each other, in no causal order, whose order decided something.`,
    ),
    shown.map((race) => racePanel(race, race === opened ? swap : undefined)),
    shown.length === 0 &&
      empty(
        "races",
        "No races",
        at === null && found.pairs > 0
          ? `${plural(found.pairs, "pair")} of inputs could have come in either order, and each means the same both ways.`
          : "When two commands meet, as when two workers claim one ticket, both outcomes are shown here.",
      ),
    limits.length > 0 && h("p.muted", {}, limits.join(" "), " The slider moves the search."),
  ];
  return { title: "Races", content };
}

/** @param {Race} race */
const pair = ({ first, second }) => `${first.seq}-${second.seq}`;

/** @param {Race} race @param {Swap | undefined} swap */
function racePanel(race, swap) {
  const { first, second, subject } = race;
  const facts = (/** @type {"was" | "now"} */ side) =>
    swap?.difference.flatMap((change) => change[side].map((it) => `${change.subject}: ${it}`));
  const end = swap?.stopped
    ? `The replay stops at event ${swap.stopped.seq}, ${swap.stopped.summary}, which could not have happened: ${swap.stopped.reason}.`
    : `Every later input up to event ${swap?.followed_to} could still have happened.`;
  return h(
    "article.race.panel",
    { key: `${subject} ${pair(race)}` },
    h(
      "header",
      {},
      h("h2", {}, subject),
      h("span.muted", {}, `${clock(first.at_ms)} · ${elapsed(second.at_ms - first.at_ms)} apart`),
      h(
        "a.button.stop",
        { href: here({ pair: swap ? null : pair(race) }) },
        swap ? "Hide the replay" : "Replay both orders",
      ),
    ),
    h(
      "div.sides",
      {},
      side("As it went", [first, second], race.outcome, swap?.recorded, facts("was")),
      side("The other way", [second, first], race.swapped_outcome, swap?.swapped, facts("now")),
    ),
    swap && h("footer", {}, sentence(end)),
  );
}

/** @param {string} title @param {Contender[]} order @param {string} outcome @param {LogEvent[]} [events] @param {string[]} [facts] */
function side(title, order, outcome, events, facts) {
  const hidden = (events?.length ?? 0) - MOST_EVENTS;
  return h(
    "section.side",
    {},
    h("h3", {}, title),
    h(
      "ol.order",
      {},
      order.map((it) =>
        h(
          "li",
          {},
          h("span", {}, sentence(it.summary)),
          h("a", { href: toWhy(it.seq) }, `event ${it.seq}`),
        ),
      ),
    ),
    h("p.outcome", {}, sentence(outcome)),
    events && [
      h("h3", {}, "Events"),
      h(
        "ul.sentences",
        {},
        events
          .slice(0, MOST_EVENTS)
          .map((it) => h("li", {}, h("span.id", {}, it.run ?? it.ticket), " ", sentence(it.text))),
        hidden > 0 && h("li.muted", {}, `and ${hidden} more`),
      ),
    ],
    facts &&
      facts.length > 0 && [
        h("h3", {}, "Only this way"),
        h(
          "ul.sentences",
          {},
          facts.map((it) => h("li", {}, sentence(it))),
        ),
      ],
  );
}
