// A turn is a run on the server, so it goes on when the page is left, and is picked up on return.

import { get, send, url } from "../lib/api.js";
import { fill, h, refresh, route } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { transcript } from "../lib/transcript.js";
import { button, empty, explain, heading, notice } from "../lib/widgets.js";
import { follow } from "./chat-turn.js";

/** @import { Visit } from "../lib/dom.js" */
/** @import { Message } from "../lib/transcript.js" */

/** @param {Visit} visit */
export async function chat({ path, left }) {
  let [id] = path;
  /** @type {string | undefined} */
  let run;
  const log = h("div", { class: "transcript", role: "log", "aria-label": "Conversation" });
  const hello = empty("Ask anything", "This is the same agent as everywhere else, with your notes and skills.");
  if (id) {
    const [live] = (await get(url`v1/runs?session_id=${id}`)).data;
    /** @type {Message[]} */
    const messages = (await get(url`api/sessions/${id}/messages`)).data;
    // A run's events begin at its start, and stand for what it has stored so far.
    fill(log, transcript(messages.filter((message) => !live || message.timestamp < live.created_at)));
    run = live?.run_id;
    addEventListener("hermes:shown", () => scrollTo(0, document.body.scrollHeight), { once: true, signal: left });
  }
  hello.hidden = log.hasChildNodes() || run !== undefined;

  const field = h("textarea", { rows: 1, placeholder: "Message Hermes", "aria-label": "Message", onkeydown });
  const submit = button("Send", say, { class: "primary" });
  const stop = button("Stop", () => run && send("POST", url`v1/runs/${run}/stop`), { hidden: true });

  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    submit.click();
  }

  async function say() {
    const input = field.value;
    if (run || !input.trim()) return;
    const started = await send("POST", "v1/runs", { input, session_id: id });
    if (left.aborted) return;
    id = started.session_id;
    history.replaceState(null, "", route("chat", id));
    field.value = field.value.replace(input, "");
    hello.hidden = true;
    scrollTo(0, document.body.scrollHeight);
    watch(started.run_id);
  }

  /** @param {string} running */
  async function watch(running) {
    run = running;
    showControls();
    await follow(running, log, left).catch((error) => {
      log.append(notice([explain(error), ". ", button("Reconnect", refresh)], "bad"));
    });
    run = undefined;
    showControls();
  }

  function showControls() {
    if (document.activeElement === (run ? submit : stop)) field.focus();
    submit.hidden = run !== undefined;
    stop.hidden = run === undefined;
    log.ariaBusy = `${run !== undefined}`;
  }

  if (run) watch(run);
  return [
    heading("Chat", { actions: h("a", { class: "button", href: route("chat") }, icon("add"), "New chat") }),
    h("div", { class: "chat" }, hello, log, h("div", { class: "composer" }, field, submit, stop)),
  ];
}
