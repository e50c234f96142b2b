// Numbers and times as people read them.

import { h } from "./dom.js";

/** @param {number} value */
export const number = (value) => value.toLocaleString();

/** @param {number} value */
export const short = (value) => value.toLocaleString(undefined, { notation: "compact", maximumFractionDigits: 1 });

/** @param {number} usd */
export const dollars = (usd) => `$${usd.toFixed(usd > 0 && usd < 0.01 ? 4 : 2)}`;

/**
 * @param {number} value
 * @param {string} noun
 */
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {string} text */
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {number | string} time Seconds since 1970, or ISO 8601. */
const toDate = (time) => new Date(typeof time === "number" ? time * 1000 : time);

/** @param {number | string} time */
export const dateTime = (time) => toDate(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

/** @param {string} date As YYYY-MM-DD. */
export const day = (date) => new Date(`${date}T12:00`).toLocaleDateString(undefined, { month: "short", day: "numeric" });

/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const UNITS = [["year", 31557600], ["month", 2629800], ["day", 86400], ["hour", 3600], ["minute", 60]];

/**
 * Such as "3 hours ago", with the exact time as its title.
 * @param {number | string} time
 */
export function relative(time) {
  const seconds = (toDate(time).getTime() - Date.now()) / 1000;
  const unit = UNITS.find(([, length]) => Math.abs(seconds) >= length);
  const now = seconds > 5 ? "in under a minute" : "just now";
  const text = unit ? new Intl.RelativeTimeFormat("en").format(Math.round(seconds / unit[1]), unit[0]) : now;
  return h("time", { datetime: toDate(time).toJSON(), title: dateTime(time) }, text);
}
