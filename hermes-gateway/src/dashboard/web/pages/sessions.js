import { get, url } from "../lib/api.js";
import { h, route } from "../lib/dom.js";
import { count, relative } from "../lib/format.js";
import { badge, button, empty, heading, list, searchable } from "../lib/widgets.js";

/** @import { Child, Visit } from "../lib/dom.js" */

/**
 * @typedef {object} Session
 * @property {string} id
 * @property {string | null} title
 * @property {string | null} preview
 * @property {string | null} user_id
 * @property {string | null} model
 * @property {string} source
 * @property {number} started_at
 * @property {number} last_active
 * @property {number} message_count
 * @property {number} input_tokens
 * @property {number} output_tokens
 * @property {number | null} estimated_cost_usd
 */

/** @param {Session} session */
export const sourceOf = ({ source }) => ({ api_server: "web or API", acp: "editor", cli: "terminal", cron: "job" })[source] ?? source;

/**
 * @param {Session} session
 * @param {string} href
 * @param {number} time
 * @param {Child} [below]
 */
const entry = (session, href, time, below) =>
  h(
    "a",
    { class: "entry", href },
    h(
      "div",
      {},
      (session.title || !below) && h("strong", {}, session.title ?? session.preview ?? "Untitled"),
      below && h("p", {}, below),
      h(
        "p",
        { class: "row small muted" },
        badge(sourceOf(session)),
        session.user_id && badge(session.user_id, "second"),
        h("span", {}, `${count(session.message_count, "message")} · `, relative(time)),
      ),
    ),
  );

async function latest() {
  const entries = list([]);
  const more = button("Show older sessions", load);
  async function load() {
    /** @type {{ data: Session[], has_more: boolean }} */
    const { data, has_more } = await get(url`api/sessions?offset=${entries.children.length}`);
    const added = data.map((session) => entry(session, route("session", session.id), session.last_active));
    entries.append(...added.map((link) => h("li", {}, link)));
    added[0]?.focus();
    more.hidden = !has_more;
  }
  await load();
  return entries.hasChildNodes() ? [entries, more] : empty("No sessions yet", ["Start one in the ", h("a", { href: route("chat") }, "chat"), "."]);
}

/** @param {string} words */
async function search(words) {
  /** @type {{ session: Session, message_id: number, timestamp: number, pieces: string[] }[]} */
  const hits = (await get(url`api/search?q=${words}&limit=50`)).data;
  const entries = hits.map(({ session, message_id, timestamp, pieces }) => {
    const snippet = pieces.map((piece, index) => (index % 2 ? h("mark", {}, piece) : piece));
    return entry(session, route("session", session.id, message_id), timestamp, snippet);
  });
  return hits.length > 0 ? list(entries) : empty("Nothing matches", "Try other words, or fewer.");
}

/** @param {Visit} visit */
export const sessions = async ({ query }) => [
  heading("Sessions", { about: "Every conversation, from every channel." }),
  await searchable("Search everything that was said", query, (words) => (words ? search(words) : latest())),
];
