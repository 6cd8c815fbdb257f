// Where a commit or a line came from.

/** @import { Child, Contributor, Origin, Why } from "../types.js" */
import { h } from "../dom.js";
import { clock, short } from "../format.js";
import { folded, notice, pill, section, sentence } from "../parts.js";
import { toTicket, toWhyCommit } from "../route.js";

/** @param {Contributor} it */
const named = ({ target, model, model_source }) =>
  `${target} (${model ?? "model unknown"}${model_source === "requested" ? ", as requested" : ""})`;

/** @param {string} title @param {Child[][]} rows */
const listed = (title, rows) =>
  rows.length > 0 &&
  section(
    title,
    h(
      "ul.entries.origins.panel",
      {},
      rows.map((row) => h("li", {}, row)),
    ),
  );

/** @param {string | null} reason */
const said = (reason) => reason && folded(".muted", reason, 600);

/** @param {Origin} it @param {Why} why */
export function origin(it, { ticket, run }) {
  const { line, id, landed, asked } = it;
  const commit = id && [
    h("a.id", { href: toWhyCommit(id) }, short(id)),
    ` ${it.summary} `,
    h("span.muted", {}, [it.author, clock(it.at_ms ?? 0)].filter(Boolean).join(", ")),
    landed && landed !== id && `. It landed as ${short(landed)}`,
    line && line.original_path !== line.path && `. The file was then ${line.original_path}`,
  ];
  const source = it.verified && ticket ? h("a.id", { href: toTicket(ticket) }, run) : ticket;
  return [
    it.ours &&
      !it.verified &&
      notice("warn", "Unverified. This comes from the commit's trailers, which anybody can write."),
    line && h("pre", {}, line.text),
    listed("Commit", commit ? [commit] : []),
    listed(
      asked?.by ? `Asked by ${asked.by}` : "Asked",
      source
        ? [[source, " ", asked?.name, asked?.body !== asked?.name && said(asked?.body ?? null)]]
        : [],
    ),
    listed("Sent back with", asked?.revisions.map((comment) => [said(comment)]) ?? []),
    listed(
      "Written by",
      it.by_hand
        ? [["None of the run's agents, but a person or a command"]]
        : it.builders.map((builder) => [named(builder)]),
    ),
    listed(
      "Votes",
      it.votes.map((vote) => [
        pill(vote.verdict ?? "silent"),
        ` ${named(vote)} `,
        h("span.muted", {}, vote.stage, vote.stale && ", on an earlier commit"),
        said(vote.reason),
      ]),
    ),
    listed(
      "Checks",
      it.checks.map(({ stage, verdict, commit, stale, flaky }) => [
        pill(verdict),
        ` ${stage}, on ${stale ? `another tree, ${short(commit)}` : "this tree"}`,
        flaky && ", but flaky",
      ]),
    ),
    listed(
      "Approvals",
      it.approvals.length === 0 && landed
        ? [["None: its flow asked no person"]]
        : it.approvals.map(({ by, what, at_ms, reason }) => [
            sentence(`${by ?? "Somebody"} ${what} `),
            h("time.muted", {}, clock(at_ms)),
            said(reason),
          ]),
    ),
  ];
}
