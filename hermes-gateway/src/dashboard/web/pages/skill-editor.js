// Writing a skill, with a preview and the server's verdict beside the text.

import { get, send, url } from "../lib/api.js";
import { fill, h, route } from "../lib/dom.js";
import { editing } from "../lib/draft.js";
import { capitalised, number } from "../lib/format.js";
import { formatted, markdown } from "../lib/markdown.js";
import { button, empty, heading, live, notice, toast } from "../lib/widgets.js";

/** @import { Skill } from "./skills.js" */

const MAIN = "SKILL.md";
const FRONT_MATTER = /^---\n([^]*?)\n---(?:\n|$)/;
const TEMPLATE = "---\nname:\ndescription:\n---\n\n";

/**
 * The text beside its preview.
 * @param {string} path
 * @param {(content: string) => object | null} draft What to validate, if anything.
 */
function panes(path, draft) {
  const field = h("textarea", { class: "source", spellcheck: "false", autocapitalize: "off", "aria-label": path });
  const [preview, verdict] = [h("div", { class: "card preview" }), h("div", { class: "stack tight", "aria-live": "polite" })];
  const render = () => (path.endsWith(".md") ? markdown(field.value.replace(FRONT_MATTER, "")) : h("pre", {}, field.value));
  const updatePreview = live(preview, async () => {
    const rendered = render();
    await formatted();
    return field.value.replace(FRONT_MATTER, "").trim() ? rendered : h("p", { class: "muted" }, "Write the steps below the second --- line.");
  });
  const validate = live(verdict, async () => {
    const body = path === MAIN && draft(field.value);
    if (!body) return null;
    /** @type {{ problems: string[] }} */
    const { problems } = await send("POST", "api/skill-validation", body);
    return problems.length > 0 ? problems.map((text) => notice(capitalised(text), "accent")) : notice("The skill is valid.", "good");
  });
  const check = () => void (updatePreview(), validate());
  field.addEventListener("input", check);
  return {
    field,
    /** @param {string} text */
    show(text) {
      if (field.value !== text) field.value = text;
      fill(preview, render());
      check();
    },
    verdict,
    element: h(
      "div",
      { class: "columns" },
      h("section", { class: "stack tight" }, h("h2", { class: "small muted" }, path), field),
      h("section", { class: "stack tight" }, h("h2", { class: "small muted" }, "Preview"), preview),
    ),
  };
}

/**
 * @param {Skill} skill
 * @param {string} path
 */
export function editor(skill, path = MAIN) {
  const { name } = skill;
  /** @param {Skill} from */
  const textOf = (from) => (path === MAIN ? from.content : (from.files.find((file) => file.path === path)?.content ?? ""));
  const file = skill.files.find((file) => file.path === path);
  if (file?.content === null) {
    return h("div", { class: "stack" }, files(skill, path), empty("This file cannot be edited here", `It is binary or too large: ${number(file.size)} bytes.`));
  }
  const { field, show, verdict, element } = panes(path, (content) => ({ name, content, existing: true }));
  const reason = h("input", { class: "grow", placeholder: "Why? (optional, kept in the history)", "aria-label": "Reason", maxlength: 500 });
  const { changed, problem, controls, onkeydown } = editing({
    key: `skill/${name}/${path}`,
    stored: { text: textOf(skill), revision: skill.revision },
    read: () => field.value,
    show,
    async load() {
      const now = await get(url`api/skills/${name}`);
      return { text: textOf(now), revision: now.revision };
    },
    save: ({ text, revision }) => send("PUT", url`api/skills/${name}`, { path, content: text, revision, reason: reason.value }),
    saved() {
      toast("Saved. New sessions get this version.");
      reason.value = "";
    },
  });
  field.addEventListener("input", changed);
  return h("div", { class: "stack", onkeydown }, files(skill, path), element, verdict, problem, h("div", { class: "row" }, controls, reason));
}

/**
 * The choice of a skill's file, or of a new one.
 * @param {Skill} skill
 * @param {string} current
 */
function files(skill, current) {
  const paths = new Set([MAIN, ...skill.files.map((file) => file.path), current]);
  /** @param {string} path */
  const address = (path) => route("skill", skill.name, "edit", path);
  function add() {
    const path = prompt("The new file's path, such as references/notes.md or scripts/run.sh")?.trim();
    if (path) location.hash = address(path);
  }
  const links = [...paths].map((path) => h("a", { class: "file", href: address(path), "aria-current": path === current && "page" }, path));
  return h("nav", { class: "row", "aria-label": "Files" }, links, button("Add a file", add, { class: "quiet" }));
}

export async function newSkill() {
  /** @param {string} text */
  const nameIn = (text) => text.match(FRONT_MATTER)?.[1].match(/^name:[ \t]*["']?(.*?)["']?[ \t]*$/m)?.[1] ?? "";
  const name = h("input", { placeholder: "rotate-logs", maxlength: 64, autocapitalize: "off", spellcheck: "false" });
  const description = h("input", { placeholder: "When the agent should use it", maxlength: 1024 });
  const category = h("input", { placeholder: "Optional", autocapitalize: "off" });
  /** @param {string} content */
  const draft = (content) => ({ name: nameIn(content), category: category.value.trim(), content });
  const { field, show, verdict, element } = panes(MAIN, (content) => (content === TEMPLATE ? null : draft(content)));

  // The text is what counts. The first two fields are another way to write its front matter.
  function readFields() {
    name.value = nameIn(field.value);
    description.value = field.value.match(/^description:[ \t]*"?(.*?)"?$/m)?.[1].replace(/\\(.)/g, "$1") ?? "";
  }
  /**
   * @param {string} key
   * @param {string} value
   */
  function writeField(key, value) {
    const text = FRONT_MATTER.test(field.value) ? field.value : TEMPLATE + field.value;
    show(text.replace(new RegExp(`^${key}:.*$`, "m"), () => `${key}: ${value}`));
    changed();
  }

  let created = "";
  const { changed, problem, controls, onkeydown } = editing({
    key: "new-skill",
    label: "Create skill",
    stored: { text: TEMPLATE, revision: "" },
    read: () => field.value,
    show: (text) => (show(text), readFields()),
    load: async () => ({ text: TEMPLATE, revision: "" }),
    save: async ({ text }) => (created = (await send("POST", "api/skills", draft(text))).name),
    saved() {
      toast(`Created ${created}.`);
      location.hash = route("skill", created);
    },
  });
  field.addEventListener("input", () => (changed(), readFields()));
  name.addEventListener("input", () => writeField("name", name.value.trim()));
  description.addEventListener("input", () => writeField("description", JSON.stringify(description.value)));
  category.addEventListener("input", () => show(field.value));
  return [
    heading("New skill", { back: ["Skills", route("skills")] }),
    h(
      "div",
      { class: "stack", onkeydown },
      h("div", { class: "skill-fields" }, h("label", {}, "Name", name), h("label", {}, "Description", description), h("label", {}, "Category", category)),
      element,
      verdict,
      problem,
      controls,
    ),
  ];
}
