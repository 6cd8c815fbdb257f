// What a run's processes print, as they print it.

/** @import { Child, Output, Run, Scene } from "../types.js" */
import { read } from "../api.js";
import { h } from "../dom.js";
import { empty, filter, sentence } from "../parts.js";
import { begun } from "./timeline.js";

const TAIL = 1000;
const MOST_LINES = 2000;

/** @type {{ key: string, output: Output } | undefined} */
let kept;

/** Reads the tail again only if something has been added to it. @param {object} args @param {Scene} scene */
async function tail(args, scene) {
  const key = JSON.stringify([args, scene.at]);
  if (kept?.key === key) {
    const after = kept.output.next_cursor;
    if ((await read("logs", { ...args, after, tail: 0 }, scene)).next_cursor === after)
      return kept.output;
  }
  kept = { key, output: await read("logs", { ...args, tail: TAIL }, scene) };
  return kept.output;
}

/** @param {Run} run @param {Child} choice of run @param {Scene} scene */
export async function outputOf(run, choice, scene) {
  const stages = begun(run).map((it) => `${it.stage}#${it.attempt}`);
  const stage = stages.find((it) => it === scene.query.get("stage")) ?? null;
  const output = await tail({ run: run.id, stage }, scene);
  const lines = output.lines.slice(-MOST_LINES);
  const rows = lines.map(({ origin, tone, text }, place) => [
    origin !== lines[place - 1]?.origin && h("div.origin", {}, origin.replace(/^\[|\]$/g, "")),
    h(`div.line.${tone}`, {}, text),
  ]);
  const remark = output.elsewhere
    ? `The output is on node ${output.elsewhere}; this is the end of each finished process's.`
    : (output.elided > 0 || output.lines.length > lines.length) &&
      `The end only; \`assize logs ${run.id} --follow\` prints it all.`;
  return [
    h(
      "div.tools",
      {},
      choice,
      filter(scene.query, "stage", "All stages", stages),
      remark && h("span.muted", {}, sentence(remark)),
      !run.terminal && scene.canAct && h("span.live", { "data-tone": "busy" }, "Following"),
    ),
    lines.length
      ? h("div.terminal", { tabindex: 0, role: "log", "aria-label": "Output" }, h("div", {}, rows))
      : empty("terminal", run.terminal ? "No output" : "No output yet"),
  ];
}
