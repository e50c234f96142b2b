import { get, url } from "../lib/api.js";
import { h, route } from "../lib/dom.js";
import { count, relative } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { badge, empty, heading, list, notice, searchable, tabs } from "../lib/widgets.js";

/** @import { Visit } from "../lib/dom.js" */

/**
 * The fields of the API's skill that the pages use. A listing leaves out the last three.
 * @typedef {object} Skill
 * @property {string} name
 * @property {string} description
 * @property {string | null} category
 * @property {string} source
 * @property {string} state
 * @property {boolean} pinned
 * @property {boolean} learnt
 * @property {string | null} unavailable
 * @property {number} use_count
 * @property {number | null} last_used_at
 * @property {number | null} archived_at
 * @property {string | null} absorbed_into
 * @property {string} content
 * @property {string} revision
 * @property {{ path: string, size: number, content: string | null }[]} files
 */

/**
 * The top of the library, of the proposals and of the archive.
 * @param {string} current
 */
export async function skillsHeading(current) {
  const waiting = (await get("api/proposals").catch(() => null))?.data.length;
  return [
    heading("Skills", {
      about: "Procedures that the agent follows. A change counts from the next session on.",
      actions: h("a", { class: "button primary", href: route("new-skill") }, icon("add"), "New skill"),
    }),
    tabs(current, [
      ["Library", route("skills")],
      ["Proposals", route("proposals"), waiting > 0 && badge(`${waiting}`, "accent")],
      ["Archive", route("archive")],
    ]),
  ];
}

/** @param {Skill} skill */
export const skillBadges = (skill) => [
  skill.learnt && badge("learnt", "accent"),
  skill.pinned && badge("pinned", "second"),
  skill.source !== "local" && badge(skill.source.replace("_", "-")),
  skill.state === "stale" && badge("stale"),
  skill.unavailable && badge("not offered", "bad"),
];

/** @param {Skill} skill */
const entry = (skill) =>
  h(
    "a",
    { class: "entry", href: route("skill", skill.name) },
    h(
      "div",
      {},
      h("div", { class: "row" }, h("strong", {}, skill.name), skill.category && h("span", { class: "small muted" }, skill.category), skillBadges(skill)),
      h("p", { class: "clamp" }, skill.description),
    ),
    h("p", { class: "aside" }, skill.use_count ? count(skill.use_count, "use") : "Not used", skill.last_used_at !== null && relative(skill.last_used_at)),
  );

/** @param {string} words */
async function find(words) {
  /** @type {{ data: Skill[], problems: string[] }} */
  const { data, problems } = await get(url`api/skills?q=${words}`);
  const none = words
    ? empty("No skill matches", "Try other words, or look in the archive.")
    : empty("No skills yet", "The agent writes them as it works. You can write one too.");
  const summary = h("summary", {}, `${count(problems.length, "problem")} in the library`);
  return [
    problems.length > 0 && h("details", {}, summary, h("div", { class: "stack tight" }, problems.map((text) => notice(text, "accent")))),
    data.length > 0 ? list(data.map(entry)) : none,
  ];
}

/** @param {Visit} visit */
export const skills = ({ query }) => Promise.all([skillsHeading("Library"), searchable("Search skills", query, find)]);
