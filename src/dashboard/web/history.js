// The alert history, and the waveform behind each alert.

/** @import { Alert, Figure, Section, WaveformRow } from "./types" */
import { getErrorMessage, getWaveform, isNotFound } from "./api.js";
import { Chart, buildAxisTitle, escapePlotlyText, findMax, getColour } from "./charts.js";
import {
  createCard, createDetail, createEmptyState, createErrorMessage, createLoadingState, createTable, h, onClick, patch,
} from "./dom.js";
import {
  NONE, capitalize, formatCount, formatDateTime, formatHours, formatIdentifier, formatNumber, formatRulRange,
  getFaultName,
} from "./format.js";
import { createBadge } from "./status.js";

const COLUMNS = ["Time", "Severity", "Fault", "What was seen", "Life left", "Evidence"];
const PAGE_SIZE = 20;
const MORE = "more";

/** @param {Alert} alert @param {boolean} open */
function row(alert, open) {
  const cleared = alert.action === "cleared";
  const reason = capitalize(alert.reason);
  const button = { type: "button", "data-key": `alert/${alert.id}`, "aria-expanded": String(open) };
  return h("tr", { "data-alert": alert.id },
    h("td", { class: "tight" }, formatDateTime(alert.time), createDetail(formatIdentifier(alert.action))),
    h("td", {}, createBadge(cleared ? "cleared" : alert.severity)),
    h("td", {}, getFaultName(alert.mechanism), createDetail(alert.component)),
    h("td", { class: "wide" }, cleared ? reason : [alert.summary, createDetail(reason)]),
    alert.rul_hours === null
      ? h("td", { class: "blank" }, NONE)
      : h("td", { class: "tight" }, formatHours(alert.rul_hours), createDetail(formatRulRange(alert))),
    alert.channel && !cleared
      ? h("td", {}, h("button", { ...button, class: "show-waveform", "aria-controls": "waveform" }, "Waveform"))
      : h("td", { class: "blank" }, NONE));
}

/** @param {WaveformRow} waveform @returns {Figure} */
function buildWaveformFigure({ samples, sample_rate: rate, unit, time, channel }) {
  const data = [{
    x0: 0, dx: 1 / rate, y: samples, mode: "lines", line: { color: getColour("accent"), width: 0.8 },
    hovertemplate: `<b>%{y:.3~r} ${escapePlotlyText(unit)}</b><br>%{x:.5~f} s<extra></extra>`,
  }];
  const [xaxis, yaxis] = ["Time (s)", `Amplitude (${unit})`].map((title) => ({ title: buildAxisTitle(title) }));
  return { data, layout: { xaxis, yaxis }, key: `${time}/${channel}` };
}

/** @param {WaveformRow} waveform */
function describeWaveform({ samples, sample_rate: rate, unit, time, channel }) {
  const mean = samples.reduce((sum, sample) => sum + sample, 0) / samples.length;
  const deviations = samples.map((sample) => Math.abs(sample - mean));
  const rms = Math.sqrt(deviations.reduce((sum, deviation) => sum + deviation * deviation, 0) / samples.length);
  const peak = findMax(deviations);
  const levels = `RMS ${formatNumber(rms)} ${unit} · peak ${formatNumber(peak)} ${unit}`;
  const crest = rms > 0 ? ` · crest factor ${formatNumber(peak / rms)}` : "";
  return `${channel} at ${formatDateTime(time)} · ${formatCount(rate)} Hz${rms >= 0 ? ` · ${levels}` : ""}${crest}`;
}

/** @param {string} name @param {AbortSignal} pageSignal @returns {Section} */
export function createHistorySection(name, pageSignal) {
  const list = h("div", { class: "listing" });
  const chart = new Chart("The waveform behind the alert", 230, pageSignal);
  const caption = h("p", { class: "muted" });
  const title = h("h3", {}, "Waveform");
  const panel = h("div", { id: "waveform", class: "panel", hidden: true }, title, caption, chart.node);
  /** @type {Alert[]} */
  let alerts = [];
  let shown = PAGE_SIZE;
  let open = "";

  function show() {
    if (!alerts.length) return patch(list, createEmptyState("No alert has been raised"));
    const rows = alerts.slice(-shown).reverse().map((alert) => row(alert, alert.id === open));
    const older = alerts.length > shown && h("p", { class: "pager" },
      createDetail(`The latest ${formatCount(shown)} of ${formatCount(alerts.length)}`),
      h("button", { type: "button", "data-key": MORE }, "Show older"));
    patch(list, createTable(COLUMNS, rows), older);
  }

  /** @param {string} id */
  async function toggle(id) {
    open = open === id ? "" : id;
    panel.hidden = !open;
    show();
    if (!open) return;
    patch(caption);
    chart.cover(createLoadingState("the waveform"));
    panel.scrollIntoView({ block: "nearest" });
    try {
      const waveform = await getWaveform(name, id, pageSignal);
      if (open !== id) return;
      patch(caption, describeWaveform(waveform));
      chart.draw(() => buildWaveformFigure(waveform));
    } catch (error) {
      if (open !== id) return;
      chart.cover(isNotFound(error)
        ? createEmptyState("No waveform was kept for this alert")
        : createErrorMessage(getErrorMessage(error)));
    }
  }

  onClick(list, (key) => {
    if (key !== MORE) return toggle(key.slice("alert/".length));
    shown += PAGE_SIZE;
    show();
  });
  return {
    node: createCard("alerts", "Alert history", null, list, panel),
    update(asset) {
      alerts = asset.alerts;
      show();
    },
  };
}
