// Formats numbers, times and API identifiers for display. Times are in the browser's zone.

/** @import { Fault, Life } from "./types" */

export const NONE = "–";

const threeDigitFormat = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const twoDigitFormat = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });

/** @param {number} value */
export const formatNumber = (value) => threeDigitFormat.format(value);

/** @param {number} value */
export const formatCount = (value) => Math.round(value).toLocaleString("en");

/** @param {number} value @param {string} noun */
export const formatPlural = (value, noun) => `${formatCount(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {number} fraction */
export const formatPercent = (fraction) => `${Math.round(fraction * 100)}%`;

/** @param {string} text */
export const capitalize = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {string} word Such as `outer_race`. */
export const formatIdentifier = (word) => capitalize(word.replaceAll("_", " "));

/** @param {string} text */
export const terminateSentence = (text) => (!text || /[.!?]$/.test(text) ? text : `${text}.`);

/** The local time with no zone, which is what Plotly and date inputs take. @param {string | number} time */
export function formatLocalTime(time) {
  const date = new Date(time);
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, -1);
}

/** @param {string | number} time */
export const formatDateTime = (time) => formatLocalTime(time).slice(0, 16).replace("T", " ");

/** @param {string} from @param {string} to */
export function formatElapsed(from, to) {
  const minutes = Math.max(0, Date.parse(to) - Date.parse(from)) / 60_000;
  if (minutes < 1) return "under a minute";
  if (minutes < 90) return `${Math.round(minutes)} min`;
  return minutes < 48 * 60 ? `${Math.round(minutes / 60)} h` : `${formatCount(minutes / 1440)} days`;
}

/** @param {number} value */
export const formatHours = (value) =>
  (value < 1 ? `${Math.round(value * 60)} min` : `${twoDigitFormat.format(value)} h`);

/** @param {Life} life */
export function formatRulRange({ rul_low_hours: low, rul_high_hours: high }) {
  return low === null || high === null ? "" : `${formatHours(low)} to ${formatHours(high)}`;
}

/** @type {Record<string, string>} */
const BASES = {
  commissioning: "Learning the baseline",
  no_failure_in_sight: "No failure in sight",
  not_fatigue: "Not a fatigue fault",
  paris_law: "From crack growth (Paris’ law)",
  failure_history: "From failure history",
};

/** @param {string} basis */
export const formatRulBasis = (basis) => BASES[basis] ?? formatIdentifier(basis);

/** @type {Record<string, string>} */
const FAULTS = {
  outer_race: "Outer-race defect",
  inner_race: "Inner-race defect",
  rolling_element: "Rolling-element defect",
  cage: "Cage defect",
  bearing: "Bearing defect",
  gear: "Gear fault",
  thermal: "Overheating",
  electrical: "Electrical fault",
  belt: "Belt fault",
  vane_pass: "Vane-pass vibration",
  unexplained: "Unexplained change",
  sensor: "Sensor fault",
};

/** @param {string} mechanism */
export const getFaultName = (mechanism) => FAULTS[mechanism] ?? formatIdentifier(mechanism);

/** The component that stands for the whole machine. */
export const WHOLE_MACHINE = "machine";

/** @param {Fault} fault */
export function formatFault({ mechanism, component }) {
  return component === WHOLE_MACHINE ? getFaultName(mechanism) : `${getFaultName(mechanism)} on ${component}`;
}
