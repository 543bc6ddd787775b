// The top of the asset page: what is wrong, what to do, and the latest figures.

/** @import { Alert, HealthRow, Section, Status } from "./types" */
/** @import { Child } from "./dom.js" */
import { createDetail, createMutedText, h, patch } from "./dom.js";
import {
  NONE, capitalize, formatCount, formatDateTime, formatFault, formatHours, formatIdentifier, formatNumber,
  formatPercent, formatRulBasis, formatRulRange, terminateSentence,
} from "./format.js";
import { ZONES, createBadge, createHealthMeter, createZoneBadge, getCondition, listOpenAlerts } from "./status.js";

/** @param {Alert} alert @param {HealthRow | null} health */
function buildAlertHeadline(alert, health) {
  // Life that another mechanism limits must not read as this fault's.
  const limits = health && health.rul_hours !== null && (health.rul_mechanism ?? alert.mechanism) === alert.mechanism;
  const life = limits && alert.mechanism !== "sensor" ? health.rul_hours : null;
  return `${formatFault(alert)}${life === null ? "" : `, with about ${formatHours(life)} of running left`}.`;
}

/** @param {Alert} alert */
const advice = (alert) =>
  alert.advice && h("p", { class: "advice" }, h("strong", {}, "What to do: "), terminateSentence(alert.advice));

/** @param {Alert} alert */
const since = (alert) =>
  createMutedText(`Since ${formatDateTime(alert.since)}`, alert.acknowledged && " · acknowledged");

// A summary's figures are those of its message, and the headline's are the latest.
/** @param {Alert} alert */
const formatDatedSummary = (alert) => `Reported ${formatDateTime(alert.time)}: ${alert.summary}`;

/** @param {HealthRow | null} health */
function buildNoAlertVerdict(health) {
  if (!health) {
    return ["No data has arrived yet.", "Check that the sensors send under the names in the fleet file."];
  }
  if (health.commissioning) {
    return ["Learning what is normal for this machine.", "Changes are judged once the baseline is complete."];
  }
  const life = health.rul_hours === null ? "" : `, with about ${formatHours(health.rul_hours)} of running left`;
  return [`No open alert${life}.`, health.rul_hours === null ? `${formatRulBasis(health.rul_basis)}.` : ""];
}

/** @param {Status} status */
function createVerdict(status) {
  const { health } = status;
  const [alert, ...others] = listOpenAlerts(status);
  const [headline, summary] =
    alert ? [buildAlertHeadline(alert, health), formatDatedSummary(alert)] : buildNoAlertVerdict(health);
  const condition = getCondition(status);
  return h("section", { id: "verdict", class: `card verdict ${condition}`, "aria-label": "Verdict" },
    h("p", { class: "chips" }, createBadge(condition), alert && since(alert)),
    h("h2", {}, headline),
    summary && h("p", {}, terminateSentence(summary)),
    alert && advice(alert),
    others.map((other) =>
      h("div", { class: "also" },
        h("p", { class: "chips" }, createBadge(other.severity), h("strong", {}, formatFault(other)), since(other)),
        h("p", {}, terminateSentence(formatDatedSummary(other)), " ", terminateSentence(other.advice)))),
    health?.note && h("p", { class: "muted" }, `Latest frame: ${terminateSentence(health.note)}`));
}

/** @param {string} label @param {Child | Child[]} value @param {Child[]} more */
const createStatistic = (label, value, ...more) =>
  h("div", { class: "tile" }, h("span", { class: "label" }, label), h("strong", {}, value), more);

/** @param {HealthRow} health @param {string} condition */
function createStatistics(health, condition) {
  const { rul_hours: life, velocity_rms_mm_s: velocity, failure_date: date, failure_probability: risk, zone } = health;
  const basis = createDetail(formatRulBasis(health.rul_basis));
  return h("div", { class: "tiles" },
    createStatistic("Health", formatPercent(health.health_index),
      h("span", { class: condition }, createHealthMeter(health.health_index))),
    life === null
      ? createStatistic("Life left", NONE, basis)
      : createStatistic("Life left", formatHours(life), createDetail(formatRulRange(health)), basis),
    date && createStatistic("Expected failure", formatDateTime(date).slice(0, 10), createDetail("At the recent duty"),
      risk !== null && createDetail(`${formatPercent(risk)} chance within the risk horizon`)),
    velocity !== null && createStatistic("Velocity RMS", `${formatNumber(velocity)} mm/s`,
      zone && createDetail(createZoneBadge(zone), ` ${capitalize(ZONES[zone] ?? "")}`)),
    createStatistic("State", formatIdentifier(health.state),
      health.rpm !== null && createDetail(`${formatCount(health.rpm)} rpm`),
      createDetail(`As of ${formatDateTime(health.time)}`)));
}

/** @returns {Section} */
export function createVerdictSection() {
  const node = h("div", { class: "stack" });
  return {
    node,
    update: ({ status }) =>
      patch(node, createVerdict(status), status.health && createStatistics(status.health, getCondition(status))),
  };
}
