// The fleet-wide findings: where alerts are, outbreaks, and machines unlike their peers.

/** @import { ViewRow, Views } from "./types" */
import { createCard, h, onClick, patch } from "./dom.js";
import { formatCount, formatIdentifier, formatNumber, formatPlural, getFaultName } from "./format.js";
import { createAssetLink } from "./status.js";

const COLLAPSED_COUNT = 3;
const EXPANDED = 50;
const GROUPS = [["mechanism", "Fault"], ["site", "Site"], ["machine", "Type"]];

/** @template {keyof Views} Name @param {ViewRow[]} rows @param {Name} name */
const getViewValues = (rows, name) =>
  rows.filter((row) => row.view === name && row.value).map((row) => /** @type {Views[Name]} */ (row.value));

/**
 * The first few of a list, and a button for the rest.
 * @template T @param {T[]} items @param {string} name @param {Set<string>} expanded
 * @returns {[T[], HTMLElement | false]}
 */
function truncateList(items, name, expanded) {
  const open = expanded.has(name);
  const shown = items.slice(0, open ? EXPANDED : COLLAPSED_COUNT);
  const hidden = items.length - shown.length;
  const text = open ? `Fewer${hidden ? ` (${formatCount(hidden)} not shown)` : ""}` : `+${formatCount(hidden)} more`;
  const button = h("button", { type: "button", class: "more", "data-key": `more/${name}` }, text);
  return [shown, items.length > COLLAPSED_COUNT && button];
}

/** @param {Views["open_alerts"][]} values @param {Set<string>} expanded */
function createAlertCounts(values, expanded) {
  const lines = GROUPS.flatMap(([by, title]) => {
    const groups = values.filter((value) => value.by === by && value.name && value.count > 0);
    const [shown, more] = truncateList(groups.sort((a, b) => b.count - a.count), by, expanded);
    const chips = shown.map((group) =>
      h("button", { type: "button", class: "chip", "data-key": `${by}/${group.name}` },
        by === "mechanism" ? formatIdentifier(group.name ?? "") : group.name,
        h("strong", {}, formatCount(group.count))));
    if (!chips.length) return [];
    return [h("dt", {}, title), h("dd", { class: "chips" }, chips, more)];
  });
  return lines.length > 0 && createCard("open-alerts", "Open alerts", null, h("dl", { class: "groups" }, lines));
}

/** A day is a date, or days since 1970. @param {string | number} day */
const formatDay = (day) => (typeof day === "number" ? new Date(day * 86_400_000).toISOString() : day).slice(0, 10);

/** @param {Views["outbreaks"][]} values @param {Set<string>} expanded */
function createOutbreakList(values, expanded) {
  values.sort((a, b) => formatDay(b.day).localeCompare(formatDay(a.day)) || b.assets.length - a.assets.length);
  const [shown, more] = truncateList(values, "outbreaks", expanded);
  const items = shown.map(({ mechanism, site, day, assets }) => {
    const [names, others] = truncateList(assets, `${mechanism}/${site}/${day}`, expanded);
    return h("li", {},
      h("strong", {}, getFaultName(mechanism)),
      ` began on ${formatPlural(assets.length, "asset")}${site ? ` at ${site}` : ""} on `,
      h("span", { class: "tight" }, formatDay(day)),
      h("span", { class: "chips" }, names.map(createAssetLink), others));
  });
  const list = h("ul", { class: "findings" }, items);
  return items.length > 0 && createCard("outbreaks", "Outbreaks", more, list);
}

/** @param {Views["outliers"][]} values @param {Set<string>} expanded */
function createOutlierList(values, expanded) {
  values.sort((a, b) => Math.abs(Math.log(b.ratio)) - Math.abs(Math.log(a.ratio)));
  const [shown, more] = truncateList(values, "outliers", expanded);
  const items = shown.map(({ asset, machine, parameter, ratio }) =>
    h("li", {}, createAssetLink(asset),
      `: ${parameter} is `, h("strong", {}, `${formatNumber(ratio)}×`), ` the ${machine} median`));
  const list = h("ul", { class: "findings" }, items);
  return items.length > 0 && createCard("outliers", "Unlike their peers", more, list);
}

/** @param {(text: string) => void} search Is called with the name of a group that the user picks. */
export function createViewsPanel(search) {
  const node = h("div", { class: "views" });
  /** @type {Set<string>} */
  const expanded = new Set();
  /** @type {ViewRow[]} */
  let shown = [];

  /** @param {ViewRow[]} rows */
  function update(rows) {
    shown = rows;
    patch(node,
      createAlertCounts(getViewValues(rows, "open_alerts"), expanded),
      createOutbreakList(getViewValues(rows, "outbreaks"), expanded),
      createOutlierList(getViewValues(rows, "outliers"), expanded));
  }

  onClick(node, (key) => {
    const name = key.slice(key.indexOf("/") + 1);
    if (!key.startsWith("more/")) return search(name);
    if (!expanded.delete(name)) expanded.add(name);
    update(shown);
  });
  return { node, update };
}
