import { get, send } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { editing } from "../lib/draft.js";
import { capitalised, number } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { button, explain, heading, notice, toast } from "../lib/widgets.js";

const SEPARATOR = "\n§\n";
/** The share of the limit at which the agent merges notes. */
const MERGED_AT = 0.8;

/**
 * What either side added, and what neither removed. A note that both rewrote is kept in both forms.
 * @param {string[]} texts The common base, theirs and mine.
 */
function merge(...texts) {
  const [base, theirs, mine] = texts.map((text) => text.split(SEPARATOR).filter(Boolean));
  /** @param {string} note */
  const stays = (note) => !base.includes(note) || (theirs.includes(note) && mine.includes(note));
  return [...new Set([...mine, ...theirs])].filter(stays).join(SEPARATOR);
}

/**
 * @param {string} title
 * @param {string} about
 * @param {string} path
 */
async function notebook(title, about, path) {
  /** @type {{ text: string, revision: string, limit: number, warnings: string[] }} */
  const stored = await get(path);
  const { limit } = stored;
  if (limit === 0) return notice(`${title}: turned off in the config.`);
  const level = h("div", {});
  const meter = h("div", { class: "meter", role: "meter", "aria-label": `${title}: space used`, "aria-valuemax": limit }, level);
  const [amount, entries] = [h("p", { class: "small muted" }), h("div", { class: "stack tight" })];
  const read = () => [...entries.querySelectorAll("textarea")].map((field) => field.value.trim()).filter(Boolean).join(SEPARATOR);

  function measure() {
    const used = [...read()].length;
    level.style.width = `${Math.min(100, (100 * used) / limit)}%`;
    level.className = used > limit ? "bad" : used >= MERGED_AT * limit ? "accent" : "";
    meter.ariaValueNow = `${Math.min(used, limit)}`;
    fill(amount, `${number(used)} of ${number(limit)} characters · ${Math.round((100 * used) / limit)}%`, used > limit && " · over the limit");
  }

  /** @param {string} text */
  function entry(text) {
    /** @type {() => void} */
    const remove = () => (row.remove(), add.focus(), edited());
    const row = h(
      "div",
      { class: "note" },
      h("textarea", { rows: 2, "aria-label": "Note", placeholder: "One lasting fact", oninput: edited }, text),
      button(icon("remove"), remove, { class: "quiet", "aria-label": "Remove this note", title: "Remove" }),
    );
    return row;
  }

  function edited() {
    measure();
    changed();
  }

  const add = button([icon("add"), "Add a note"], () => entries.appendChild(entry("")).querySelector("textarea")?.focus());
  const { changed, problem, controls, onkeydown } = editing({
    key: path,
    stored,
    read,
    merge,
    show: (text) => (fill(entries, text.split(SEPARATOR).map(entry)), measure()),
    load: () => get(path),
    save: (edit) => send("PUT", path, edit),
    saved: () => toast("Saved. New sessions get these notes."),
  });
  return h(
    "section",
    { class: "card stack", "aria-label": title, onkeydown },
    h("div", {}, h("h2", {}, title), h("p", { class: "small muted" }, about)),
    h("div", { class: "stack tight" }, meter, amount),
    stored.warnings.map((text) => notice(capitalised(text), "accent")),
    entries,
    problem,
    h("div", { class: "row apart" }, controls, add),
  );
}

export async function notes() {
  const notebooks = [
    notebook("About you", "Private to your own sessions.", "api/notes/user"),
    notebook("Shared", "Read in every user's sessions.", "api/notes/memory"),
  ];
  return [
    heading("Notes", { about: "What the agent knows at the start of every session." }),
    h("div", { class: "columns" }, await Promise.all(notebooks.map((one) => one.catch((error) => notice(explain(error), "bad"))))),
  ];
}
