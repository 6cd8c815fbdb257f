// One ticket: what it asks, what its runs did, and what was said about it.

/** @import { Card, Child, Graph, Page, Scene, Ticket } from "../types.js" */
import { buttons, editTicket, once, report } from "../actions.js";
import { Refusal, read, send } from "../api.js";
import { causeOf, statePill } from "../card.js";
import { submitOnEnter } from "../dialog.js";
import { h } from "../dom.js";
import { clock, dollars, sum, tokens } from "../format.js";
import { icon } from "../icons.js";
import { markdown } from "../markdown.js";
import { empty, filter, notice, pill, section, sentence, tab } from "../parts.js";
import { here, to, toTicket, toWhy } from "../route.js";
import { eventList } from "./log.js";
import { outputOf } from "./output.js";
import { patchOf } from "./patch.js";
import { runPanel } from "./run.js";

const TABS = { "": "Overview", diff: "Diff", output: "Output", events: "Events" };

/** @param {Scene} scene @returns {Promise<Page>} */
export async function ticketPage(scene) {
  const asked = { ref: scene.subject };
  const shown = await read("show", { ...asked, limit: 1 }, scene);
  if (shown.kind !== "ticket") throw new Refusal(`\`${scene.subject}\` is no ticket`, 404);
  const [ticket, graph] = [shown.value, await read("graph", asked, scene)];
  const card = /** @type {Card} */ (graph.tickets.find((it) => it.id === ticket.id));
  const [chosen, cause] = [scene.query.get("tab") ?? "", causeOf(card)];
  const tabs = Object.entries(TABS).map(([key, name]) =>
    tab(name, key === chosen, here({ tab: key, stage: null })),
  );
  const colour = card.state === "failed" ? "bad" : card.lane === "needs_you" ? "warn" : "idle";
  const content = [
    header(card, scene),
    cause &&
      notice(
        colour,
        h("a.next", { href: toWhy(card.id) }, "Why?"),
        h("span.cause", {}, sentence(cause)),
        scene.canAct && waysOn(card),
      ),
    h(
      "div.columns",
      {},
      h(
        "div.story",
        {},
        h("nav.tabs", { "aria-label": "Parts of the ticket" }, tabs),
        await part(chosen, ticket, card, scene),
      ),
      facts(ticket, card, graph),
    ),
  ];
  const ticks = card.lane === "running" && (chosen === "" || chosen === "output");
  return { title: `${ticket.id} ${ticket.name}`, content, ticks };
}

/** What would move the ticket: the daemon's advice, and the commands to type. @param {Card} card */
function waysOn({ advice, next }) {
  const ways = next.map(({ command, does }) => h("li", {}, h("code", {}, command), ` ${does}`));
  if (advice) ways.unshift(h("li", {}, sentence(advice)));
  return ways.length > 0 && h("ul.ways", { "aria-label": "What would move it" }, ways);
}

/** @param {Card} card @param {Scene} scene */
function header(card, { canAct, overview }) {
  const edit = h(
    "button",
    { key: "edit", "data-verb": "edit", onclick: () => editTicket(overview, card.id) },
    "Edit",
  );
  return h(
    "header.heading",
    {},
    h(
      "div",
      {},
      h(
        "p.crumbs",
        {},
        h("a", { href: to("/") }, "Board"),
        icon("forward"),
        h("span.id", {}, card.id),
        statePill(card),
      ),
      h("h1", {}, card.name),
    ),
    canAct && h("div.tools", {}, buttons(card, card.actions), card.state !== "archived" && edit),
  );
}

/** @param {string} chosen @param {Ticket} ticket @param {Card} card @param {Scene} scene @returns {Promise<Child>} */
async function part(chosen, ticket, card, scene) {
  if (chosen === "events") return eventList({ ref: ticket.id }, scene);
  const [latest, ...earlier] = ticket.runs;
  if (chosen !== "diff" && chosen !== "output") {
    const runs = ticket.runs.map((run) =>
      runPanel(run, run === latest, card.lane === "needs_you", scene),
    );
    return [
      ticket.body.trim() &&
        section("Description", h("div.panel.padded", {}, markdown(ticket.markdown))),
      result(ticket),
      section("Runs", latest ? runs : h("p.vacant", {}, "It has not run yet")),
      discussion(ticket, scene),
    ];
  }
  if (!latest) return empty(chosen === "diff" ? "file" : "terminal", "It has not run yet");
  const run = earlier.find((it) => it.id === scene.query.get("run")) ?? latest;
  const choice =
    earlier.length > 0 &&
    filter(
      scene.query,
      "run",
      `${latest.id} (latest)`,
      earlier.map((it) => it.id),
    );
  return (chosen === "diff" ? patchOf : outputOf)(run, choice, scene);
}

