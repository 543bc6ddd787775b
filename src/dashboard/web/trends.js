// The asset over time: health, life left, and each mechanism's evidence.

/** @import { Asset, Figure, HealthRow, Section, Trend } from "./types" */
import { Chart, buildAxisTitle, buildLogAxis, escapePlotlyText, findMax, getColour } from "./charts.js";
import { createCard, createEmptyState, createMutedText, h, onClick, patch } from "./dom.js";
import {
  NONE, formatFault, formatHours, formatIdentifier, formatLocalTime, formatRulBasis, formatRulRange,
} from "./format.js";
import { getFaultKey, listOpenAlerts } from "./status.js";

const SERIES_COLOURS = 6;
/** A logarithmic axis has no zero, so lower scores are drawn here. */
const SCORE_FLOOR = 0.03;
const LIFE_FLOOR_HOURS = 0.01;
const TIME_TEMPLATE = "%{x|%Y-%m-%d %H:%M}";

/** The same span on every chart, so that they can be read against each other. @param {HealthRow[]} rows */
function buildTimeAxis(rows) {
  const axis = { type: "date", tickangle: 0 };
  if (rows.length < 2) return axis;
  const [first, last] = [rows[0], rows[rows.length - 1]].map((row) => Date.parse(row.time));
  return { ...axis, range: [first, last + (last - first) / 100].map(formatLocalTime) };
}

/** The runs of consecutive rows that satisfy `predicate`.
 * @param {HealthRow[]} rows @param {(row: HealthRow) => boolean} predicate */
function findRuns(rows, predicate) {
  /** @type {HealthRow[][]} */
  const runs = [];
  rows.forEach((row, index) => {
    if (!predicate(row)) return;
    if (index === 0 || !predicate(rows[index - 1])) runs.push([]);
    runs[runs.length - 1].push(row);
  });
  return runs;
}

/** @param {Asset} asset @returns {Figure} */
function buildHealthFigure({ health, alerts, events }) {
  const alertMarks = alerts.filter((alert) => alert.action !== "cleared");
  const commissioningShapes = findRuns(health, (row) => row.commissioning).map((rows) => ({
    type: "rect", layer: "below", yref: "paper", y0: 0, y1: 1, fillcolor: getColour("shade"), line: { width: 0 },
    x0: formatLocalTime(rows[0].time), x1: formatLocalTime(rows[rows.length - 1].time),
  }));
  const marks = { mode: "markers", cliponaxis: false, hovertemplate: `%{text}<br>${TIME_TEMPLATE}<extra></extra>` };
  const data = [
    {
      x: health.map((row) => formatLocalTime(row.time)),
      y: health.map((row) => row.health_index),
      mode: health.length > 1 ? "lines" : "markers",
      line: { color: getColour("accent"), width: 2 },
      hovertemplate: `<b>%{y:.0%}</b><br>${TIME_TEMPLATE}<extra></extra>`,
    },
    {
      ...marks,
      x: alertMarks.map((alert) => formatLocalTime(alert.time)),
      y: alertMarks.map(() => 1.07),
      text: alertMarks.map((alert) => escapePlotlyText(`${formatIdentifier(alert.severity)}: ${formatFault(alert)}`)),
      marker: { symbol: "triangle-down", size: 10, color: alertMarks.map((alert) => getColour(alert.severity)) },
    },
    {
      ...marks,
      x: events.map((event) => formatLocalTime(event.time)),
      y: events.map(() => 0.04),
      text: events.map((event) => escapePlotlyText(`${formatIdentifier(event.event)} ${event.component ?? ""}`)),
      marker: { symbol: "diamond", size: 8, color: getColour("text") },
    },
  ];
  const yaxis = { range: [0, 1.12], tickformat: ".0%", dtick: 0.25 };
  return { data, layout: { xaxis: buildTimeAxis(health), yaxis, shapes: commissioningShapes } };
}

