import { get, send, url } from "../lib/api.js";
import { unifiedDiff } from "../lib/diff.js";
import { h, refresh, route } from "../lib/dom.js";
import { relative } from "../lib/format.js";
import { badge, button, empty, list, toast } from "../lib/widgets.js";

/** @import { Skill } from "./skills.js" */
/** @typedef {{ author: string, user: string | null, session_id: string | null, reason: string, created_at: number }} Authorship */
/** @typedef {{ uses: number, finished: number, corrected: number, tool_errors: number, steps: number, summary: string }} Evidence */
/** @typedef {Authorship & { version: number, evidence: Evidence }} Version */

/** @param {Authorship} by */
function who({ author, user }) {
  const name = { person: "By a person", installed: "Installed" }[author] ?? `By the ${author}`;
  return user ? `${name} for ${user}` : name;
}

/** @param {Authorship} by */
export const byline = (by) =>
  h(
    "p",
    { class: "small muted" },
    `${who(by)} · `,
    relative(by.created_at),
    // An MCP client's session is not stored.
    by.session_id && (by.session_id.startsWith("mcp_") ? " · over MCP" : [" · ", h("a", { href: route("session", by.session_id) }, "session")]),
  );

/**
 * @param {Skill} skill
 * @param {number} wanted
 */
export async function versions({ name, revision }, wanted) {
  /** @type {Version[]} */
  const all = (await get(url`api/skills/${name}/history`)).data.reverse();
  if (all.length === 0) return empty("No history yet", "Every version is kept from the first change on.");
  const chosen = all.find(({ version }) => version === wanted) ?? all[0];
  const { diff } = await get(url`api/skills/${name}/history/${chosen.version}`);

  async function rollBack() {
    const { version } = chosen;
    try {
      await send("POST", url`api/skills/${name}/rollback`, { version, revision, reason: `Rolled back to version ${version}` });
      toast(`Rolled back to version ${version}.`);
      history.replaceState(null, "", route("skill", name, "history"));
    } finally {
      refresh();
    }
  }

  /** @param {Version} each */
  const entry = (each) =>
    h(
      "a",
      { class: "entry", href: route("skill", name, "history", each.version), "aria-current": each === chosen && "true" },
      h(
        "div",
        {},
        h("div", { class: "row" }, h("strong", {}, `Version ${each.version}`), each === all[0] && badge("current", "good")),
        h("p", { class: "small muted" }, `${who(each)} · `, relative(each.created_at)),
      ),
    );
  return h(
    "div",
    { class: "history" },
    list(all.map(entry)),
    h(
      "section",
      { class: "card stack" },
      h(
        "div",
        { class: "row apart" },
        h("div", {}, h("h2", {}, `What version ${chosen.version} changed`), byline(chosen)),
        chosen !== all[0] && button("Roll back to this version", rollBack),
      ),
      chosen.reason && h("p", { class: "plain" }, chosen.reason),
      unifiedDiff(diff),
      h("p", { class: "small muted" }, `Evidence: ${chosen.evidence.summary}`),
    ),
  );
}
