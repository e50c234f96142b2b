// The frame around the pages, and the choice of a page by the address.

import { isLoggedIn, logOut, send } from "./lib/api.js";
import { fill, h, refresh, route } from "./lib/dom.js";
import { icon } from "./lib/icons.js";
import { formatted } from "./lib/markdown.js";
import { button, empty, explain, heading, notice, toast } from "./lib/widgets.js";
import { archive } from "./pages/archive.js";
import { chat } from "./pages/chat.js";
import { jobs } from "./pages/jobs.js";
import { login } from "./pages/login.js";
import { notes } from "./pages/notes.js";
import { overview } from "./pages/overview.js";
import { proposals } from "./pages/proposals.js";
import { session } from "./pages/session.js";
import { sessions } from "./pages/sessions.js";
import { newSkill } from "./pages/skill-editor.js";
import { skill } from "./pages/skill.js";
import { skills } from "./pages/skills.js";

/** @import { Child, Visit } from "./lib/dom.js" */
/** @import { IconName } from "./lib/icons.js" */

/** @type {[IconName, string][]} */
const SECTIONS = [
  ["overview", "Overview"],
  ["chat", "Chat"],
  ["skills", "Skills"],
  ["notes", "Notes"],
  ["sessions", "Sessions"],
  ["jobs", "Jobs"],
];

/** @type {Map<string, [section: IconName, page: (visit: Visit) => Promise<Child>]>} */
const PAGES = new Map([
  ["overview", ["overview", overview]],
  ["chat", ["chat", chat]],
  ["skills", ["skills", skills]],
  ["skill", ["skills", skill]],
  ["new-skill", ["skills", newSkill]],
  ["proposals", ["skills", proposals]],
  ["archive", ["skills", archive]],
  ["notes", ["notes", notes]],
  ["sessions", ["sessions", sessions]],
  ["session", ["sessions", session]],
  ["jobs", ["jobs", jobs]],
]);

const root = /** @type {HTMLElement} */ (document.getElementById("app"));
const main = h("main", { tabindex: -1 });
const links = SECTIONS.map(([name, label]) => h("a", { href: route(name) }, icon(name), label));
const shell = h(
  "div",
  { class: "shell" },
  button("Skip to the page", () => main.focus(), { class: "skip" }),
  h(
    "header",
    { class: "side" },
    h("div", { class: "brand" }, h("img", { src: "static/icon.svg", alt: "", width: 28, height: 28 }), "Hermes"),
    h("nav", { "aria-label": "Main" }, links),
    h(
      "div",
      { class: "tools" },
      tool("reload", "Reload config", reloadConfig),
      tool("theme", "Switch theme", switchTheme),
      tool("leave", "Log out", () => logOut().then(() => location.reload())),
    ),
  ),
  main,
);

/**
 * @param {IconName} name
 * @param {string} label
 * @param {() => unknown} act
 */
function tool(name, label, act) {
  return button([icon(name), h("span", {}, label)], act, { title: label });
}

async function reloadConfig() {
  await send("POST", "api/reload");
  toast("The config was read again. It applies from the next message on.");
}

/** Switching back to the system's theme goes back to following the system. */
function switchTheme() {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const other = (dataset.theme || system) === "dark" ? "light" : "dark";
  dataset.theme = other === system ? "" : other;
  localStorage.setItem("hermes.theme", dataset.theme);
}

let visit = new AbortController();

/** @param {{ moved: boolean }} why */
async function draw({ moved }) {
  visit.abort();
  const left = (visit = new AbortController()).signal;
  if (!isLoggedIn()) {
    document.title = "Log in · Hermes";
    fill(root, login());
    return root.querySelector("input")?.focus();
  }
  if (!shell.isConnected) fill(root, shell);
  const [address, query] = location.hash.slice(2).split("?");
  const [name, ...path] = address.split("/");
  const [section, page] = PAGES.get(name || "overview") ?? ["", missing];
  links.forEach((link, index) => (link.ariaCurrent = SECTIONS[index][0] === section ? "page" : null));

  main.ariaBusy = "true";
  let content;
  try {
    content = await page({ path: path.map(decodeURIComponent), query: new URLSearchParams(query), left });
    await formatted();
  } catch (error) {
    content = [heading("This page could not be shown"), notice(explain(error), "bad"), h("div", {}, button("Try again", refresh))];
  }
  if (left.aborted) return;
  fill(main, content);
  main.ariaBusy = null;
  document.title = `${main.querySelector("h1")?.textContent} · Hermes`;
  if (moved) scrollTo(0, 0);
  if (moved || document.activeElement === document.body) main.focus({ preventScroll: true });
  main.dispatchEvent(new Event("hermes:shown", { bubbles: true }));
}

const missing = async () => [heading("Not found"), empty("There is no such page", "Choose one from the menu.")];

addEventListener("hashchange", () => draw({ moved: true }));
addEventListener("hermes:refresh", () => draw({ moved: false }));
draw({ moved: true });
