// Markdown, parsed by the server into steps: a text, an element that opens, or null for one that closes.

import { send } from "./api.js";
import { fill, h } from "./dom.js";

const BATCH_CHARS = 250_000;

/** @type {{ element: HTMLElement, text: string }[]} */
let waiting = [];

/**
 * An element that shows `text` as it is at once, and formatted when the server has answered.
 * @param {string} text
 */
export function markdown(text) {
  const element = h("div", { class: "prose plain" }, text);
  if (waiting.push({ element, text }) === 1) queueMicrotask(formatWaiting);
  return element;
}

let formatting = Promise.resolve();

function formatWaiting() {
  const all = waiting;
  waiting = [];
  formatting = (async () => {
    while (all.length > 0) {
      let chars = 0;
      const over = all.findIndex(({ text }) => (chars += text.length) > BATCH_CHARS);
      const batch = all.splice(0, over < 0 ? all.length : Math.max(over, 1));
      // On a failure the plain text stays.
      const answers = await send("POST", "dashboard/markdown", { texts: batch.map(({ text }) => text) }).catch(() => []);
      batch.forEach(({ element }, index) => answers[index] && build(element, answers[index]));
    }
  })();
}

/** Waits until the Markdown asked for so far is formatted. */
export const formatted = () => Promise.resolve().then(() => formatting);

/**
 * @param {HTMLElement} root
 * @param {(string | [keyof HTMLElementTagNameMap, string | null] | null)[]} steps
 */
function build(root, steps) {
  fill(root);
  root.classList.remove("plain");
  let parent = root;
  for (const step of steps) {
    if (step === null) parent = parent.parentElement ?? root;
    else if (typeof step === "string") parent.append(step);
    else {
      const [tag, value] = [step[0], step[1] ?? undefined];
      const link = { href: value, title: value, target: "_blank", rel: "noopener noreferrer" };
      parent = parent.appendChild(h(tag, tag === "a" ? link : { start: value }));
    }
  }
}
