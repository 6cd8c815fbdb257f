// A run against the clock: a bar for each attempt at a stage, and under it those of its seats and turns.

/** @import { Execution, Run, Stage } from "../types.js" */
import { stageTone } from "../card.js";
import { h } from "../dom.js";
import { elapsed, label, words } from "../format.js";
import { tone } from "../parts.js";
import { here } from "../route.js";

/** @typedef {{ started_at_ms: number | null, finished_at_ms: number | null }} Span */

/** An agent may be launched hundreds of times while its provider is down. */
const MOST_UNDER_A_STAGE = 40;

/** The attempts that were begun, in the order of time. @param {Run} run */
export function begun(run) {
  const stages = run.stages.filter((stage) => stage.started_at_ms !== null);
  return stages.sort(
    (a, b) => Number(a.started_at_ms) - Number(b.started_at_ms) || a.attempt - b.attempt,
  );
}

/** Its part in its stage, such as `seat 2`. @param {Execution} execution */
export function role({ id, reviewer, turn }) {
  if (reviewer !== null) return `seat ${reviewer}`;
  return turn === null ? "" : `${id.includes("judge") ? "judge" : "turn"} ${turn}`;
}

/** @param {Execution} execution @param {Stage} stage */
function outcome({ reviewer, ending }, stage) {
  const verdict = stage.reviewers.find((seat) => seat.reviewer === reviewer)?.verdict;
  if (!ending) return "running";
  if (ending.kind !== "exited") return ending.kind;
  return verdict ?? (ending.code === 0 ? "done" : "failed");
}

/** @param {Run} run @param {boolean} waitsForYou @param {number} nowMs */
export function timeline(run, waitsForYou, nowMs) {
  const [from, until] = [run.claimed_at_ms, run.finished_at_ms ?? nowMs];
  const share = (/** @type {number} */ ms) => `${(100 * ms) / Math.max(1, until - from)}%`;
  /** @param {string} row @param {HTMLElement} name @param {Span} span @param {string} state @param {string} colour */
  const bar = (row, name, span, state, colour) => {
    const start = span.started_at_ms ?? from;
    const length = (span.finished_at_ms ?? until) - start;
    const style = { "--from": share(start - from), "--length": share(length) };
    return h(
      row,
      { "data-tone": colour, "data-state": state },
      name,
      h("span.rail", {}, h("span.bar", { style })),
      h("span.outcome", {}, words(state)),
      h("span.number", {}, elapsed(length)),
    );
  };
  const rows = begun(run).map((stage) => {
    const own = run.executions.filter(
      (it) => it.stage === stage.stage && it.attempt === stage.attempt,
    );
    const parts = own
      .filter((it) => role(it) || (own.length > 1 && it.target))
      .slice(-MOST_UNDER_A_STAGE);
    const href = here({ tab: "output", run: run.id, stage: `${stage.stage}#${stage.attempt}` });
    const name = h(
      own.length ? "a.name" : "span.name",
      own.length ? { href, title: "Its output" } : {},
      label(stage),
    );
    const state = stage.state === "running" && waitsForYou ? "waiting" : stage.state;
    return [
      bar("li.stage", name, stage, state, stageTone(stage, waitsForYou)),
      parts.map((it) => {
        const [name, state] = [
          [role(it), it.target].filter(Boolean).join(" · "),
          outcome(it, stage),
        ];
        return bar("li.part", h("span.name", { title: name }, name), it, state, tone(state));
      }),
    ];
  });
  const ticks = [0, 0.5, 1].map((part) =>
    h("span", {}, part ? elapsed(part * (until - from)) : "0"),
  );
  return h(
    "ol.timeline",
    { "aria-label": "Timeline" },
    rows,
    h("li.axis", { "aria-hidden": "true" }, h("span.ticks", {}, ticks)),
  );
}
