import { get, send, url } from "../lib/api.js";
import { h, refresh } from "../lib/dom.js";
import { relative } from "../lib/format.js";
import { button, empty, list, searchable, toast } from "../lib/widgets.js";
import { skillsHeading } from "./skills.js";

/** @import { Visit } from "../lib/dom.js" */
/** @import { Skill } from "./skills.js" */

/** @param {Skill} skill */
function entry({ name, description, archived_at, absorbed_into }) {
  async function restore() {
    await send("POST", url`api/archive/${name}/restore`);
    toast(`Restored ${name}.`);
    refresh();
  }
  return h(
    "div",
    { class: "entry" },
    h(
      "div",
      {},
      h("strong", {}, name),
      h("p", { class: "clamp" }, description),
      h("p", { class: "small muted" }, absorbed_into ? `Merged into ${absorbed_into} ` : "Archived ", archived_at !== null && relative(archived_at)),
    ),
    button("Restore", restore, { "aria-label": `Restore ${name}` }),
  );
}

/** @param {string} words */
async function find(words) {
  const { data } = await get(url`api/archive?q=${words}`);
  if (data.length > 0) return list(data.map(entry));
  return empty(words ? "No archived skill matches" : "The archive is empty", "Skills that are removed, merged or long unused are kept here.");
}

/** @param {Visit} visit */
export const archive = ({ query }) => Promise.all([skillsHeading("Archive"), searchable("Search the archive", query, find)]);
