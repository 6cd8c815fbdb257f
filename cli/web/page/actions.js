// The commands. Which of them a ticket is offered is for the daemon to say.

/** @import { Card, Overview, Ticket } from "./types.js" */
import { send } from "./api.js";
import { ask, explain, field, toast } from "./dialog.js";
import { h } from "./dom.js";
import { options, same } from "./parts.js";

/**
 * @type {Record<string, { name: string, done: string, ofRun?: boolean, warning?: string, asks?: string, optional?: boolean }>}
 * One with a warning is confirmed first, and one that `asks` gets a reason.
 */
const VERBS = {
  approve: { name: "Approve", done: "approved", ofRun: true },
  reject: {
    name: "Reject",
    done: "rejected",
    ofRun: true,
    asks: "What is wrong? An agent that is sent back reads this.",
  },
  accept: {
    name: "Accept",
    done: "queued to land",
    warning: "Its branch lands as it is, if the flow's commands pass. No agent reviews it.",
  },
  revert: {
    name: "Revert",
    done: "is to be reverted",
    asks: "Why? A new ticket takes its change back, and this goes into the commit's message.",
    optional: true,
  },
  close: {
    name: "Close",
    done: "closed",
    asks: "Why does it need no more work? The tickets that wait for it go ahead.",
  },
  reopen: {
    name: "Reopen",
    done: "reopened",
    warning: "It becomes ready, and the tickets that come after it wait for it again.",
  },
  retry: { name: "Retry", done: "queued again" },
  run: { name: "Run", done: "queued" },
  hold: { name: "Hold", done: "held" },
  ready: { name: "Release", done: "released" },
  unblock: { name: "Unblock", done: "unblocked" },
  cancel: {
    name: "Cancel run",
    done: "cancelled",
    ofRun: true,
    warning: "Its processes are ended. Its worktree and branch are kept.",
  },
  reclaim: {
    name: "Reclaim",
    done: "taken back",
    ofRun: true,
    warning: "Its worker loses the lease, and the ticket is ready again.",
  },
  remove: {
    name: "Archive",
    done: "archived",
    warning: "It leaves the board, and its history stays.",
  },
};

/** Says how `work` went. @param {Promise<unknown>} work @param {string} done */
export async function report(work, done) {
  try {
    await work;
    toast(done);
    return true;
  } catch (error) {
    toast(explain(error), "bad");
    return false;
  }
}

/** The buttons and forms whose command is on its way. */
const busy = new WeakSet();

/** Keeps a double click from sending a command twice. @param {(event: Event) => unknown} handler */
export function once(handler) {
  return async (/** @type {Event} */ event) => {
    const source = /** @type {EventTarget} */ (event.currentTarget);
    event.preventDefault();
    if (busy.has(source) || (event instanceof MouseEvent && event.detail > 1)) return;
    busy.add(source);
    await handler(event);
    busy.delete(source);
  };
}

/** @param {string} verb @param {Card} card */
function act(verb, card) {
  const { name, done, ofRun, warning, asks, optional } = VERBS[verb];
  const [subject, args] = ofRun ? [card.run, { run: card.run }] : [card.id, { ticket: card.id }];
  const confirmed = async (/** @type {object} */ more) => {
    await send(verb, { ...args, ...more });
    toast(`${subject} ${done}`);
  };
  if (asks) {
    const reason = h("textarea", { name: "reason", rows: 4, required: !optional });
    ask(`${name} ${subject}`, field(asks, reason), name, (values) =>
      confirmed(values.reason ? values : {}),
    );
  } else if (warning) ask(`${name} ${subject}?`, h("p.muted", {}, warning), name, confirmed);
  else return report(send(verb, args), `${subject} ${done}`);
}

/** @param {Card} card @param {string[]} verbs */
export function buttons(card, verbs) {
  return verbs.map((verb, place) => {
    const leads = place === 0 && card.lane === "needs_you" && !VERBS[verb].warning;
    const attributes = { key: verb, "data-verb": verb, onclick: once(() => act(verb, card)) };
    return h(leads ? "button.primary" : "button", attributes, VERBS[verb].name);
  });
}

/** @param {Overview} overview @param {Partial<Ticket>} ticket */
function ticketFields({ projects, flows, targets }, ticket) {
  const menu = (
    /** @type {"project" | "flow" | "target"} */ name,
    /** @type {string[]} */ known,
  ) => {
    const now = ticket[name] ?? "";
    const choices = [...new Set([now, ...known])].map((it) => same(it));
    return h(
      "select",
      { name },
      options(
        choices.map(([it, text]) => [it, text || "(default)"]),
        now,
      ),
    );
  };
  const priority = h("input", { name: "priority", type: "number", value: ticket.priority ?? 0 });
  const body = { name: "body", rows: 7, placeholder: "What is to be done, in Markdown" };
  return [
    field(
      "Title",
      h("input", { name: "title", required: true, autocomplete: "off", value: ticket.name }),
    ),
    field("Description", h("textarea", body, ticket.body)),
    h(
      "div.fields",
      {},
      field("Agent", menu("target", [...targets, "auto"])),
      field("Flow", menu("flow", flows)),
      projects.length > 1 && field("Project", menu("project", projects)),
      field("Priority", priority),
    ),
  ];
}

/** @param {Overview} overview */
export function addTicket(overview) {
  const starts = options(
    [
      ["", "When ready"],
      ["manual", "By hand"],
      ["hold", "Held"],
    ],
    "",
  );
  const more = h(
    "div.fields",
    {},
    field("After these tickets", h("input", { name: "after", placeholder: "Their ids" })),
    field("Start", h("select", { name: "start" }, starts)),
  );
  ask("New ticket", [ticketFields(overview, {}), more], "Add ticket", async (values) => {
    const { after, start, priority, ...rest } = values;
    const { ticket } = await send("add", {
      ...Object.fromEntries(Object.entries(rest).filter(([, value]) => value)),
      ...(start && { [start]: true }),
      after: after.split(/[\s,]+/).filter(Boolean),
      priority: Number(priority),
    });
    toast(`${ticket.id} added`);
  });
}

/** @param {Overview} overview @param {string} id */
export async function editTicket(overview, id) {
  /** @type {Ticket | undefined} As it was written, not as it is shown. */
  const ticket = await send("show", { ref: id }).then(
    (it) => it.value,
    (error) => toast(explain(error), "bad"),
  );
  if (!ticket) return;
  /** @type {Record<string, unknown>} */
  const before = { ...ticket, title: ticket.name, body: ticket.body.replace(/\r\n?/g, "\n") };
  ask(`Edit ${id}`, ticketFields(overview, ticket), "Save", async (values) => {
    // Only what was changed is sent, so that another's edit of the rest stands.
    const edits = Object.entries({ ...values, priority: Number(values.priority) });
    const changes = edits.filter(([name, value]) => value !== (before[name] ?? ""));
    if (changes.length === 0) return;
    await send("edit", { ticket: id, ...Object.fromEntries(changes) });
    toast(`${id} saved`);
  });
}
