// A chart of samples over time. A pointer or the arrow keys read out one sample in its legend.

import { el, fill, svg } from "./dom.mjs";
import { clock } from "./format.mjs";

/**
 * @typedef {{label: string, colour: string, of: (sample: Sample) => number | undefined}} Series
 * @typedef {object} Design
 * @property {string} title
 * @property {Series[]} series
 * @property {(value: number) => string} format
 * @property {boolean} [stacked]
 * @property {boolean} [whole] its values are counts
 * @property {boolean} [own] they are one replica's
 * @typedef {{x: (at: number) => number, y: (value: number) => number}} Scale
 */

const MARGIN = { left: 46, right: 4, top: 8, bottom: 20 };
const SPANS_MS = [60_000, 120_000, 240_000, 600_000];

/**
 * A round number from `peak` up, whose half is round too.
 * @param {number} peak
 * @param {boolean} [whole]
 */
function axisTop(peak, whole) {
  const least = Math.max(peak, whole ? 2 : 0.001);
  const unit = 10 ** Math.floor(Math.log10(least));
  return unit * ([1, 2, 4, 6, 8].find((step) => step * unit >= least) ?? 10);
}

/** @param {number} ms */
const ago = (ms) => (!ms ? "now" : ms % 60_000 ? `−${ms / 1000} s` : `−${ms / 60_000} min`);

export class Chart {
  /** @type {Sample[]} */
  #samples = [];
  /** @type {number | undefined} the time of the sample that is read out */
  #chosen;
  #design;
  #legend = el("div", { class: "legend" });
  #plot = svg("svg", { role: "img", tabindex: 0 });

  /** @param {Design} design */
  constructor(design) {
    this.#design = design;
    const own = design.own && el("span", { class: "own" }, "one replica");
    const header = el("header", {}, el("h2", {}, design.title), own, this.#legend);
    this.element = el("section", { class: "card chart" }, header, this.#plot);
    new ResizeObserver(() => this.#draw()).observe(this.#plot);
    this.#plot.addEventListener("pointermove", (event) => this.#point(event.clientX));
    this.#plot.addEventListener("keydown", (event) => this.#step(event.key));
    this.#plot.addEventListener("pointerleave", () => this.#choose(undefined));
    this.#plot.addEventListener("blur", () => this.#choose(undefined));
  }

  /** @param {Sample[]} samples */
  show(samples) {
    this.#samples = samples;
    this.#draw();
  }

  /** @param {Sample | undefined} sample */
  #choose(sample) {
    this.#chosen = sample?.at;
    this.#draw();
  }

  /** @param {number} clientX */
  #point(clientX) {
    const { x } = this.#layout();
    const left = clientX - this.#plot.getBoundingClientRect().left;
    const distance = (/** @type {Sample} */ sample) => Math.abs(x(sample.at) - left);
    this.#choose([...this.#samples].sort((a, b) => distance(a) - distance(b))[0]);
  }

  /** @param {string} key */
  #step(key) {
    if (key !== "ArrowLeft" && key !== "ArrowRight") return;
    const index = this.#samples.findIndex((sample) => sample.at === this.#chosen);
    const next = index < 0 ? -1 : Math.max(index + (key === "ArrowLeft" ? -1 : 1), 0);
    this.#choose(this.#samples.at(next));
  }

