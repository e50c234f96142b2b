// Draws a run's events as they come.

import { events, send, url } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { capitalised } from "../lib/format.js";
import { formatted, markdown } from "../lib/markdown.js";
import { fromUser, reasoning, toolCall } from "../lib/transcript.js";
import { button, notice } from "../lib/widgets.js";

/** @type {Record<string, string>} */
const CHOICES = { once: "Allow once", session: "Allow in this chat", always: "Always allow", deny: "Deny" };

/**
 * @param {string} run
 * @param {HTMLElement} log
 * @param {AbortSignal} left
 */
export async function follow(run, log, left) {
  /** @type {Map<string, ReturnType<typeof toolCall>>} */
  const calls = new Map();
  /** @type {Map<string, HTMLElement>} */
  const asked = new Map();
  /** @type {{ text?: HTMLElement, thought?: Text }} */
  let reply = {};

  function endReply() {
    reply.text?.replaceWith(markdown(reply.text.textContent));
    reply = {};
  }

  /** @param {any} event */
  function show(event) {
    switch (event.event) {
      case "run.started":
        return log.append(fromUser(event.input, event.timestamp));
      case "message.delta":
        return (reply.text ??= log.appendChild(h("div", { class: "plain" }))).append(event.delta);
      case "reasoning.delta":
        if (!reply.thought) log.append(reasoning((reply.thought = new Text())));
        return reply.thought.appendData(event.delta);
      case "message.restart":
        reply.text?.remove();
        reply.thought?.parentElement?.closest("details")?.remove();
        return void (reply = {});
      case "tool.started": {
        endReply();
        const call = toolCall(event.tool, event.arguments);
        call.progress("");
        calls.set(event.call_id, call);
        return log.append(call.element);
      }
      case "tool.progress":
        return [...calls.values()].at(-1)?.progress(event.delta);
      case "tool.completed":
        calls.get(event.call_id)?.finish(event.output, event.error);
        return void calls.delete(event.call_id);
      case "notice":
        // A diff is in its call's result.
        return void (event.kind !== "diff" && log.append(notice(event.text, event.kind === "warning" ? "accent" : "")));
      case "approval.request":
        return void asked.set(event.request_id, log.appendChild(approval(run, event)));
      case "question.request":
        return void asked.set(event.request_id, log.appendChild(question(run, event)));
      case "approval.responded":
      case "question.responded":
        return asked.get(event.request_id)?.remove();
      case "run.cancelled":
        return log.append(notice("Stopped."));
      case "run.failed":
        return log.append(notice(capitalised(event.error ?? "the turn failed"), "bad"));
    }
  }

  /** @param {() => unknown} change Made with the end kept in view, unless the reader has scrolled up. */
  async function atEnd(change) {
    const wasAtEnd = scrollY + innerHeight > document.body.scrollHeight - 80;
    await change();
    if (wasAtEnd && !left.aborted) scrollTo(0, document.body.scrollHeight);
  }

  try {
    for await (const event of events(url`v1/runs/${run}/events`, left)) {
      await atEnd(() => show(event));
      if (/^run\.(completed|cancelled|failed)$/.test(event.event)) return;
    }
    throw new Error("the connection was lost");
  } finally {
    asked.forEach((card) => card.remove());
    await atEnd(() => (endReply(), formatted()));
  }
}

/**
 * @param {string} run
 * @param {{ request_id: string, command: string, description: string, choices: string[] }} request
 */
function approval(run, { request_id, command, description, choices }) {
  /** @param {string} choice */
  const offer = (choice) =>
    button(CHOICES[choice] ?? choice, () => send("POST", url`v1/runs/${run}/approval`, { request_id, choice }), {
      class: choice === "once" && "primary",
    });
  return h(
    "section",
    { class: "card urgent stack tight", role: "alert" },
    h("h2", {}, `Needs your approval: ${description}`),
    h("pre", { class: "output" }, command),
    h("div", { class: "row" }, choices.map(offer)),
  );
}

/**
 * @param {string} run
 * @param {{ request_id: string, question: string, choices: string[] }} request
 */
function question(run, { request_id, question, choices }) {
  const field = h("input", { class: "grow", "aria-label": "Your answer", placeholder: "Your answer", required: true });
  /** @param {string} answer */
  const give = (answer) => send("POST", url`v1/runs/${run}/answer`, { request_id, answer });
  return h(
    "section",
    { class: "card urgent stack tight", role: "alert" },
    h("h2", { class: "plain" }, question),
    h("div", { class: "row choices" }, choices.map((choice) => button(choice, () => give(choice)))),
    h("form", { class: "row" }, field, button("Answer", () => field.reportValidity() && give(field.value), { type: "submit", class: "primary" })),
  );
}
