// One skill: its heading, and the choice between its three views.

import { get, send, url } from "../lib/api.js";
import { h, refresh, route } from "../lib/dom.js";
import { button, heading, notice, tabs, toast } from "../lib/widgets.js";
import { editor } from "./skill-editor.js";
import { evidence } from "./skill-evidence.js";
import { versions } from "./skill-history.js";
import { skillBadges } from "./skills.js";

/** @import { Visit } from "../lib/dom.js" */
/** @import { Skill } from "./skills.js" */

/** @param {Visit} visit */
export async function skill({ path: [name, view, detail] }) {
  /** @type {Skill} */
  const skill = await get(url`api/skills/${name}`);

  async function pin() {
    await send("PATCH", url`api/skills/${name}`, { pinned: !skill.pinned });
    toast(skill.pinned ? "Unpinned." : "Pinned. The agent can only propose changes to it, and it is never archived.");
    refresh();
  }

  async function archive() {
    await send("DELETE", url`api/skills/${name}`);
    toast(`Archived ${name}.`);
    location.hash = route("archive");
  }

  const [tab, content] =
    view === "history"
      ? ["History", await versions(skill, Number(detail))]
      : view === "evidence"
        ? ["Evidence", await evidence(skill)]
        : ["Edit", editor(skill, detail)];
  const isReadOnly = ["built_in", "external"].includes(skill.source);
  return [
    heading(skill.name, {
      back: ["Skills", route("skills")],
      about: h("span", { class: "row" }, skill.description, skillBadges(skill)),
      actions: !isReadOnly && [button(skill.pinned ? "Unpin" : "Pin", pin), button("Archive", archive)],
    }),
    tabs(tab, [
      ["Edit", route("skill", name)],
      ["History", route("skill", name, "history")],
      ["Evidence", route("skill", name, "evidence")],
    ]),
    skill.unavailable && notice(`The agent is not offered this skill: ${skill.unavailable}`, "accent"),
    isReadOnly && tab === "Edit" && notice("This skill is read-only. Saving makes a copy that takes its place."),
    content,
  ];
}