/** @param {HealthRow[]} health @returns {Figure} */
function buildRulFigure(health) {
  /** @param {number | null} hours */
  const drawn = (hours) => (hours === null ? null : Math.max(hours, LIFE_FLOOR_HOURS));
  const bands = findRuns(health, (row) => row.rul_low_hours !== null && row.rul_high_hours !== null);
  const estimates = health.filter((row) => row.rul_hours !== null);
  const top = Math.max(LIFE_FLOOR_HOURS, findMax(estimates.map((row) => row.rul_high_hours ?? row.rul_hours)));
  const bottom = Math.min(...estimates.map((row) => drawn(row.rul_low_hours ?? row.rul_hours) ?? top));
  // Early ranges can be a hundred times the late ones, which matter most.
  const wide = top > 4 * findMax(estimates.map((row) => row.rul_hours)) || top > 200 * Math.max(bottom, 1);
  const data = [
    {
      x: bands.flatMap((rows) => [...[...rows, ...rows.toReversed()].map((row) => formatLocalTime(row.time)), null]),
      y: bands.flatMap((rows) => [
        ...rows.map((row) => drawn(row.rul_high_hours)),
        ...rows.map((row) => drawn(row.rul_low_hours)).reverse(),
        null,
      ]),
      mode: "lines", fill: "toself", fillcolor: getColour("band"), line: { width: 0 }, hoverinfo: "skip",
    },
    {
      x: health.map((row) => formatLocalTime(row.time)),
      y: health.map((row) => drawn(row.rul_hours)),
      text: health.map((row) =>
        row.rul_hours === null ? "" : `<b>${formatHours(row.rul_hours)}</b> ${formatRulRange(row)}`),
      mode: estimates.length > 20 ? "lines" : "lines+markers",
      line: { color: getColour("accent"), width: 2 },
      hovertemplate: `%{text}<br>${TIME_TEMPLATE}<extra></extra>`,
    },
  ];
  const scale =
    wide ? buildLogAxis(Math.max(bottom, top / 1e5) / 1.3, top * 1.3) : { type: "linear", rangemode: "tozero" };
  const yaxis = { ...scale, title: buildAxisTitle("Running hours") };
  return { data, layout: { xaxis: buildTimeAxis(health), yaxis } };
}

/** @param {AbortSignal} pageSignal @returns {Section} */
export function createHealthSection(pageSignal) {
  const health = new Chart("Health over time", 250, pageSignal);
  const life = new Chart("Life left over time, with its range", 250, pageSignal);
  return {
    node: h("div", { class: "pair" },
      createCard("health", "Health", createMutedText("▼ alert · ◆ maintenance · shaded: commissioning"), health.node),
      createCard("life", "Life left", createMutedText("Median, with its 5% to 95% range"), life.node)),
    update(asset) {
      health.draw(() => buildHealthFigure(asset));
      if (asset.health.some((row) => row.rul_hours !== null)) life.draw(() => buildRulFigure(asset.health));
      else life.cover(createEmptyState("No estimate",
        `${formatRulBasis(asset.status.health?.rul_basis ?? "commissioning")}.`));
    },
  };
}

/** @param {Trend} trend */
const latest = (trend) => trend.score.findLast((score) => score !== null) ?? null;

/** @param {Trend[]} trends */
const findMaxScoreKey = (trends) =>
  getFaultKey(trends.reduce((a, b) => (findMax(b.score) > findMax(a.score) ? b : a)));

/** @param {Trend} trend */
const getTrendName = (trend) => `${formatIdentifier(trend.mechanism)} · ${trend.component}`;

