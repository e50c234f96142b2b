// Editing a text that the agent may change meanwhile. Neither side's work is lost: a draft outlasts
// the page, and a save that collides is put to the user.

import { isRefusal } from "./api.js";
import { diffBetween, merge as mergeLines } from "./diff.js";
import { fill, h } from "./dom.js";
import { button, explain, notice } from "./widgets.js";

/** @typedef {{ text: string, revision: string }} Stored */

/**
 * @param {object} editor
 * @param {string} editor.key Names the text.
 * @param {Stored} editor.stored What the server has now.
 * @param {() => string} editor.read The text in the editor.
 * @param {(text: string) => void} editor.show
 * @param {() => Promise<Stored>} editor.load
 * @param {(edited: Stored) => Promise<unknown>} editor.save
 * @param {() => void} editor.saved
 * @param {string} [editor.label] Of the button that saves.
 * @param {typeof mergeLines} [editor.merge]
 */
export function editing({ key, stored, read, show, load, save, saved, label = "Save", merge = mergeLines }) {
  const slot = `hermes.draft:${location.pathname}:${key}`;
  /** @type {{ base: Stored, text: string } | null} */
  const draft = JSON.parse(sessionStorage.getItem(slot) ?? "null");
  let base = draft?.base ?? stored;
  // A field may change a text that it is given, such as its line ends.
  /** @param {string} text */
  const asShown = (text) => text.replace(/\r\n?/g, "\n");
  const problem = h("div", { class: "stack" });
  const state = h("span", { class: "small muted" });
  const discard = button("Discard", async () => start(await load()));
  const submit = button(label, attempt, { class: "primary" });

  function changed() {
    const isEdited = read() !== asShown(base.text);
    fill(state, isEdited && "Not saved yet");
    discard.hidden = !isEdited;
    try {
      if (isEdited) sessionStorage.setItem(slot, JSON.stringify({ base, text: read() }));
      else sessionStorage.removeItem(slot);
    } catch {
      fill(state, "Not saved, and too large to keep if you leave this page");
    }
  }

  /**
   * @param {Stored} from
   * @param {string} text
   */
  function start(from, text = from.text) {
    base = from;
    show(asShown(text));
    fill(problem);
    changed();
  }

  async function attempt() {
    const text = read();
    try {
      await save({ text, revision: base.revision });
      base = await load();
      if (read() === text) start(base);
      else changed();
      saved();
    } catch (error) {
      const theirs = isRefusal(error, "conflict") ? await load() : base;
      fill(problem, theirs.revision === base.revision ? notice(explain(error), "bad") : conflict(theirs));
      problem.querySelector("section")?.focus();
      problem.scrollIntoView({ block: "nearest" });
    }
  }

  /** @param {Stored} theirs */
  function conflict(theirs) {
    const merged = () => merge(asShown(base.text), asShown(theirs.text), read());
    const canMerge = merged() !== null;
    /** @param {string | null} text */
    const saveOver = (text) => {
      if (text !== null) start(theirs, text);
      return attempt();
    };
    return h(
      "section",
      { class: "card urgent stack", tabindex: -1, role: "alert" },
      h("h2", {}, "Conflict: this changed while you were editing"),
      h("p", { class: "muted" }, "Nothing was saved, and your text is still in the editor. The other change:"),
      theirs.text === base.text ? notice("It is in another file of the skill.") : diffBetween(asShown(base.text), asShown(theirs.text)),
      h(
        "div",
        { class: "row" },
        canMerge && button("Keep both changes", () => saveOver(merged()), { class: "primary" }),
        button("Overwrite with mine", () => saveOver(read())),
        button("Drop my changes", () => start(theirs)),
      ),
    );
  }

  start(base, draft?.text);
  return {
    /** Call it after each edit. */
    changed,
    problem,
    controls: h("div", { class: "row" }, submit, discard, state),
    /** @param {KeyboardEvent} event */
    onkeydown(event) {
      if (event.key !== "s" || !(event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      submit.click();
    },
  };
}
