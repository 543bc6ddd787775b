// The spectrum and the envelope spectrum against the baseline, and the waterfall.

/** @import { Asset, Figure, Section, SpectrumRow, Zoom } from "./types" */
/** @import { Mark } from "./marks.js" */
import { getErrorMessage, getSpectra } from "./api.js";
import { Chart, MARGIN, buildAxisTitle, buildLogAxis, escapePlotlyText, findMax, getColour } from "./charts.js";
import {
  createCard, createEmptyState, createErrorMessage, createField, createLoadingState, createSelect, h, patch, setOptions,
} from "./dom.js";
import { formatCount, formatDateTime } from "./format.js";
import { LABEL_MARGIN, buildMarkLayout, createMarkList, listMarks } from "./marks.js";
import { getFaultKey, listOpenAlerts } from "./status.js";

/** Spectra are large and are kept only at intervals, so they are fetched less often than the rest. */
const REFRESH_MS = 20_000;
const WATERFALL_COLUMNS = 400;
const MIN_ORDERS = 10;

/**
 * @typedef {object} View One kind of spectrum of one channel, as the controls ask for it.
 * @property {SpectrumRow[]} rows
 * @property {boolean} envelope
 * @property {boolean} orders
 * @property {boolean} logarithmic
 * @property {Mark[]} marks
 * @property {number} end Where the horizontal axis ends.
 * @property {string} key Differs between views that cannot share a zoom.
 */

/** @param {SpectrumRow} row @param {{envelope: boolean, orders: boolean}} view */
function buildSeries(row, { envelope, orders }) {
  const hertz = envelope ? row.envelope_step_hz : row.step_hz;
  return { values: envelope ? row.envelope : row.spectrum, step: orders && row.rpm ? (hertz * 60) / row.rpm : hertz };
}

/** @param {SpectrumRow[]} rows */
const findBaseline = (rows) => rows.findLast((row) => row.commissioning) ?? rows[0];

/** @param {View} view */
const getUnit = (view) => (view.envelope ? "× floor" : view.rows[0].unit);

/** @param {View} view */
const buildFrequencyAxis = (view) => ({
  range: [0, view.end], showgrid: false, ticks: "outside", tickcolor: getColour("border"), exponentformat: "none",
  title: buildAxisTitle(view.orders ? "Orders of the reference shaft" : "Frequency (Hz)"),
});

/** @param {View} view @param {Zoom} zoom @param {number} width @returns {Figure} */
function buildSpectrumFigure(view, zoom, width) {
  const [from, to] = zoom.xaxis?.map(Number) ?? [0, view.end];
  const shown = [findBaseline(view.rows), view.rows[view.rows.length - 1]].map((row) => buildSeries(row, view));
  const data = shown.map(({ values, step }, current) => ({
    x0: 0, dx: step, y: values, mode: "lines",
    line: { color: getColour(current ? "accent" : "baseline"), width: current ? 1.4 : 1 },
    hovertemplate: `${current ? "Latest" : "Baseline"}: <b>%{y:.3~r} ${escapePlotlyText(getUnit(view))}</b>` +
      `<br>%{x:.4~r} ${view.orders ? "orders" : "Hz"}<extra></extra>`,
  }));
  const visible = shown.flatMap(({ values, step }) => values.slice(Math.max(1, from / step), to / step + 1));
  const peak = findMax(visible) || 1;
  const low = visible.filter((value) => value > 0).sort((a, b) => a - b).at(visible.length / 50) ?? peak / 100;
  const label = view.envelope ? "Times the floor" : `Peak (${getUnit(view)})`;
  const scale = view.logarithmic
    ? buildLogAxis(Math.max(low, peak / 1e5) / 2, peak * 1.5)
    : { type: "linear", range: [0, peak * 1.08], exponentformat: "none" };
  const layout = {
    ...buildMarkLayout(view.marks, [from, to], width - MARGIN.l - MARGIN.r),
    margin: { t: view.marks.length ? LABEL_MARGIN : MARGIN.t },
    xaxis: buildFrequencyAxis(view),
    yaxis: { ...scale, fixedrange: true, title: buildAxisTitle(label) },
  };
  // The baseline goes on top, since it is usually the lower of the two.
  return { data: data.reverse(), layout, key: view.key };
}