/** @param {Asset} asset @param {Map<string, number>} series The colour of each highlighted trend. @returns {Figure} */
function buildMechanismFigure({ trends, health }, series) {
  /** @param {Trend} trend */
  const layer = (trend) => series.get(getFaultKey(trend)) ?? SERIES_COLOURS;
  const data = trends.toSorted((a, b) => layer(b) - layer(a)).map((trend) => {
    const index = series.get(getFaultKey(trend));
    const color = getColour(index === undefined ? "faint" : `series-${index}`);
    return {
      x: trend.time.map(formatLocalTime),
      y: trend.score.map((score) => (score === null ? null : Math.max(score, SCORE_FLOOR))),
      customdata: trend.score,
      mode: trend.time.length > 1 ? "lines" : "markers",
      line: { color, width: index === undefined ? 1 : 1.8 },
      marker: { color },
      hovertemplate:
        `${escapePlotlyText(getTrendName(trend))}: <b>%{customdata:.3~r}</b><br>${TIME_TEMPLATE}<extra></extra>`,
    };
  });
  const top = Math.max(2, ...trends.map((trend) => findMax(trend.score)));
  const layout = {
    xaxis: buildTimeAxis(health),
    yaxis: { ...buildLogAxis(SCORE_FLOOR * 0.9, top * 1.5), title: buildAxisTitle("Score") },
    shapes: [{
      type: "line", xref: "paper", x0: 0, x1: 1, y0: 1, y1: 1,
      line: { color: getColour("text"), width: 1, dash: "4px,4px" },
    }],
    annotations: [{
      text: "Threshold", xref: "paper", x: 0.005, y: 0, yanchor: "bottom", yshift: 2, showarrow: false,
      bgcolor: getColour("surface"),
    }],
  };
  return { data, layout };
}

/** @param {AbortSignal} pageSignal @returns {Section} */
export function createMechanismSection(pageSignal) {
  const chart = new Chart("Each mechanism's score over time", 300, pageSignal);
  const legend = h("div", { class: "legend", role: "group", "aria-label": "Trends to highlight, with latest scores" });
  /** @type {Map<string, number>} */
  let series = new Map();
  let chosen = false;
  /** @type {Asset} */
  let shown;

  /** @param {Asset} asset */
  function update(asset) {
    shown = asset;
    legend.hidden = !asset.trends.length;
    if (legend.hidden)
      return chart.cover(createEmptyState("No scores yet", "They begin when the baseline is complete."));
    // Scores under the threshold are mostly noise, and would shuffle the list at every refresh.
    const ranked = asset.trends.toSorted((a, b) =>
      Math.max(1, latest(b) ?? 0) - Math.max(1, latest(a) ?? 0) || getTrendName(a).localeCompare(getTrendName(b)));
    if (!chosen) {
      const alerted = [...listOpenAlerts(asset.status), ...asset.alerts.toReversed()].map(getFaultKey);
      const known = ranked.map(getFaultKey);
      const keys = [...new Set(alerted)].filter((key) => known.includes(key)).slice(0, SERIES_COLOURS);
      // The first colour is red, which is reserved for faults.
      series = new Map(keys.length ? keys.map((key, index) => [key, index]) : [[findMaxScoreKey(ranked), 1]]);
    }
    patch(legend, ranked.map((trend) => {
      const index = series.get(getFaultKey(trend));
      const score = latest(trend);
      return h("button",
        { type: "button", "data-key": getFaultKey(trend), "aria-pressed": String(index !== undefined) },
        h("span", { class: `swatch series-${index ?? "none"}` }),
        h("span", { class: "name", title: getTrendName(trend) }, getTrendName(trend)),
        h("span", { class: "score" }, score === null ? NONE : score.toFixed(score < 10 ? 2 : 0)));
    }));
    chart.draw(() => buildMechanismFigure(asset, series));
  }

  onClick(legend, (key) => {
    chosen = true;
    if (!series.delete(key)) {
      if (series.size === SERIES_COLOURS) series.delete([...series.keys()][0]);
      const used = [...series.values()];
      series.set(key, [...Array(SERIES_COLOURS).keys()].find((index) => !used.includes(index)) ?? 0);
    }
    update(shown);
  });

  const body = h("div", { class: "with-legend" }, chart.node, legend);
  const hint = createMutedText("Latest scores. Pick one to highlight it.");
  return { node: createCard("trends", "Evidence for each mechanism", hint, body), update };
}
