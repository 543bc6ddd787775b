// The defect lines on a spectrum: which to show, and where their labels fit.

/** @import { Fault, Line } from "./types" */
import { escapePlotlyText, getColour } from "./charts.js";
import { h } from "./dom.js";
import { formatIdentifier, formatNumber } from "./format.js";
import { getFaultKey } from "./status.js";

/** @typedef {Line & { x: number, alerted: boolean }} Mark */

const LABEL_ROWS = 3;
const ROW_HEIGHT = 14;
const LETTER_WIDTH = 7;
export const LABEL_MARGIN = LABEL_ROWS * ROW_HEIGHT + 8;

/**
 * The alerted lines come first. Identical bearings share their lines, which are marked once.
 * @param {Line[]} lines @param {Fault[]} alerts @param {number} perOrder The axis's units per order.
 * @returns {Mark[]}
 */
export function listMarks(lines, alerts, perOrder) {
  const alerted = new Set(alerts.map(getFaultKey));
  const marks = lines.map((line) => ({ ...line, x: line.order * perOrder, alerted: alerted.has(getFaultKey(line)) }));
  marks.sort((a, b) => Number(b.alerted) - Number(a.alerted) || a.x - b.x);
  return marks.filter((mark, index) =>
    index === marks.findIndex((other) => other.label === mark.label && Math.abs(other.x / mark.x - 1) < 0.01));
}

/** @param {Mark} mark */
const describeMark = (mark) => `${formatIdentifier(mark.mechanism)} · ${mark.component}`;

/**
 * Plotly's shapes and annotations for marks. A label with no room is left out until the user zooms in.
 * @param {Mark[]} marks @param {number[]} range @param {number} pixels The plot area's width.
 */
export function buildMarkLayout(marks, [from, to], pixels) {
  /** @type {number[][][]} The intervals that labels occupy in each row. */
  const rows = Array.from({ length: LABEL_ROWS }, () => []);
  const visible = marks.filter((mark) => mark.x >= from && mark.x <= to);
  const annotations = visible.flatMap((mark) => {
    const centre = ((mark.x - from) / (to - from)) * pixels;
    const half = (mark.label.length * LETTER_WIDTH) / 2 + 3;
    const [left, right] = [centre - half, centre + half];
    const row = rows.findIndex((taken) => taken.every(([start, end]) => right < start || left > end));
    if (row < 0) return [];
    rows[row].push([left, right]);
    return {
      x: mark.x, y: 1, yref: "paper", xanchor: "center", yanchor: "bottom", yshift: row * ROW_HEIGHT, showarrow: false,
      text: mark.alerted ? `<b>${escapePlotlyText(mark.label)}</b>` : escapePlotlyText(mark.label),
      hovertext: escapePlotlyText(describeMark(mark)),
      font: { size: mark.alerted ? 11 : 10, color: getColour(mark.alerted ? "critical" : "muted") },
    };
  });
  const shapes = visible.map((mark) => ({
    type: "line", layer: "below", x0: mark.x, x1: mark.x, yref: "paper", y0: 0, y1: 1,
    opacity: mark.alerted ? 0.28 : 0.6,
    line: mark.alerted ? { color: getColour("critical"), width: 7 } : { color: getColour("baseline"), width: 1,
      dash: "dot" },
  }));
  return { shapes, annotations };
}

/** The same lines as text, for screen readers and for print. @param {Mark[]} marks @param {boolean} orders */
export function createMarkList(marks, orders) {
  return marks.map((mark) =>
    h("li", {
      class: mark.alerted ? "defect-line alerted" : "defect-line",
      title: describeMark(mark),
      "data-mechanism": mark.mechanism,
      "data-component": mark.component,
    }, h("strong", {}, mark.label), orders ? ` order ${formatNumber(mark.x)}` : ` ${formatNumber(mark.x)} Hz`,
    mark.alerted && ` · ${describeMark(mark)}`));
}
