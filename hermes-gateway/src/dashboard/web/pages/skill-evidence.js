import { get, url } from "../lib/api.js";
import { h, route } from "../lib/dom.js";
import { number, relative } from "../lib/format.js";
import { badge, empty, table } from "../lib/widgets.js";

/** @import { Skill } from "./skills.js" */
/** @import { Version } from "./skill-history.js" */

const SHOWN_USES = 50;

/** @param {Version} version */
function summed({ version, evidence: { uses, finished, corrected, steps, tool_errors } }) {
  /** @param {number} part */
  const share = (part) => `${Math.round((100 * part) / uses)}%`;
  return [`${version}`, number(uses), share(finished), share(corrected), (steps / uses).toFixed(1), number(tool_errors)];
}

/** @param {{ version: number, session_id: string, loaded_at: number, finished: boolean, corrected: boolean, steps: number, tool_errors: number }} use */
const single = (use) => [
  h("a", { href: route("session", use.session_id) }, relative(use.loaded_at)),
  use.corrected ? badge("corrected", "accent") : use.finished ? badge("finished", "good") : badge("unfinished", "bad"),
  `${use.version}`,
  number(use.steps),
  number(use.tool_errors),
];

/** @param {Skill} skill */
export async function evidence({ name }) {
  const [uses, history] = await Promise.all([get(url`api/skills/${name}/evidence`), get(url`api/skills/${name}/history`)]);
  if (uses.data.length === 0) return empty("No recorded use", "Each time the agent loads this skill, how the turn went is noted here.");
  /** @type {Version[]} */
  const versions = history.data.reverse();
  return h(
    "div",
    { class: "stack" },
    h(
      "section",
      { class: "card stack tight" },
      h("h2", {}, "By version"),
      h("p", { class: "small muted" }, "Corrected means that the user's next message put the agent right."),
      table(["Version", "Uses", "Finished", "Corrected", "Mean calls", "Errors"], versions.filter((each) => each.evidence.uses > 0).map(summed)),
    ),
    h(
      "section",
      { class: "card stack tight" },
      h("h2", {}, "Latest uses"),
      table(["When", "Outcome", "Version", "Calls", "Errors"], uses.data.slice(-SHOWN_USES).reverse().map(single)),
    ),
  );
}