/** @param {View} view @param {number} width @returns {Figure} */
function buildWaterfallFigure(view, width) {
  const allSeries = view.rows.map((row) => buildSeries(row, view));
  const step = Math.max(view.end / Math.min(WATERFALL_COLUMNS, width / 3), ...allSeries.map((row) => row.step));
  const columns = Math.ceil(view.end / step) + 1;
  // Each cell takes its largest bin, so that narrow lines survive.
  const cells = allSeries.map((row) => Array.from({ length: columns }, (_, column) => {
    const [first, last] = [column - 0.5, column + 0.5].map((edge) => Math.ceil((edge * step) / row.step - 1e-6));
    return findMax(row.values.slice(Math.max(0, first), last));
  }));
  const sorted = Float32Array.from(cells.flat().filter((value) => value > 0)).sort();
  const floor = sorted[Math.floor(sorted.length / 2)] ?? 1;
  const ticks = [...new Set([0, 1, 2, 3, 4].map((n) => Math.round((n * (allSeries.length - 1)) / 4)))];
  const times = view.rows.map((row) => formatDateTime(row.time));
  const alerted = view.marks.filter((mark) => mark.alerted);
  const margin = { l: 80, r: 64, t: alerted.length ? LABEL_MARGIN : MARGIN.t };
  const { annotations } = buildMarkLayout(alerted, [0, view.end], width - margin.l - margin.r);
  const data = [{
    type: "heatmap", x0: 0, dx: step,
    z: cells.map((row) => row.map((value) => (value > 0 ? 20 * Math.log10(value / floor) : null))),
    zmin: 0, zmax: Math.max(20, 20 * Math.log10((sorted.at(-1) ?? 1) / floor)),
    text: times.map((time) => Array(columns).fill(time)),
    colorscale: [0, 1, 2, 3].map((n) => [n / 3, getColour(`heat-${n}`)]),
    colorbar: { thickness: 8, outlinewidth: 0, ticksuffix: " dB", xpad: 4, ypad: 0 },
    hoverongaps: false,
    hovertemplate: `<b>%{z:.0f} dB</b> over the median<br>%{x:.4~r} ${view.orders ? "orders" : "Hz"}` +
      "<br>%{text}<extra></extra>",
  }];
  const yaxis = { tickvals: ticks, ticktext: ticks.map((n) => times[n].replace(" ", "<br>")), showgrid: false };
  return { data, key: view.key, layout: { margin, annotations, xaxis: buildFrequencyAxis(view), yaxis } };
}

/** @param {string} id @param {string} title @param {AbortSignal} pageSignal */
function createSpectrumPanel(id, title, pageSignal) {
  const chart = new Chart(`${title} against the baseline`, 290, pageSignal);
  const list = h("ul", { class: "chips lines", "aria-label": "Marked lines" });
  return {
    node: h("div", { id, class: "panel" }, h("h3", {}, title), chart.node, list),
    /** @param {View} view */
    show(view) {
      patch(list, createMarkList(view.marks, view.orders));
      if (view.end > 0) chart.draw((width, zoom) => buildSpectrumFigure(view, zoom, width));
      else chart.cover(createEmptyState("Not measured on this channel"));
    },
  };
}

/** @param {string} name @param {SpectrumRow} row */
const rowKey = (name, row) =>
  h("span", {}, h("span", { class: `swatch ${name.toLowerCase()}` }), ` ${name}: ${formatDateTime(row.time)}`,
    row.rpm !== null && `, ${formatCount(row.rpm)} rpm`);

