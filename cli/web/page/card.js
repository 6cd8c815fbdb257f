// A ticket as a card, and a run's stages as a strip.

/** @import { Card, Run, Scene, Stage } from "./types.js" */
import { buttons } from "./actions.js";
import { h } from "./dom.js";
import { dollars, elapsed, label } from "./format.js";
import { pill, sentence, tone } from "./parts.js";
import { toTicket } from "./route.js";

/** With more stages than this, their names do not fit. */
const MOST_NAMED = 5;
/** The others are offered on the ticket's own page, and to what needs a person. */
const ON_ANY_CARD = ["run", "ready"];
/** These are offered only on the ticket's own page. */
const ON_NO_CARD = ["remove", "cancel", "close"];

/** @param {Stage} stage @param {boolean} [waitsForYou] */
export function stageTone(stage, waitsForYou) {
  const isAmiss =
    stage.state === "failed"
      ? stage.advisory
      : stage.state === "running" && (waitsForYou || stage.silent_for_ms);
  return isAmiss ? "warn" : tone(stage.state);
}

/** The last attempt at each stage. @param {Run} run @param {boolean} [waitsForYou] */
export function strip(run, waitsForYou) {
  const stages = [...new Map(run.stages.map((stage) => [stage.stage, stage])).values()];
  const now =
    stages.find((stage) => stage.state === "running") ?? stages.findLast((stage) => stage.attempt);
  const marks = stages.map((stage) => {
    const title = `${label(stage)}: ${stage.state}`;
    const isNamed = stages.length <= MOST_NAMED || stage === now;
    const attributes = {
      title,
      "aria-label": title,
      "data-tone": stageTone(stage, waitsForYou),
      "data-state": stage.state,
    };
    return h(isNamed ? "li.named" : "li", attributes, isNamed && label(stage));
  });
  return stages.length > 0 && h("ol.strip", { "aria-label": "Stages" }, marks);
}

/** @param {Card} card */
export function statePill({ state, lane, actions, succeeded }) {
  if (actions.includes("approve")) return pill("approval", "warn");
  if (lane === "finished" && !succeeded) return pill(state, "warn");
  if (state === "claimed") return lane === "needs_you" ? pill("waiting", "warn") : pill("running");
  return pill(state, lane === "needs_you" && state !== "failed" ? "warn" : tone(state));
}

/** What it waits for, if there is more to say than that it runs. @param {Card} card */
export function causeOf({ state, cause, last_run }) {
  if (state !== "claimed") return cause;
  const silence = last_run?.stages.find((stage) => stage.silent_for_ms)?.silent_for_ms;
  return last_run?.cause ?? (silence ? `silent for ${elapsed(silence)}` : null);
}

/** @param {Card} card @param {Scene} scene */
export function ticketCard(card, { canAct, overview }) {
  const run = card.lane === "ready" || card.lane === "waiting" ? null : card.last_run;
  const cause = causeOf(card);
  const verbs = card.actions.filter((verb) =>
    card.lane === "needs_you" ? !ON_NO_CARD.includes(verb) : ON_ANY_CARD.includes(verb),
  );
  const worker = run?.executions.findLast(
    (it) => it.target && it.reviewer === null && !it.id.includes("judge"),
  );
  const agent = run?.worker ?? worker?.target ?? card.target;
  return h(
    "article.card",
    { key: card.id, "data-ticket": card.id },
    h(
      "header",
      {},
      h("span.id", {}, card.id),
      card.priority !== 0 &&
        h(
          "span.tag",
          { title: `Priority ${card.priority}` },
          card.priority > 0 ? "↑" : "↓",
          Math.abs(card.priority),
        ),
      card.kind === "review" && h("span.tag", {}, card.kind),
      statePill(card),
    ),
    h("h3", {}, h("a.stop", { href: toTicket(card.id) }, card.name)),
    run && strip(run, card.lane === "needs_you"),
    cause &&
      cause !== card.state &&
      h("p.reason", { title: cause === card.cause ? card.reason : cause }, sentence(cause)),
    h(
      "footer",
      {},
      h(
        "span.agent",
        {},
        [overview.projects.length > 1 && card.project, agent, run?.node]
          .filter(Boolean)
          .join(" · "),
      ),
      run && h("span", {}, elapsed((run.finished_at_ms ?? overview.now_ms) - run.claimed_at_ms)),
      card.cost_usd !== null && h("span.cost", {}, dollars(card.cost_usd)),
    ),
    canAct && verbs.length > 0 && h("div.actions", {}, buttons(card, verbs)),
  );
}
