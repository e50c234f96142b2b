import { get, send, url } from "../lib/api.js";
import { h, refresh, route } from "../lib/dom.js";
import { capitalised, dateTime, relative } from "../lib/format.js";
import { markdown } from "../lib/markdown.js";
import { badge, button, empty, facts, heading, notice, table, toast } from "../lib/widgets.js";

/** @import { Tone } from "../lib/widgets.js" */

/**
 * @typedef {object} Job
 * @property {string} id
 * @property {string} name
 * @property {string} prompt
 * @property {string | null} user
 * @property {string} schedule_display
 * @property {string} timezone
 * @property {string} state
 * @property {boolean} enabled
 * @property {string} deliver
 * @property {string[]} next_runs
 * @property {string | null} last_run_at
 * @property {string | null} last_error
 * @property {string | null} last_delivery_error
 * @property {string | null} problem
 */

/** @typedef {{ status: string, started_at: string, session_id: string | null, error: string | null, output: string | null }} Run */

/** @type {Record<string, Tone>} */
const TONES = { scheduled: "good", running: "accent", error: "bad" };
/** A scheduler that has not looked for this long has stopped. */
const SILENCE_MS = 5 * 60_000;

/** @param {Run} run */
const row = ({ started_at, session_id, status, error }) => [
  session_id ? h("a", { href: route("session", session_id) }, dateTime(started_at)) : dateTime(started_at),
  error ? `${status}: ${error}` : status,
];

/** @param {Job} job */
async function card(job) {
  /** @type {{ runs: Run[], last_output: Run | null }} */
  const { runs, last_output } = await get(url`api/jobs/${job.id}`).catch(() => ({ runs: [], last_output: null }));
  /** @type {(label: string, verb: string, done: string) => HTMLElement} */
  const action = (label, verb, done) =>
    button(label, async () => {
      await send("POST", url`api/jobs/${job.id}/${verb}`);
      toast(done);
      refresh();
    });
  // The stored output begins with the job's name and prompt, which the card has already.
  const output = last_output?.output?.replace(/^[^]*?\n## Response\n\n/, "");
  const [next, later] = job.next_runs;
  const problems = [job.problem, job.last_error, job.last_delivery_error && `Not delivered: ${job.last_delivery_error}`];
  return h(
    "section",
    { class: "card stack job" },
    h(
      "div",
      { class: "row apart" },
      h("div", { class: "row" }, h("h2", {}, job.name), badge(job.state, TONES[job.state]), job.user && badge(job.user, "second")),
      job.state !== "completed" &&
        h(
          "div",
          { class: "row" },
          job.enabled && action("Run now", "run", "It runs as soon as the scheduler looks."),
          job.enabled ? action("Pause", "pause", "Paused.") : action("Resume", "resume", "Resumed."),
        ),
    ),
    h("p", { class: "plain muted" }, job.prompt),
    facts([
      ["Schedule", [h("code", {}, job.schedule_display), ` ${job.timezone}`]],
      ["Next run", next && [`${dateTime(next)} (`, relative(next), ")"]],
      ["Then", later && dateTime(later)],
      ["Last run", job.last_run_at ? relative(job.last_run_at) : "Never"],
      ["Delivers to", job.deliver],
    ]),
    problems.map((text) => text && notice(capitalised(text), "bad")),
    output && h("details", { open: true }, h("summary", {}, "Last output"), h("div", { class: "output", tabindex: 0 }, markdown(output))),
    runs.length > 0 && h("details", {}, h("summary", {}, "Past runs"), table(["Started", "Result"], runs.map(row))),
  );
}

export async function jobs() {
  /** @type {{ jobs: Job[], last_tick_at: string | null }} */
  const { jobs, last_tick_at } = await get("api/jobs?include_disabled=true");
  const isIdle = last_tick_at === null || Date.now() - Date.parse(last_tick_at) > SILENCE_MS;
  const none = empty("No jobs", ["Ask for one in the ", h("a", { href: route("chat") }, "chat"), ", such as “every weekday at 8, sum up my open tasks”."]);
  return [
    heading("Jobs", { about: "What the agent does on a schedule. Dates are in your time zone." }),
    isIdle && jobs.some((job) => job.enabled) && notice(["No scheduler is running, so no job starts. Run ", h("code", {}, "hermes gateway run"), " on the server."], "accent"),
    jobs.length > 0 ? await Promise.all(jobs.map(card)) : none,
  ];
}