  /**
   * @param {Sample} sample
   * @param {number} layers how many of the series to count
   */
  #height(sample, layers) {
    const values = this.#design.series.slice(0, layers).map((series) => series.of(sample) ?? 0);
    return this.#design.stacked ? values.reduce((a, b) => a + b, 0) : Math.max(...values);
  }

  #layout() {
    const { width, height } = this.#plot.getBoundingClientRect();
    const end = this.#samples.at(-1)?.at ?? 0;
    const covered = end - (this.#samples[0]?.at ?? 0);
    const span = SPANS_MS.find((one) => one >= covered) ?? Math.max(...SPANS_MS);
    const peak = Math.max(0, ...this.#samples.map((sample) => this.#height(sample, Infinity)));
    const top = axisTop(peak, this.#design.whole);
    const [right, bottom] = [width - MARGIN.right, height - MARGIN.bottom];
    /** @type {Scale} */
    const scale = {
      x: (at) => right - Math.min((end - at) / span, 1) * (right - MARGIN.left),
      y: (value) => bottom - (value / top) * (bottom - MARGIN.top),
    };
    return { ...scale, end, span, peak, top, right, bottom };
  }

  /**
   * @param {number} layer
   * @param {Scale} scale
   */
  #area(layer, { x, y }) {
    const edge = (/** @type {number} */ layers) =>
      this.#samples.map((sample) => `${x(sample.at)},${y(this.#height(sample, layers))}`);
    const points = [...edge(layer + 1), ...edge(layer).reverse()].join(" ");
    return svg("polygon", { class: `area ${this.#design.series[layer].colour}`, points });
  }

  /**
   * It breaks where nothing was measured, and a value with no neighbour is a dot.
   * @param {Series} series
   * @param {Scale} scale
   */
  #line(series, { x, y }) {
    const values = this.#samples.map(series.of);
    let [line, dots] = ["", ""];
    values.forEach((value, i) => {
      if (value === undefined) return;
      const point = `${x(this.#samples[i].at)},${y(value)}`;
      if (values[i - 1] !== undefined) line += `L${point}`;
      else if (values[i + 1] !== undefined) line += `M${point}`;
      else dots += `M${point}h0`;
    });
    const paths = [
      svg("path", { class: "line", d: line }),
      svg("path", { class: "line dots", d: dots }),
    ];
    return svg("g", { class: series.colour }, ...paths);
  }

  /** @param {Sample | undefined} chosen */
  #drawLegend(chosen) {
    const { series, format, stacked } = this.#design;
    // Six keys with their values would not fit in a line.
    const shown = series.filter((one) => !stacked || this.#samples.some(one.of));
    const keys = shown.map(({ label, colour, of }) => {
      const value = chosen && of(chosen);
      const reading = value === undefined ? "" : ` ${format(value)}`;
      return el("span", { class: `key ${colour}` }, label + reading);
    });
    fill(this.#legend, chosen && el("span", {}, clock(chosen.at)), ...keys);
  }

  #draw() {
    const { title, series, format, stacked } = this.#design;
    const layout = this.#layout();
    const { x, y, end, span, peak, top, right, bottom } = layout;
    if (right <= MARGIN.left) return;
    const rules = [0, top / 2, top].flatMap((value) => [
      svg("path", { class: "rule", d: `M${MARGIN.left},${Math.round(y(value)) + 0.5}H${right}` }),
      svg("text", { x: MARGIN.left - 6, y: y(value) + 4, "text-anchor": "end" }, format(value)),
    ]);
    const times = ["end", "middle", "start"].map((anchor, i) => {
      const back = (span * i) / 2;
      return svg("text", { x: x(end - back), y: bottom + 16, "text-anchor": anchor }, ago(back));
    });
    const marks = series.map((one, i) =>
      stacked ? this.#area(i, layout) : this.#line(one, layout),
    );
    const chosen = this.#samples.find((sample) => sample.at === this.#chosen);
    const cursor = chosen && svg("path", { class: "cursor", d: `M${x(chosen.at)},0V${bottom}` });
    const measured = this.#samples.some((sample) => series[0].of(sample) !== undefined);
    const middle = { x: x(end - span / 2), y: y(top * 0.7), "text-anchor": "middle" };
    const blank = !measured && svg("text", middle, "No calls in this time");
    fill(this.#plot, ...rules, ...times, ...marks.reverse(), cursor, blank);
    this.#plot.ariaLabel = `${title}: at most ${format(peak)} in the last ${span / 60_000} min`;
    this.#drawLegend(chosen);
  }
}
