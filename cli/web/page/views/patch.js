// What a run has committed.

/** @import { Child, Patch, Run, Scene } from "../types.js" */
import { Refusal, read } from "../api.js";
import { h } from "../dom.js";
import { plural, short } from "../format.js";
import { icon } from "../icons.js";
import { empty, notice, sentence } from "../parts.js";

/** @typedef {{ name: string, added: number, removed: number, rows: HTMLElement[] }} File */

/** A longer file starts folded. */
const MOST_UNFOLDED = 400;

/** @type {{ key: string, patch: Patch } | undefined} So that git runs only when the run has moved. */
let kept;

/** @param {Run} run @param {Child} choice of run @param {Scene} scene */
export async function patchOf(run, choice, scene) {
  const key = `${run.id} ${run.head} ${run.state}`;
  try {
    if (kept?.key !== key) kept = { key, patch: await read("patch", { run: run.id }, scene) };
  } catch (error) {
    if (!(error instanceof Refusal) || error.status !== 404) throw error;
    return [
      h("div.tools", {}, choice),
      empty("file", "The commits are not at hand", sentence(error.message)),
    ];
  }
  const { base, head, text, complete } = kept.patch;
  const files = parse(text);
  const summary = files.length > 0 &&
    base &&
    head && [
      h("span", {}, plural(files.length, "file"), " changed"),
      h("span.id", {}, `${base.includes("/") ? base : short(base)}...${short(head)}`),
    ];
  return [
    h("div.tools", {}, choice, summary),
    files.map(filePanel),
    files.length === 0 &&
      empty(
        "file",
        "No changes",
        `${run.id} has committed nothing${run.terminal ? "" : " so far"}.`,
      ),
    !complete &&
      notice(
        "idle",
        sentence(`The patch is cut short; \`git diff ${base}...${head}\` shows all of it.`),
      ),
  ];
}

/** @param {string} text */
function parse(text) {
  /** @type {File[]} */
  const files = [];
  let [before, after, inHunk] = [0, 0, false];
  /** @param {string} kind @param {Child} old @param {Child} now @param {string} line */
  const row = (kind, old, now, line) =>
    files
      .at(-1)
      ?.rows.push(
        h(
          `div.${kind}`,
          {},
          h("span.at", {}, old),
          h("span.at", {}, now),
          h("span.text", {}, line),
        ),
      );
  for (const line of text.split("\n").filter(Boolean)) {
    const [file, hunk] = [files.at(-1), /^@@ -(\d+)\S* \+(\d+)/.exec(line)];
    if (line.startsWith("diff --git ")) {
      files.push({
        name: line.slice(line.search(/ "?b\//) + 1).replace(/^("?)b\//, "$1"),
        added: 0,
        removed: 0,
        rows: [],
      });
      inHunk = false;
    } else if (hunk) {
      [before, after, inHunk] = [Number(hunk[1]), Number(hunk[2]), true];
      row("hunk", "", "", line);
    } else if (!file || (!inHunk && /^(index|---|\+\+\+|new file) /.test(line))) continue;
    else if (!inHunk || line[0] === "\\") row("hunk", "", "", line);
    else {
      const [adds, removes] = [line[0] === "+", line[0] === "-"];
      row(
        adds ? "added" : removes ? "removed" : "same",
        !adds && before++,
        !removes && after++,
        line,
      );
      file.added += Number(adds);
      file.removed += Number(removes);
    }
  }
  return files;
}

/** @param {File} file */
function filePanel({ name, added, removed, rows }) {
  return h(
    "details.file.panel",
    { key: name, open: rows.length <= MOST_UNFOLDED },
    h(
      "summary",
      {},
      icon("forward"),
      h("strong", {}, name),
      h("span.sum", { "data-tone": "good" }, `+${added}`),
      h("span.sum", { "data-tone": "bad" }, `−${removed}`),
    ),
    h("div.patch", {}, rows),
  );
}
