// Plotly, loaded on first use, in the page's colours. Charts follow their container, the colour scheme and printing.

/** @import { Figure, Plotly, Zoom } from "./types" */
import { createErrorMessage, createLoadingState, h } from "./dom.js";

/** The width of a card's content on A4 or Letter paper. */
const PRINT_WIDTH = 660;
export const MARGIN = { l: 60, r: 16, t: 24, b: 46 };

const CONFIG = {
  displaylogo: false,
  showTips: false,
  doubleClick: "autosize",
  modeBarButtons: [["zoom2d", "pan2d", "autoScale2d"]],
};

/** @type {Promise<Plotly> | undefined} */
let library;

function loadPlotly() {
  library ??= new Promise((resolve, reject) => {
    const script = h("script", { src: "assets/plotly.js" });
    script.onload = script.onerror = () => {
      if (window.Plotly) return resolve(window.Plotly);
      library = undefined;
      script.remove();
      reject(new Error("The chart library could not be loaded."));
    };
    document.head.append(script);
  });
  return library;
}

/** Plotly reads tags in text, and `%{…}` in templates. @param {string} text */
export const escapePlotlyText = (text) => text.replace(/[&<>%]/g, (character) => `&#${character.charCodeAt(0)};`);

/** @param {string} name A custom property of the style sheet. */
export const getColour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** @param {string} text */
export const buildAxisTitle = (text) => ({ text: escapePlotlyText(text), standoff: 8, font: { size: 12 } });

/** @param {Figure["layout"]} layout @param {Zoom} zoom @param {number} width @param {number} height */
function applyTheme(layout, zoom, width, height) {
  const axis = { gridcolor: getColour("grid"), linecolor: getColour("border"), zeroline: false, ticklabelstandoff: 4 };
  /** @param {Zoom["xaxis"]} range */
  const zoomed = (range) => range && { range: [...range], autorange: false };
  const family = getComputedStyle(document.body).fontFamily;
  return {
    width,
    height,
    font: { family, size: 11, color: getColour("muted") },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    showlegend: false,
    hovermode: "closest",
    hoverlabel: { bgcolor: getColour("surface"), bordercolor: getColour("border"),
      font: { family, color: getColour("text") } },
    modebar: { bgcolor: getColour("surface"), color: getColour("muted"), activecolor: getColour("accent") },
    // On a touch screen a drag must scroll the page.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    ...layout,
    margin: { ...MARGIN, ...layout.margin },
    xaxis: { ...axis, showline: true, nticks: Math.floor(width / 75), ...layout.xaxis, ...zoomed(zoom.xaxis) },
    yaxis: { ...axis, ...layout.yaxis, ...zoomed(zoom.yaxis) },
  };
}

/** @type {Set<Chart>} */
const charts = new Set();
const root = document.documentElement;
const redrawAll = () => charts.forEach((chart) => chart.redraw());

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redrawAll);
for (const event of ["beforeprint", "afterprint"]) {
  addEventListener(event, () => {
    // Print styles do not apply yet, so a class brings in the light colours.
    root.classList.toggle("printing", event === "beforeprint");
    redrawAll();
  });
}

export class Chart {
  #plot = h("div", { class: "plot" });
  #cover = h("div", { class: "cover" }, createLoadingState("the chart"));
  /** @type {((width: number, zoom: Zoom) => Figure) | undefined} */
  #build;
  #width = 0;
  #listening = false;
  /** @type {Zoom} Kept here, since Plotly forgets it when live data moves an axis. */
  #zoom = {};
  /** @type {string | undefined} */
  #key;

  /** @param {string} label @param {number} height @param {AbortSignal} pageSignal */
  constructor(label, height, pageSignal) {
    this.height = height;
    this.node = h("div", { class: "chart", role: "figure", "aria-label": label }, this.#plot, this.#cover);
    this.node.style.height = `${height}px`;
    const observer = new ResizeObserver(() => this.node.clientWidth !== this.#width && this.redraw());
    observer.observe(this.node);
    charts.add(this);
    pageSignal.addEventListener("abort", () => {
      observer.disconnect();
      charts.delete(this);
      window.Plotly?.purge(this.#plot);
    });
  }

  /** @param {(width: number, zoom: Zoom) => Figure} build Called again when size, zoom or colours change. */
  draw(build) {
    this.#build = build;
    if (window.Plotly) return this.redraw();
    loadPlotly().then(() => this.redraw(), (error) => this.cover(createErrorMessage(error.message)));
  }

  /** Shows a message in place of the plot. @param {HTMLElement} message */
  cover(message) {
    this.#build = undefined;
    this.#cover.replaceChildren(message);
    this.#plot.hidden = true;
  }

  redraw() {
    this.#width = this.node.clientWidth;
    if (!this.#build || !this.#width || !window.Plotly || !charts.has(this)) return;
    const width = root.classList.contains("printing") ? PRINT_WIDTH : this.#width;
    let figure = this.#build(width, this.#zoom);
    if (figure.key !== this.#key && Object.keys(this.#zoom).length) figure = this.#build(width, (this.#zoom = {}));
    this.#key = figure.key;
    this.#cover.replaceChildren();
    this.#plot.hidden = false;
    const layout = applyTheme(figure.layout, this.#zoom, width, this.height);
    window.Plotly.react(this.#plot, figure.data, layout, CONFIG).then((plot) => {
      if (!this.#listening && charts.has(this)) plot.on("plotly_relayout", (change) => this.#zoomed(change));
      this.#listening = true;
    });
  }

  /** @param {Record<string, any>} change */
  #zoomed(change) {
    if (!Object.keys(change).some((setting) => setting.includes("range"))) return;
    for (const axis of /** @type {const} */ (["xaxis", "yaxis"])) {
      if (change[`${axis}.autorange`]) this.#zoom = {};
      const [from, to] = [0, 1].map((end) => change[`${axis}.range[${end}]`]);
      if (from !== undefined && to !== undefined) this.#zoom[axis] = [from, to];
    }
    // Plotly is still busy with the change.
    setTimeout(() => this.redraw());
  }
}

/** A logarithmic axis with plain numbers as ticks. @param {number} low @param {number} high */
export function buildLogAxis(low, high) {
  const range = [Math.log10(low), Math.log10(high)];
  const steps = range[1] - range[0] > 4 ? [1] : [1, 3];
  const tickvals = [];
  for (let power = Math.floor(range[0]); power <= range[1]; power++) {
    tickvals.push(...steps.map((step) => step * 10 ** power));
  }
  return { type: "log", range, tickvals, tickformat: ",.3~r" };
}

/** @param {(number | null)[]} values */
export const findMax = (values) => values.reduce((/** @type {number} */ max, value) => Math.max(max, value ?? 0), 0);
