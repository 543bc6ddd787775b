// How an asset's condition is read from its status, and the small pieces that show it.

/** @import { Alert, Condition, Fault, Status } from "./types" */
import { h } from "./dom.js";
import { formatIdentifier, formatPercent } from "./format.js";

const RANK = { advisory: 1, warning: 2, critical: 3 };

/** @type {Record<string, string>} */
export const ZONES = { A: "as new", B: "acceptable", C: "unfit for long running", D: "damaging" };

/** The open alerts, worst first. @param {Status} status @returns {Alert[]} */
export const listOpenAlerts = (status) =>
  status.alerts.toSorted((a, b) => RANK[b.severity] - RANK[a.severity] || b.score - a.score);

/** @param {Status} status @returns {Condition} */
export function getCondition(status) {
  if (status.alerts.length) return listOpenAlerts(status)[0].severity;
  if (!status.health) return "no_data";
  return status.health.commissioning ? "commissioning" : "healthy";
}

/** @param {Fault} fault */
export const getFaultKey = (fault) => `${fault.mechanism}/${fault.component}`;

/** @param {string} name */
export const createAssetLink = (name) =>
  h("a", { href: `#/asset/${encodeURIComponent(name)}`, "data-key": name }, name);

/** @param {Condition | "cleared"} condition */
export const createBadge = (condition) => h("span", { class: `badge ${condition}` }, formatIdentifier(condition));

/** @param {string} zone */
export const createZoneBadge = (zone) =>
  h("span", { class: `zone zone-${zone}`, title: `ISO zone ${zone}: ${ZONES[zone]}` }, zone);

/** @param {number} index */
export function createHealthMeter(index) {
  const fill = h("span");
  fill.style.width = formatPercent(Math.min(1, Math.max(0, index)));
  return h("span", { class: "meter", "aria-hidden": "true" }, fill);
}
