// The parts of a conversation, stored or as it happens.

import { unifiedDiff } from "./diff.js";
import { fill, h } from "./dom.js";
import { count, dateTime } from "./format.js";
import { markdown } from "./markdown.js";
import { badge } from "./widgets.js";

/**
 * @typedef {object} Message
 * @property {number} id
 * @property {string} role
 * @property {string} content
 * @property {number} images
 * @property {string | null} reasoning
 * @property {{ id: string, function: { name: string, arguments: string } }[] | null} tool_calls
 * @property {string | null} tool_call_id
 * @property {string | null} tool_name
 * @property {boolean} is_error
 * @property {number} timestamp
 */

/**
 * The fields of a JSON object that hold something, or null for any other text.
 * @param {string} text
 */
function fields(text) {
  try {
    const value = JSON.parse(text);
    return value?.constructor === Object ? Object.entries(value).filter(([, each]) => each !== null && each !== "") : null;
  } catch {
    return null;
  }
}

/**
 * @param {string} title
 * @param {string} text
 */
function readable(title, text) {
  /** @param {[string, unknown]} field */
  const show = ([name, value]) => {
    const shown = typeof value === "string" ? value : JSON.stringify(value, null, 2);
    if (name === "diff") return unifiedDiff(shown);
    return h("pre", {}, h("span", { class: "muted" }, `${name}:`), shown.includes("\n") ? "\n" : " ", shown);
  };
  return h("div", {}, h("p", { class: "small" }, h("strong", {}, title)), fields(text)?.map(show) ?? h("pre", {}, text));
}

/**
 * @param {string} name
 * @param {string} input
 */
export function toolCall(name, input) {
  const given = fields(input)?.filter(([, value]) => typeof value === "string") ?? [];
  const gist = given.slice(0, 2).map(([, value]) => value.slice(0, 120)).join(" ");
  const state = h("span", {});
  const result = h("div", {});
  const summary = h("summary", {}, h("code", {}, name), h("span", { class: "gist" }, gist), state);
  return {
    element: h("details", { class: "tool" }, summary, h("div", { class: "stack tight" }, readable("Arguments", input), result)),
    /** @param {string} text */
    progress(text) {
      fill(state, badge("running", "accent"));
      fill(result, h("pre", {}, (result.textContent + text).slice(-8000)));
    },
    /**
     * @param {string} output
     * @param {boolean} failed
     */
    finish(output, failed) {
      const exit = fields(output)?.find(([name]) => name === "exit_code")?.[1];
      fill(state, (failed || Boolean(exit)) && badge("failed", "bad"));
      fill(result, readable("Result", output));
    },
  };
}

/**
 * @param {string} text
 * @param {number} time
 * @param {number} images
 */
export const fromUser = (text, time, images = 0) =>
  h(
    "div",
    { class: "said plain", title: dateTime(time) },
    h("span", { class: "unseen" }, "User: "),
    text,
    images > 0 && h("p", { class: "small muted" }, `With ${count(images, "image")}`),
  );

/** @param {Node | string} text */
export const reasoning = (text) =>
  h("details", { class: "tool" }, h("summary", {}, h("span", { class: "gist" }, "Reasoning")), h("div", { class: "plain small" }, text));

/**
 * The elements of a stored conversation. Each has its message's id in `data-message`.
 * @param {Message[]} messages
 */
export function transcript(messages) {
  /** @type {Map<string | null, ReturnType<typeof toolCall>>} */
  const calls = new Map();
  return messages.flatMap((message) => {
    const made = [];
    if (message.role === "user") made.push(fromUser(message.content, message.timestamp, message.images));
    else if (message.role === "tool") {
      const call = calls.get(message.tool_call_id) ?? toolCall(message.tool_name ?? "tool", "");
      call.finish(message.content, message.is_error);
      call.element.dataset.message = `${message.id}`;
      if (!calls.delete(message.tool_call_id)) made.push(call.element);
    } else {
      if (message.reasoning) made.push(reasoning(message.reasoning));
      if (message.content.trim()) made.push(markdown(message.content));
      for (const { id, function: called } of message.tool_calls ?? []) {
        const call = toolCall(called.name, called.arguments);
        calls.set(id, call);
        made.push(call.element);
      }
    }
    for (const element of made) element.dataset.message = `${message.id}`;
    return made;
  });
}
