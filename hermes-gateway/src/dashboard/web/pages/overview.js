import { get, isRefusal, url } from "../lib/api.js";
import { chart } from "../lib/chart.js";
import { h, route } from "../lib/dom.js";
import { count, dollars, number, short } from "../lib/format.js";
import { figures, heading, notice, tabs } from "../lib/widgets.js";

/** @import { Visit } from "../lib/dom.js" */

const PERIODS = [7, 30, 90];

/** @param {Visit} visit */
export async function overview({ path }) {
  const period = PERIODS.find((days) => `${days}` === path[0]) ?? 30;
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const [stats, proposals] = await Promise.all([
    get(url`api/stats?days=${period}&time_zone=${zone}`).catch((error) => {
      // The server may not know the browser's name for its zone.
      if (isRefusal(error, "invalid_request")) return get(url`api/stats?days=${period}`);
      throw error;
    }),
    get("api/proposals").catch(() => ({ data: [] })),
  ]);
  /** @type {any[]} */
  const days = stats.data;
  const dates = days.map((day) => day.date);
  /** @type {(field: string) => number[]} */
  const daily = (field) => days.map((day) => day[field]);
  /** @param {string} field */
  const total = (field) => daily(field).reduce((sum, value) => sum + value, 0);
  const [waiting, unpriced] = [proposals.data.length, total("unpriced_sessions")];
  return [
    heading("Overview", { about: "What the agent has used and learnt." }),
    tabs(`${period} days`, PERIODS.map((days) => [`${days} days`, route("overview", days)])),
    waiting > 0 && notice([`${count(waiting, "change")} to skills ${waiting === 1 ? "waits" : "wait"} for you. `, h("a", { href: route("proposals") }, "Review")], "accent"),
    figures([
      ["Sessions", number(total("sessions"))],
      ["Tokens", short(total("input_tokens") + total("output_tokens"))],
      ["Cost", unpriced > 0 && total("cost_usd") === 0 ? "Unknown" : dollars(total("cost_usd"))],
      ["Skills learnt", number(total("skills_learnt"))],
    ]),
    h(
      "div",
      { class: "columns" },
      chart("Tokens", dates, [["input", daily("input_tokens")], ["output", daily("output_tokens")]], short, 1000),
      chart("Cost", dates, [["spent", daily("cost_usd")]], dollars, 0.02),
      chart("Skills", dates, [["learnt", daily("skills_learnt")], ["improved", daily("skills_improved")]], number, 2),
      chart("Sessions", dates, [["active", daily("sessions")]], number, 2),
    ),
    h(
      "p",
      { class: "small muted" },
      "A session counts on the day of its last message.",
      unpriced > 0 && ` The cost leaves out ${count(unpriced, "session")} whose model has no known price.`,
    ),
  ];
}