/** @param {Ticket} ticket */
function result({ result }) {
  if (!result) return null;
  const text = (/** @type {unknown} */ it) =>
    typeof it === "string" ? it : JSON.stringify(it ?? undefined);
  const findings = result.metadata.findings.map((finding) => h("li", {}, text(finding)));
  return section(
    "Result",
    h(
      "div.panel.padded.markdown",
      {},
      h(
        "p.written",
        {},
        result.verdict && [pill(result.verdict), " "],
        text(result.report.summary),
      ),
      findings.length > 0 && h("ul", {}, findings),
    ),
  );
}

/** @param {Ticket} ticket @param {Scene} scene */
function discussion({ id, comments, notes }, { canAct }) {
  const said = [
    ...comments.map((it) => ({ ...it, content: markdown(it.markdown) })),
    ...notes.map((it) => ({
      author: `Note from ${it.run}`,
      at_ms: it.recorded_at_ms,
      content: h("p.written", {}, it.text),
    })),
  ].sort((a, b) => a.at_ms - b.at_ms);
  const onsubmit = once(async (event) => {
    const form = /** @type {HTMLFormElement} */ (event.target);
    const text = new FormData(form).get("text");
    if (await report(send("comment", { ticket: id, text }), "Comment added")) form.reset();
  });
  const text = {
    name: "text",
    rows: 2,
    required: true,
    "aria-label": "Comment",
    placeholder: "Write a comment. The ticket's agents read it.",
  };
  return (
    (canAct || said.length > 0) &&
    section(
      "Comments",
      said.map(({ author, at_ms, content }) =>
        h(
          "article.comment.panel.padded",
          {},
          h("header", {}, h("strong", {}, author), h("time", {}, clock(at_ms))),
          content,
        ),
      ),
      canAct &&
        h(
          "form.reply",
          { onsubmit, onkeydown: submitOnEnter },
          h("textarea", text),
          h("button", {}, "Comment"),
        ),
    )
  );
}

/** @param {[name: string, value: Child][]} rows */
function list(rows) {
  return h(
    "dl.facts",
    {},
    rows.map(([name, value]) => value && [h("dt", {}, name), h("dd", {}, value)]),
  );
}

/** @param {Ticket} ticket @param {Card} card @param {Graph} graph */
function facts(ticket, card, graph) {
  const agents = ticket.runs.flatMap((run) => run.executions).filter((it) => it.target);
  const linked = (/** @type {string} */ title, /** @type {Card[]} */ cards) =>
    cards.length > 0 &&
    section(
      title,
      cards.map((it) =>
        h(
          "a.linked",
          { href: toTicket(it.id) },
          h("span.id", {}, it.id),
          h("span.name", {}, it.name),
          statePill(it),
        ),
      ),
    );
  return h(
    "aside",
    {},
    section(
      "Details",
      list([
        ["Project", ticket.project],
        ["Flow", ticket.flow],
        ["Agent", card.target],
        ["Model", ticket.model],
        ["Effort", ticket.effort],
        ["Kind", ticket.kind],
        ["Priority", String(ticket.priority)],
        ["Workspace", ticket.workspace !== "worktree" && ticket.workspace],
        ["From", ticket.ref],
        ["File", ticket.file],
        ["Branch", ticket.runs[0]?.branch],
        ["Added by", ticket.origin],
        ["Reverts", ticket.reverts],
        ["Reverted by", ticket.reverted_by],
      ]),
    ),
    agents.length > 0 &&
      section(
        "Spend",
        list([
          ["Cost", card.cost_usd === null ? "not reported" : dollars(card.cost_usd)],
          ["Tokens in", tokens(sum(agents.map((it) => it.input_tokens)))],
          ["Tokens out", tokens(sum(agents.map((it) => it.output_tokens)))],
          ["Executions", String(agents.length)],
        ]),
      ),
    linked(
      "Comes after",
      graph.tickets.filter((it) => ticket.blocked_by.includes(it.id)),
    ),
    linked(
      "Comes before",
      graph.tickets.filter((it) => it.blocked_by.includes(ticket.id)),
    ),
    section(
      "Look further",
      h("a.linked", { href: toWhy(ticket.id) }, icon("log"), "Chain of causes"),
      graph.tickets.length > 1 &&
        h(
          "a.linked",
          { href: to("/graph", { ref: ticket.id }) },
          icon("graph"),
          "Dependency graph",
        ),
    ),
  );
}
