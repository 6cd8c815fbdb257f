// Dialogs and toasts. They stand outside what is drawn again, so no event disturbs them.

/** @import { Child } from "./types.js" */
import { isOutage } from "./api.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { notice, sentence } from "./parts.js";

const TOAST_MS = 4000;

/** @param {unknown} error */
export function explain(error) {
  if (error instanceof Error && !isOutage(error)) return sentence(error.message);
  return sentence(
    error instanceof Error && "status" in error
      ? error.message
      : "The daemon does not answer; `assize daemon` starts it.",
  );
}

/** @param {Child} text @param {"good" | "bad"} [tone] */
export function toast(text, tone = "good") {
  const mark = icon(tone === "good" ? "check" : "alert");
  const element = h("div.toast", { "data-tone": tone }, mark, h("span", {}, text));
  document.getElementById("toasts")?.append(element);
  setTimeout(() => element.remove(), tone === "good" ? TOAST_MS : 3 * TOAST_MS);
}

/** @param {string} title @param {Child} content */
export function show(title, content) {
  const onclick = () => dialog.close();
  const close = h("button.quiet.square", { "aria-label": "Close", onclick }, icon("cross"));
  const dialog = /** @type {HTMLDialogElement} */ (
    h("dialog", { "aria-label": title }, h("h2", {}, title), content, close)
  );
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** Lets Ctrl-Enter send a form from within a text. @param {KeyboardEvent} event */
export function submitOnEnter(event) {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    /** @type {HTMLFormElement} */ (event.currentTarget).requestSubmit();
  }
}

/**
 * A form that stays, with all that was typed, until `submit` succeeds.
 * @param {string} title
 * @param {Child} fields
 * @param {string} button
 * @param {(values: Record<string, string>) => Promise<unknown>} submit
 */
export function ask(title, fields, button, submit) {
  const [fault, go] = [
    h("div", { role: "alert" }),
    h("button.primary", { type: "submit" }, button),
  ];
  const onsubmit = async (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    if (go.hasAttribute("disabled")) return;
    const entries = [...new FormData(/** @type {HTMLFormElement} */ (event.target))];
    go.toggleAttribute("disabled", true);
    try {
      await submit(Object.fromEntries(entries.map(([name, value]) => [name, String(value)])));
      dialog.close();
    } catch (error) {
      fault.replaceChildren(notice("bad", explain(error)));
    }
    go.toggleAttribute("disabled", false);
  };
  const back = h("button", { type: "button", onclick: () => dialog.close() }, "Back");
  const footer = h("footer", {}, back, go);
  const dialog = show(
    title,
    h("form", { onsubmit, onkeydown: submitOnEnter }, fields, fault, footer),
  );
}

/** @param {string} name @param {HTMLElement} control */
export function field(name, control) {
  return h("label.field", {}, h("span", {}, name), control);
}
