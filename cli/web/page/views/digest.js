// What needs a person, and what has happened since they last looked.

/** @import { Child, Digest, Page, Scene } from "../types.js" */
import { Refusal, read } from "../api.js";
import { h } from "../dom.js";
import { clock, cost, count, elapsed, plural, short } from "../format.js";
import { empty, folded, heading, pill, section, sentence, tab } from "../parts.js";
import { here, to, toReview, toTicket } from "../route.js";
import { counts } from "./patch.js";

const PERIODS = { "": "12 hours", "24h": "A day", "3d": "3 days", "7d": "A week" };
/** About three lines. */
const ROOM = 400;

/** @param {Scene} scene */
export const readDigest = (scene) =>
  read("digest", { since: scene.query.get("since") || null }, scene);

/** @param {Scene} scene @returns {Promise<Page>} */
export async function digestPage(scene) {
  const since = scene.query.get("since") ?? "";
  const periods = h(
    "nav.choice",
    {},
    Object.entries(PERIODS).map(([key, name]) => tab(name, key === since, here({ since: key }))),
  );
  let digest;
  try {
    digest = await readDigest(scene);
  } catch (error) {
    if (!(error instanceof Refusal) || error.status !== 400) throw error;
    return {
      title: "Digest",
      content: [
        heading("Digest", null, periods),
        empty("clock", "No such period", sentence(error.message)),
      ],
    };
  }
  const { needs_you, landed, done, notable, spend } = digest;
  const first = needs_you[0] ?? landed[0];
  const about = [
    digest.since_ms === null ? `Since event ${since}` : `Since ${clock(digest.since_ms)}`,
    `: ${count(digest.landed_total)} landed, ${count(digest.needs_you_total)} for you, `,
    `${count(digest.running)} running, ${count(digest.queued)} queued.`,
  ];
  const review =
    first &&
    h(
      "a.button.primary",
      { href: toReview(first.ticket, { since }), "data-shortcut": "r" },
      "Review them",
      h("kbd", {}, "r"),
    );
  const content = [
    heading("Digest", about, periods, review),
    needs_you.length === 0 && h("p.vacant", {}, "Nothing needs you"),
    list(
      "Needs you",
      digest.needs_you_total,
      needs_you.map((it) => needsYou(it, since)),
      to("/", { limit: 1000 }),
    ),
    list(
      "Landed",
      digest.landed_total,
      landed.map((it) => landing(it, since)),
      to("/log", { type: "merged" }),
    ),
    list(
      "Done, with nothing to land",
      digest.done_total,
      done.map(finished),
      to("/log", { type: "run_finished" }),
    ),
    list("Odd", digest.notable_total, notable.map(oddity), to("/log")),
    used(spend),
  ];
  return { title: "Digest", content };
}

/** @param {Digest["spend"]} spend */
function used(spend) {
  const agents = spend.executions
    ? `Agents ran ${plural(spend.executions, "time")}, for ${elapsed(spend.agents_ms)} and ${spend.cost_usd === null ? "an unknown cost" : cost(spend.cost_usd, spend.unpriced)}`
    : "No agent ran";
  return section(
    "Time and spend",
    h(
      "p",
      {},
      `${agents}; commands took ${elapsed(spend.commands_ms)}. `,
      h("a", { href: to("/spend") }, "All spend"),
    ),
  );
}

/** @param {string} title @param {number} total @param {HTMLElement[]} entries @param {string} rest the address that has those that are left out */
function list(title, total, entries, rest) {
  return (
    total > 0 &&
    h(
      "section.section",
      { key: title },
      h("h2", {}, `${title} `, h("span.count", {}, count(total))),
      h("div.entries.panel", { "data-steady": title }, entries),
      total > entries.length &&
        h("a.more", { href: rest }, `${count(total - entries.length)} more`),
    )
  );
}

/** @param {{ ticket: string, name: string }} about @param {string} href @param {Child} facts @param {Child[]} lines */
function entry({ ticket, name }, href, facts, ...lines) {
  const title = h("h3", {}, h("a.stop", { href }, name));
  return h(
    "article.entry",
    { key: ticket, "data-ticket": ticket },
    h("header", {}, h("span.id", {}, ticket), title, facts),
    lines,
  );
}

/** @param {Digest["needs_you"][number]} it @param {string} since */
function needsYou(it, since) {
  const { state, cause, advice, failed_lines, last_message: said } = it;
  return entry(
    it,
    toReview(it.ticket, { since }),
    pill(state === "claimed" ? "waiting" : state, state === "failed" ? "bad" : "warn"),
    cause && folded("", cause, ROOM),
    failed_lines && failedLines(failed_lines),
    said && !cause?.includes(said) && folded(".quote", said, ROOM),
    it.holds_up.length > 0 && h("p.muted", {}, `Holds up ${it.holds_up.join(", ")}`),
    advice && h("p.muted", {}, sentence(advice)),
  );
}

/** @param {string} lines those of a command's output that tell of its failure */
export const failedLines = (lines) =>
  h("pre.failed-lines", { tabindex: 0, "aria-label": "The lines that failed" }, lines);

/** @param {Digest["landed"][number]} it @param {string} since */
function landing(it, since) {
  const { by_hand, commit, size, votes, repairs, reverted_by } = it;
  const voters = votes.passed + votes.failed;
  const facts = [
    by_hand && "by hand",
    voters > 0 && `${votes.passed} of ${plural(voters, "vote")}`,
    repairs > 0 && plural(repairs, "repair"),
    it.cost.cost_usd !== null && cost(it.cost.cost_usd, it.cost.unpriced),
    size && plural(size.files, "file"),
  ];
  return entry(it, toReview(it.ticket, { since }), [
    reverted_by && pill(`reverted by ${reverted_by}`, "warn"),
    h("span.muted", {}, facts.filter(Boolean).join(" · ")),
    size && counts(size.added, size.removed),
    commit && h("code", {}, short(commit)),
  ]);
}

/** @param {Digest["done"][number]} it */
function finished(it) {
  return entry(
    it,
    toTicket(it.ticket),
    it.verdict && pill(it.verdict),
    it.last_message && folded(".quote", it.last_message, ROOM),
  );
}

/** @param {Digest["notable"][number]} notable */
function oddity({ kind, ticket, message }) {
  const subject = ticket && h("a.id.stop", { href: toTicket(ticket) }, ticket);
  return h(
    "article.entry",
    {},
    h("header", {}, subject, h("p", {}, sentence(message)), pill(kind, "warn")),
  );
}
