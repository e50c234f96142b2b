import { get, url } from "../lib/api.js";
import { h, route } from "../lib/dom.js";
import { dateTime, dollars, short } from "../lib/format.js";
import { transcript } from "../lib/transcript.js";
import { empty, facts, heading } from "../lib/widgets.js";
import { sourceOf } from "./sessions.js";

/** @import { Visit } from "../lib/dom.js" */
/** @import { Message } from "../lib/transcript.js" */
/** @import { Session } from "./sessions.js" */

/** @param {Visit} visit */
export async function session({ path: [id, wanted], left }) {
  /** @type {[{ session: Session }, { data: Message[] }]} */
  const [{ session }, { data: messages }] = await Promise.all([get(url`api/sessions/${id}`), get(url`api/sessions/${id}/messages`)]);
  const parts = transcript(messages);
  const found = wanted ? parts.findLast((part) => part.dataset.message === wanted) : undefined;
  found?.classList.add("found");
  if (found instanceof HTMLDetailsElement) found.open = true;
  addEventListener("hermes:shown", () => found?.scrollIntoView({ block: "center" }), { once: true, signal: left });

  const opening = messages[0]?.content.trim().replace(/^(.{70}\S{0,20})[^]+/u, "$1…");
  return [
    heading(session.title ?? (opening?.split("\n")[0] || "Untitled"), {
      back: ["Sessions", route("sessions")],
      actions: session.user_id === null && h("a", { class: "button", href: route("chat", session.id) }, "Continue in the chat"),
    }),
    h(
      "div",
      { class: "card" },
      facts([
        ["Started", dateTime(session.started_at)],
        ["Where", sourceOf(session)],
        ["Guest", session.user_id],
        ["Model", session.model],
        ["Tokens", `${short(session.input_tokens)} in, ${short(session.output_tokens)} out`],
        ["Cost", session.estimated_cost_usd !== null && dollars(session.estimated_cost_usd)],
        ["Id", h("code", {}, session.id)],
      ]),
    ),
    parts.length > 0 ? h("div", { class: "transcript" }, parts) : empty("Nothing was said", "This session has no messages."),
  ];
}
