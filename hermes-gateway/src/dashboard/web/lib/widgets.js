// Small pieces that several pages use.

import { fill, h } from "./dom.js";
import { capitalised } from "./format.js";

/** @import { Child } from "./dom.js" */
/** @typedef {"" | "accent" | "good" | "bad" | "second"} Tone */

/** @param {unknown} error */
export const explain = (error) => capitalised(error instanceof Error ? error.message : `${error}`);

/**
 * @param {string} text
 * @param {Tone} tone
 */
export function toast(text, tone = "") {
  const element = h("div", { class: `toast ${tone}` }, text);
  document.getElementById("toasts")?.replaceChildren(element);
  setTimeout(() => element.remove(), tone === "bad" ? 15000 : 4000);
}

/**
 * A button that ignores clicks while `act` runs, and reports its failure. It is never `disabled`
 * meanwhile, as that would drop the keyboard's focus.
 * @param {Child} label
 * @param {() => unknown} act
 * @param {Parameters<typeof h>[1]} attributes
 */
export function button(label, act, attributes = {}) {
  const element = h("button", { type: "button", ...attributes }, label);
  element.addEventListener("click", async (event) => {
    event.preventDefault();
    if (element.ariaDisabled) return;
    element.ariaDisabled = "true";
    try {
      await act();
    } catch (error) {
      toast(explain(error), "bad");
    }
    element.ariaDisabled = null;
  });
  return element;
}

/**
 * @param {string} title
 * @param {{ about?: Child, actions?: Child, back?: [string, string] }} more
 */
export const heading = (title, { about, actions, back } = {}) =>
  h(
    "header",
    { class: "heading" },
    h(
      "div",
      {},
      back && h("a", { class: "back", href: back[1] }, `← ${back[0]}`),
      h("h1", {}, title),
      about && h("p", { class: "muted" }, about),
    ),
    actions && h("div", { class: "row" }, actions),
  );

/**
 * @param {string} text
 * @param {Tone} tone
 */
export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);

/**
 * @param {Child} text
 * @param {Tone} tone
 */
export const notice = (text, tone = "") => h("p", { class: `notice ${tone}`, role: tone === "bad" && "alert" }, text);

/**
 * @param {string} title
 * @param {Child} hint
 */
export const empty = (title, hint) => h("div", { class: "empty" }, h("strong", {}, title), h("p", { class: "muted" }, hint));

/** @param {Node[]} entries */
export const list = (entries) => h("ul", { class: "card list" }, entries.map((entry) => h("li", {}, entry)));

/**
 * @param {string} current
 * @param {[name: string, href: string, extra?: Child][]} all
 */
export const tabs = (current, all) =>
  h(
    "nav",
    { class: "tabs", "aria-label": "Sections" },
    all.map(([name, href, extra]) => h("a", { href, "aria-current": name === current && "page" }, name, extra)),
  );

/** @param {[string, Child][]} pairs Those with no value are left out. */
export const facts = (pairs) =>
  h("dl", { class: "facts" }, pairs.map(([name, value]) => value && h("div", {}, h("dt", {}, name), h("dd", {}, value))).flat());

/** @param {[string, string][]} pairs */
export const figures = (pairs) =>
  h("dl", { class: "figures" }, pairs.map(([name, value]) => h("div", { class: "card" }, h("dt", {}, name), h("dd", {}, value))));

/**
 * @param {string[]} columns
 * @param {Child[][]} rows
 */
export const table = (columns, rows) =>
  h(
    "div",
    { class: "scrolls" },
    h(
      "table",
      {},
      h("thead", {}, h("tr", {}, columns.map((name) => h("th", { scope: "col" }, name)))),
      h("tbody", {}, rows.map((cells) => h("tr", {}, cells.map((cell) => h("td", {}, cell))))),
    ),
  );

/**
 * A function that, once the calls pause, fills `target` with what `load` gives. An answer that a
 * later call has overtaken is dropped.
 * @param {Element} target
 * @param {() => Promise<Child>} load
 */
export function live(target, load) {
  let latest = 0;
  return async () => {
    const mine = ++latest;
    await new Promise((resolve) => setTimeout(resolve, 200));
    if (mine !== latest) return;
    const content = await load().catch((error) => notice(explain(error), "bad"));
    if (mine === latest) fill(target, content);
  };
}

/**
 * A search field and its results. The words are kept in the address, so that Back returns to them.
 * @param {string} label
 * @param {URLSearchParams} query
 * @param {(words: string) => Promise<Child>} find
 */
export async function searchable(label, query, find) {
  const field = h("input", { type: "search", placeholder: label, "aria-label": label, maxlength: 500, value: query.get("q") ?? "" });
  const results = h("div", { class: "stack" }, await find(field.value.trim()));
  const update = live(results, () => find(field.value.trim()));
  field.addEventListener("input", () => {
    const words = field.value && `?${new URLSearchParams({ q: field.value })}`;
    history.replaceState(null, "", location.hash.split("?")[0] + words);
    update();
  });
  return [field, results];
}
