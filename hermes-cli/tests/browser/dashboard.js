// Uses the dashboard in Chromium. `tests/it/dashboard.rs` starts it, and scripts the model.
// Usage: node dashboard.js URL PASSWORD HERMES_HOME

import assert from "node:assert/strict";
import { appendFileSync, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { merge } from "../../../hermes-gateway/src/dashboard/web/lib/diff.js";
import { launch } from "./browser.js";

const [address, password, home] = process.argv.slice(2);
const MARKUP = '<img src="x" onerror="document.title=1"><b>bold</b>';
const SKILL = `${home}/skills/brew-tea/SKILL.md`;

const browser = await launch();
const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
page.setDefaultTimeout(90_000);
/** @type {string[]} */
const faults = [];
page.on("pageerror", (error) => faults.push(`${error.stack}`));
page.on("request", (request) => request.url().startsWith(address) || faults.push(request.url()));
page.on("console", (message) => {
  // The refusals that the steps ask for are logged too.
  if (message.type() === "error" && !/status of 4\d\d/.test(message.text())) faults.push(message.text());
});

/** @param {string} name */
const press = (name) => page.getByRole("button", { name, exact: true }).first().click();
/** @param {string} name */
const follow = (name) => page.getByRole("link", { name }).first().click();
/** @param {string} text */
const see = (text) => page.getByText(text).filter({ visible: true }).first().waitFor();
/** @param {string} path */
const read = (path) => readFileSync(path, "utf8");
const source = page.getByRole("textbox", { name: "SKILL.md" });
const notes = page.getByRole("region", { name: "About you" });

/** @param {string} route */
async function open(route) {
  await page.goto(`${address}#/${route}`);
  await page.reload();
  await page.locator("main:not([aria-busy]) h1").waitFor();
}

/** @type {(old: string, now: string) => Promise<void>} */
const edit = async (old, now) => source.fill((await source.inputValue()).replace(old, now));

/** @param {string} text */
async function say(text) {
  await page.getByRole("button", { name: "Send" }).waitFor();
  await page.getByLabel("Message").fill(text);
  await page.keyboard.press("Enter");
}

/** @param {string} text */
async function ask(text) {
  await open("chat");
  await say(text);
}

const steps = {
  async "log in by keyboard"() {
    await page.goto(address);
    await page.getByLabel("Password").waitFor();
    await page.keyboard.type("not the password\n");
    await see("That is not the password");
    await page.keyboard.type(`${password}\n`);
    await see("Skills learnt");
  },

  async "create a skill"() {
    await follow("Skills");
    await follow("New skill");
    await page.getByLabel("Name").fill("Brew Tea");
    await see("cannot be a");
    await page.getByLabel("Name").fill("brew-tea");
    await page.getByLabel("Description").fill("Use when: making tea");
    await source.fill(`${await source.inputValue()}# Tea\n\nWarm the pot.\n\nAdd leaves.\n\nWait.\n`);
    await see("The skill is valid");
    await page.getByRole("heading", { name: "Tea", exact: true }).waitFor();
    await press("Create skill");
    await page.getByRole("heading", { name: "brew-tea" }).waitFor();
    assert.match(read(SKILL), /Warm the pot/);
  },

  async "edit it, and see a new chat load the edit"() {
    await edit("Warm", "Chill");
    await page.reload();
    await see("Not saved yet");
    await source.press("Control+s");
    await see("Saved.");
    await ask("tea please");
    await see("The skill says: Chill the pot.");
  },

  async "roll it back, and see a new chat load that"() {
    await open("skill/brew-tea/history");
    await page.locator("ins", { hasText: "Chill the pot." }).waitFor();
    await follow("Version 1");
    await press("Roll back to this version");
    await see("Version 3");
    await ask("tea please");
    await see("The skill says: Warm the pot.");
    await page.getByRole("button", { name: "Send" }).waitFor();
    await open("skill/brew-tea/evidence");
    assert.equal(await page.getByText("finished", { exact: true }).count(), 2);
  },

  async "a collision in a skill loses neither edit"() {
    await open("skill/brew-tea");
    await edit("Wait.", "Wait four minutes.");
    writeFileSync(SKILL, read(SKILL).replace("Add leaves.", "Add two spoons."));
    await press("Save");
    await see("Conflict");
    assert.doesNotMatch(read(SKILL), /four minutes/);
    await press("Keep both changes");
    await see("Saved.");
    assert.match(read(SKILL), /two spoons[^]*four minutes/);
  },

  async "a collision with the agent's note loses neither"() {
    const chat = await browser.newPage({ storageState: await page.context().storageState() });
    await open("notes");
    await notes.getByRole("button", { name: "Add a note" }).click();
    await page.keyboard.type("Lives in Leeds");
    await chat.goto(`${address}#/chat`);
    await chat.getByLabel("Message").fill("remember my cat", { timeout: 90_000 });
    await chat.keyboard.press("Enter");
    await chat.getByText("Done.").waitFor({ timeout: 90_000 });
    await chat.close();
    await notes.getByRole("button", { name: "Save" }).click();
    await page.locator("ins", { hasText: "Has a cat" }).waitFor();
    await press("Keep both changes");
    await see("Saved.");
    const saved = read(`${home}/memories/USER.md`).trim();
    assert.deepEqual(saved.split("\n§\n").slice(1).sort(), ["Has a cat", "Lives in Leeds"]);
    assert.equal(await notes.getByRole("meter").getAttribute("aria-valuenow"), `${saved.length}`);
  },

  async "reject one proposal and accept another"() {
    for (const verdict of ["Reject", "Accept"]) {
      await ask("improve it");
      await see("Done.");
      await open("proposals");
      await press(verdict);
      await see("Nothing waits for you");
      assert.equal(read(SKILL).includes("Scald the pot"), verdict === "Accept");
    }
  },

  async "archive and restore"() {
    await open("skills");
    await page.getByRole("searchbox").fill("brew");
    await page.getByText("daily-summary").waitFor({ state: "detached" });
    await follow("brew-tea");
    await press("Archive");
    await page.getByRole("button", { name: "Restore brew-tea" }).waitFor();
    assert(!existsSync(SKILL));
    await press("Restore brew-tea");
    await see("The archive is empty");
    assert(existsSync(SKILL));
  },

  async "an approval outlasts the page, and a turn can be stopped"() {
    mkdirSync(`${home}/../work/build`);
    await ask("clean up");
    await see("Needs your approval");
    await page.reload();
    await press("Allow once");
    await see("Done.");
    assert.equal(await page.getByText("clean up").count(), 1);
    assert(!existsSync(`${home}/../work/build`));
    await say("stall");
    await see("Let me think");
    await press("Stop");
    await see("Stopped.");
  },

  async "markup shows as text"() {
    await ask(`echo lighthouse ${MARKUP} [link](javascript:void(0)) ![picture](https://example.com/a.png)`);
    await page.locator(".prose:not(.plain)", { hasText: MARKUP }).waitFor();
    assert.equal(await page.locator("main a[href^=javascript]").count(), 0);
    await open("sessions");
    await page.getByRole("searchbox").fill("lighthouse");
    await page.locator("mark").first().click();
    await page.locator(".found").waitFor();
    for (const route of [page.url().split("#/")[1], "sessions", "skills", "skill/markup", "skill/markup/history", "notes", "jobs"]) {
      await open(route);
      assert((await page.locator("main").textContent())?.includes(MARKUP), route);
      assert.equal(await page.locator("main :is(img, b)").count(), 0, route);
    }
  },

  async "a job shows its next run and its output, and pauses"() {
    await open("jobs");
    await see("Next run");
    await see("Hello from the model.");
    await press("Pause");
    await page.getByRole("button", { name: "Resume" }).waitFor();
  },

  async "reload the config"() {
    const config = read(`${home}/config.yaml`);
    appendFileSync(`${home}/config.yaml`, "agent: [");
    await press("Reload config");
    await see("config.yaml");
    writeFileSync(`${home}/config.yaml`, config.replace("test-model", "other-model"));
    await press("Reload config");
    await see("The config was read again");
    await ask("model?");
    await see("I am other-model.");
  },

  async "every page fits a phone"() {
    await page.setViewportSize({ width: 360, height: 740 });
    const chat = page.url().split("#/")[1];
    const skill = ["", "/history", "/evidence"].map((view) => `skill/brew-tea${view}`);
    for (const route of ["overview", chat, chat.replace("chat", "session"), "skills", ...skill, "new-skill", "proposals", "archive", "notes", "sessions", "jobs"]) {
      await open(route);
      assert.equal(await page.getByText("could not be shown").count(), 0, route);
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360, route);
    }
  },

  async "log out"() {
    await press("Log out");
    await page.getByLabel("Password").waitFor();
  },

  "merging keeps each side's change, or says that it cannot"() {
    let seed = 1;
    /** @param {number} below */
    const random = (below) => (seed = (seed * 48271) % 2147483647) % below;
    const text = () => Array.from({ length: 1 + random(8) }, () => "abc"[random(3)]).join("\n");
    for (let round = 0; round < 2000; round++) {
      const [base, edited] = [text(), text()];
      assert.deepEqual([merge(base, edited, base), merge(base, base, edited), merge(base, edited, edited)], [edited, edited, edited]);
    }
    assert.equal(merge("a\nb\nc", "A\nb\nc", "a\nb"), "A\nb");
    assert.equal(merge("a\nb", "a\nB", "a\nbb"), null);
  },
};

try {
  for (const [name, step] of Object.entries(steps)) {
    console.log(name);
    await step();
    assert.deepEqual(faults, []);
  }
} catch (error) {
  console.error(faults, await page.locator("body").innerText());
  throw error;
} finally {
  await browser.close();
}
