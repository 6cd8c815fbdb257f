// Elements from the pieces that markdown.rs reads a text into.

/** @import { Piece } from "./types.js" */
import { h } from "./dom.js";

/** What is nested deeper is shown flat. */
const DEEPEST = 24;

/** @param {Piece[]} pieces */
export function markdown(pieces) {
  const open = [h("div.markdown")];
  for (const piece of pieces) {
    const parent = open[Math.min(open.length - 1, DEEPEST)];
    const element = opened(piece);
    if (element) {
      if (open.length <= DEEPEST) parent.append(element);
      open.push(element);
    } else if (piece.text !== undefined) parent.append(piece.text);
    else open.pop();
  }
  return open[0];
}

/** @param {Piece} piece */
function opened({ open, link, numbered }) {
  if (link) return h("a", { href: link, title: link, target: "_blank", rel: "noreferrer" });
  if (numbered !== undefined) return h("ol", { start: numbered });
  return open ? h(open) : null;
}