/** @param {string} name @param {AbortSignal} pageSignal @returns {Section} */
export function createSpectraSection(name, pageSignal) {
  const channel = createSelect("channel");
  const component = createSelect("lines");
  const span = createSelect("range", [["lines", "Defect lines"], ["all", "Everything"]]);
  const axis = createSelect("axis", [["hz", "Hz"], ["orders", "Orders"]]);
  const scale = createSelect("scale", [["linear", "Linear"], ["log", "Logarithmic"]]);
  const kind = createSelect("waterfall", [["spectrum", "Spectrum"], ["envelope", "Envelope"]]);
  const controls = h("div", { class: "controls", hidden: true },
    createField("Channel", channel), createField("Lines", component), createField("Range", span),
      createField("Axis", axis),
    createField("Scale", scale));
  const keys = h("p", { class: "chips muted" });
  const direct = createSpectrumPanel("spectrum", "Spectrum", pageSignal);
  const demodulated = createSpectrumPanel("envelope", "Envelope spectrum", pageSignal);
  const waterfall = new Chart("Waterfall: the spectra over time", 320, pageSignal);
  const message = h("div", {}, createLoadingState("spectra"));
  const body = h("div", { hidden: true }, keys, direct.node, demodulated.node);
  const kindControl = h("div", { class: "controls" }, createField("Show", kind));
  const waterfallCard = createCard("waterfall", "Waterfall", kindControl, waterfall.node);
  waterfallCard.hidden = true;

  /** @type {SpectrumRow[]} */
  let spectra = [];
  /** @type {Asset} */
  let asset;
  let due = 0;
  let lastAlert = "";
  /** The controls that the user has set; the others follow the worst alert. */
  const userSetControls = new Set();

  /** @param {SpectrumRow[]} rows @param {boolean} envelope @returns {View} */
  function buildView(rows, envelope) {
    const current = rows[rows.length - 1];
    const orders = axis.value === "orders";
    const perOrder = orders ? 1 : (current.rpm ?? 0) / 60;
    const { values, step } = buildSeries(current, { envelope, orders });
    const axisEnd = Math.max(0, values.length - 1) * step;
    const lines = asset.lines.filter((line) =>
      line.envelope === envelope && (!component.value || line.component === component.value));
    const marks = listMarks(lines, asset.status.alerts, perOrder).filter((mark) => mark.x > 0 && mark.x <= axisEnd);
    const linesEnd = Math.max(MIN_ORDERS * perOrder, 1.15 * findMax(marks.map((mark) => mark.x)));
    const end = span.value === "lines" && marks.length ? Math.min(axisEnd, linesEnd) : axisEnd;
    const key = JSON.stringify([channel.value, component.value, span.value, orders, envelope]);
    return { rows, envelope, orders, logarithmic: scale.value === "log", marks, end, key };
  }

  function followAlert() {
    const alerts = listOpenAlerts(asset.status);
    const channelAlert = alerts.find((alert) => spectra.some((row) => row.channel === alert.channel));
    if (!userSetControls.has(channel) && channelAlert?.channel) channel.value = channelAlert.channel;
    const line = alerts[0] && asset.lines.find((line) => line.envelope && getFaultKey(line) === getFaultKey(alerts[0]));
    if (!userSetControls.has(kind)) kind.value = line ? "envelope" : "spectrum";
  }

  function show() {
    controls.hidden = body.hidden = waterfallCard.hidden = !spectra.length;
    if (!spectra.length) {
      return patch(message,
        createEmptyState("No spectra", "This machine sends readings only, or no waveform has been kept yet."));
    }
    patch(message);
    setOptions(channel, [...new Set(spectra.map((row) => row.channel))].sort().map((name) => [name, name]));
    const components = [...new Set(asset.lines.map((line) => line.component))];
    setOptions(component, [["", "All components"], ...components.map((name) => [name, name])]);
    followAlert();
    const rows = spectra.filter((row) => row.channel === channel.value);
    axis.disabled = rows.some((row) => !row.rpm);
    if (axis.disabled) axis.value = "hz";
    patch(keys, rowKey("Latest", rows[rows.length - 1]), rowKey("Baseline", findBaseline(rows)));
    const views = [buildView(rows, false), buildView(rows, true)];
    direct.show(views[0]);
    demodulated.show(views[1]);
    const view = views[Number(kind.value === "envelope")];
    if (view.end > 0) waterfall.draw((width) => buildWaterfallFigure(view, width));
    else waterfall.cover(createEmptyState("Not measured on this channel"));
  }

  async function load() {
    due = Infinity;
    try {
      spectra = await getSpectra(name, pageSignal);
      due = Date.now() + (spectra.length ? REFRESH_MS : 0);
    } catch (error) {
      due = 0;
      return patch(message, createErrorMessage(`The spectra could not be loaded. ${getErrorMessage(error)}`));
    }
    show();
  }

  const node = h("div", { class: "stack" }, createCard("spectra", "Spectra", controls, message, body), waterfallCard);
  node.addEventListener("change", ({ target }) => {
    userSetControls.add(target);
    show();
  });
  return {
    node,
    update(next) {
      asset = next;
      const newest = asset.alerts.at(-1)?.id ?? "";
      if (due === Infinity || (Date.now() < due && newest === lastAlert)) return;
      lastAlert = newest;
      load();
    },
  };
}
