// Showing differences, and joining two edits of one text.

import { h } from "./dom.js";

/** Between longer texts, all that lies between the first and the last difference is one change. */
const MAX_CELLS = 4_000_000;
const CONTEXT = 2;

/** @typedef {{ from: number, to: number, lines: string[] }} Change Old lines, and what replaces them. */

/**
 * By the longest common subsequence.
 * @param {string[]} old
 * @param {string[]} now
 * @returns {Change[]}
 */
function changes(old, now) {
  let [start, oldEnd, nowEnd] = [0, old.length, now.length];
  while (start < Math.min(oldEnd, nowEnd) && old[start] === now[start]) start++;
  while (start < Math.min(oldEnd, nowEnd) && old[oldEnd - 1] === now[nowEnd - 1]) oldEnd--, nowEnd--;
  const [a, b] = [old.slice(start, oldEnd), now.slice(start, nowEnd)];
  if (a.length * b.length > MAX_CELLS) return [{ from: start, to: oldEnd, lines: b }];

  const common = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      common[i][j] = a[i] === b[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  /** @type {Change[]} */
  const found = [];
  for (let i = 0, j = 0; i < a.length || j < b.length; ) {
    if (a[i] === b[j]) {
      i++, j++;
      continue;
    }
    if (found.at(-1)?.to !== start + i) found.push({ from: start + i, to: start + i, lines: [] });
    const change = found[found.length - 1];
    if (j === b.length || (i < a.length && common[i + 1][j] >= common[i][j + 1])) change.to = start + ++i;
    else change.lines.push(b[j++]);
  }
  return found;
}

/**
 * `base` with both edits, or null if they change the same lines differently.
 * @param {string} base
 * @param {string} theirs
 * @param {string} mine
 */
export function merge(base, theirs, mine) {
  const lines = base.split("\n");
  const all = [theirs, mine].flatMap((text) => changes(lines, text.split("\n")));
  all.sort((a, b) => a.from - b.from || a.to - b.to);
  const pieces = [];
  let at = 0;
  for (const [index, change] of all.entries()) {
    if (JSON.stringify(change) === JSON.stringify(all[index - 1])) continue;
    if (change.from < at) return null;
    pieces.push(lines.slice(at, change.from), change.lines);
    at = change.to;
  }
  return [...pieces, lines.slice(at)].flat().join("\n");
}

/**
 * @param {string} old
 * @param {string} now
 */
export function diffBetween(old, now) {
  const lines = old.split("\n");
  const all = changes(lines, now.split("\n"));
  const shown = [];
  let at = 0;
  /** @type {(from: number, to: number, mark: string) => string[]} */
  const marked = (from, to, mark) => lines.slice(from, to).map((line) => mark + line);
  for (const [index, { from, to, lines: added }] of all.entries()) {
    const first = Math.max(at, from - CONTEXT);
    if (first > at) shown.push(["@@"]);
    at = Math.min(to + CONTEXT, all[index + 1]?.from ?? Infinity);
    shown.push(marked(first, from, " "), marked(from, to, "-"), added.map((line) => `+${line}`), marked(to, at, " "));
  }
  return h("pre", { class: "diff" }, shown.flat().map(diffLine));
}

/** @param {string} text A unified diff. */
export function unifiedDiff(text) {
  const lines = text.replace(/\n$/, "").split("\n");
  /** @param {number} at */
  const isHeader = (at) => lines[at]?.startsWith("--- ") && lines[at + 1]?.startsWith("+++ ") && lines[at + 2]?.startsWith("@@");
  const shown = lines.map((line, at) => {
    if (isHeader(at - 1)) return h("span", { class: "file" }, line.replace(/^\+\+\+ (b\/)?/, ""));
    return !isHeader(at) && !/^(@@ -[01][, ]|\\)/.test(line) && diffLine(line);
  });
  return h("pre", { class: "diff" }, shown);
}

/** @param {string} line */
function diffLine(line) {
  if (line.startsWith("@@")) return h("span", { class: "muted" }, "  ⋯");
  if (!/^[-+ ]/.test(line)) return h("span", {}, line);
  return h(line[0] === "+" ? "ins" : line[0] === "-" ? "del" : "span", {}, `${line[0]} ${line.slice(1)}`);
}
