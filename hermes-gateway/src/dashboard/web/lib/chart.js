// A chart of stacked bars, one for each day.

import { fill, h } from "./dom.js";
import { day } from "./format.js";

/**
 * The least round number that is no less than `value`, and whose half is round too.
 * @param {number} value
 */
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}

/**
 * The pointer and the arrow keys choose a day, whose values are then spelt out.
 * @param {string} title
 * @param {string[]} dates
 * @param {[name: string, values: number[]][]} series
 * @param {(value: number) => string} format
 * @param {number} least The lowest that the top of the scale may be.
 */
export function chart(title, dates, series, format, least) {
  const totals = dates.map((_, at) => series.reduce((sum, [, values]) => sum + values[at], 0));
  const top = ceiling(Math.max(least, ...totals));
  const bars = dates.map((_, at) => {
    const parts = series.map(([, values], index) => {
      const part = h("div", { class: `series-${index}` });
      part.style.height = `${(100 * values[at]) / top}%`;
      return values[at] > 0 && part;
    });
    return h("div", { class: "bar", onpointerenter: () => choose(at) }, parts);
  });
  const readout = h("p", { class: "row small muted", "aria-live": "polite" });
  let chosen = -1;

  /** @param {number} at A day, or -1 for the whole period. */
  function choose(at) {
    chosen = at;
    bars.forEach((bar, index) => bar.classList.toggle("chosen", index === at));
    const keys = series.map(([name, values], index) => {
      const value = values[at] ?? values.reduce((sum, each) => sum + each, 0);
      return h("span", { class: `key series-${index}` }, `${format(value)} ${name}`);
    });
    fill(readout, at >= 0 && h("strong", {}, day(dates[at])), keys);
  }
  choose(-1);

  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (step) choose((chosen + step + dates.length) % dates.length);
  }
  const plot = h(
    "div",
    {
      class: "bars",
      tabindex: 0,
      role: "img",
      "aria-label": `${title}. The arrow keys choose a day.`,
      onkeydown,
      onfocus: () => chosen < 0 && choose(dates.length - 1),
      onblur: () => choose(-1),
      onmouseleave: () => choose(-1),
    },
    bars,
  );
  const ends = [0, (dates.length - 1) >> 1, dates.length - 1];
  return h(
    "section",
    { class: "card stack" },
    h("div", { class: "row apart" }, h("h2", {}, title), readout),
    h(
      "div",
      { class: "chart" },
      h("div", { class: "scale", "aria-hidden": "true" }, [top, top / 2, 0].map((value) => h("span", {}, format(value)))),
      plot,
      h("div", { class: "dates", "aria-hidden": "true" }, ends.map((at) => h("span", {}, day(dates[at])))),
    ),
  );
}
