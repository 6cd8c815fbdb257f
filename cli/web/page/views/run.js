// One run: its timeline, the verdicts with their reasons, and who did the work.

/** @import { Execution, Run, Scene, Seat, Stage, Turn } from "../types.js" */
import { stageTone } from "../card.js";
import { h } from "../dom.js";
import { clock, dollars, elapsed, label, short, tokens } from "../format.js";
import { icon } from "../icons.js";
import { pill, sentence, table, tone } from "../parts.js";
import { begun, role, timeline } from "./timeline.js";

/** @param {Run} run @param {boolean} isLatest @param {boolean} waitsForYou @param {Scene} scene */
export function runPanel(run, isLatest, waitsForYou, { overview }) {
  const agents = run.executions.filter((execution) => execution.target);
  const refused = [...new Set(run.executions.flatMap((it) => it.refused_hosts))];
  const allow = `The sandbox refused some hosts. To allow them, add \`network: ${JSON.stringify(refused)}\` under \`sandbox\`.`;
  const about = [
    run.executions.some((it) => it.sandboxed) && "sandboxed",
    run.worker && `by ${run.worker}`,
    run.node && `on ${run.node}`,
    run.landed && `landed on ${run.target_branch} as ${short(run.landed)}`,
  ];
  return h(
    "details.run.panel",
    { key: run.id, open: isLatest },
    h(
      "summary",
      {},
      icon("forward"),
      h("strong", {}, run.id),
      waitsForYou && !run.terminal ? pill("waiting", "warn") : pill(run.state),
      h("span.about", {}, about.filter(Boolean).join(" · ")),
      h(
        "time",
        {},
        `${clock(run.claimed_at_ms)} · ${elapsed((run.finished_at_ms ?? overview.now_ms) - run.claimed_at_ms)}`,
      ),
    ),
    run.cause && !isLatest && h("p.block.written", {}, sentence(run.cause)),
    refused.length > 0 && h("p.block", {}, sentence(allow)),
    begun(run).length > 0 && h("div.block", {}, timeline(run, waitsForYou, overview.now_ms)),
    begun(run).map(verdicts),
    agents.length > 0 &&
      h(
        "div.provenance",
        {},
        table(["Execution", "Agent", "Model", "In", "Out", "Cost"], agents.map(provenance), 3),
      ),
  );
}

/** @param {Stage} stage */
function verdicts(stage) {
  const { reviewers, turns, reason, commit, stale, set_aside, silent_for_ms } = stage;
  const isTelling = reason && (stage.state !== "passed" || stage.verdict_source !== "exit_code");
  if (!(
    reviewers.length ||
    turns.length ||
    isTelling ||
    stale ||
    set_aside.length ||
    silent_for_ms
  ))
    return null;
  return h(
    "div.block.verdicts",
    { key: label(stage) },
    h(
      "h3",
      {},
      label(stage),
      pill(stage.state, stageTone(stage)),
      stale && pill("on an older commit", "warn"),
      stage.flaky && pill("flaky", "warn"),
      silent_for_ms !== null && pill(`silent for ${elapsed(silent_for_ms)}`, "warn"),
      commit && h("span.id", { title: "The commit that was judged" }, short(commit)),
    ),
    reason && turns.length === 0 && h("p.written.muted", {}, sentence(reason)),
    reviewers.length > 0 && h("div.seats", {}, reviewers.map(seat)),
    turns.length > 0 && h("ol.turns", {}, turns.map(turn)),
    set_aside.map((kept) =>
      h("p.muted", {}, `Set aside as ${short(kept.commit)}: ${kept.paths.join(", ")}`),
    ),
  );
}

/** @param {Seat} seat */
function seat({ reviewer, target, verdict, confidence, reason, ending }) {
  return h(
    "article.vote",
    { "data-tone": tone(verdict ?? "running") },
    h("header", {}, h("strong", {}, target), verdict ? pill(verdict) : pill("reviewing", "busy")),
    h("p.written", {}, sentence(reason ?? ""), ending && ` (${ending})`),
    h("footer", {}, `Seat ${reviewer}`, confidence && ` · ${confidence} confidence`),
  );
}

/** @param {Turn} turn */
function turn({ turn, target, accepted, summary, reason }) {
  const state = accepted === null ? "running" : accepted ? "accepted" : "rejected";
  return h(
    "li.vote",
    { "data-tone": tone(state) },
    h(
      "header",
      {},
      h("strong", {}, `Turn ${turn}`, h("span.muted", {}, target && ` · ${target}`)),
      pill(state),
    ),
    summary && h("p.written", {}, summary),
    reason && h("p.written.muted", {}, h("strong", {}, "Judged: "), sentence(reason)),
  );
}

/** @param {Execution} it */
function provenance(it) {
  const model = it.model
    ? [
        it.model,
        it.model_source !== "served" &&
          h("span.muted", { title: "Nothing confirms it" }, " (requested)"),
      ]
    : h("span.muted", {}, "unknown");
  const agent = [
    it.target,
    it.profile && it.profile !== it.target && h("span.muted", {}, ` (${it.profile})`),
  ];
  return [
    `${label(it)} ${role(it)}`,
    agent,
    model,
    tokens(it.input_tokens),
    tokens(it.output_tokens),
    dollars(it.cost_usd),
  ];
}
