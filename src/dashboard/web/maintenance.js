// The form that records maintenance, and what has been recorded.

/** @import { MaintenanceEvent, Section } from "./types" */
import { getErrorMessage, postEvent } from "./api.js";
import {
  createCard, createDetail, createEmptyState, createField, createSelect, createTable, h, patch, setOptions,
} from "./dom.js";
import { NONE, WHOLE_MACHINE, formatDateTime, formatIdentifier, formatLocalTime } from "./format.js";

/** @type {Record<string, string>} */
const EVENTS = {
  acknowledged: "Someone is dealing with the alert.",
  serviced: "Work such as greasing, balancing or alignment was done.",
  replaced: "The component was exchanged. For the whole machine, every alert clears and all is learned again.",
  failed: "The machine or the component reached the end of its life.",
  recommissioned: "The machine has changed, and its baseline is to be learned again.",
  false_alarm: "An inspection found nothing wrong.",
  shelved: "No new alert is sent for the component until the date, unless vibration reaches zone D.",
};

const MECHANISMS = [
  "imbalance", "misalignment", "looseness", "outer_race", "inner_race", "rolling_element", "cage", "gear", "thermal",
  "electrical", "belt", "vane_pass", "bearing", "unexplained", "sensor",
];

const WEEK_MS = 7 * 86_400_000;

/** Rounded up, so that an event at the latest frame does not come before it. @param {number} time */
const formatInputTime = (time) => formatLocalTime(Math.ceil(time / 1000) * 1000).slice(0, 19);

/** @param {MaintenanceEvent} event */
function row({ time, event, component, mechanism, until }) {
  return h("tr", {},
    h("td", { class: "tight" }, formatDateTime(time)),
    h("td", {}, formatIdentifier(event), until && createDetail(`until ${formatDateTime(until)}`)),
    h("td", {}, component ?? "Whole machine"),
    mechanism ? h("td", {}, formatIdentifier(mechanism)) : h("td", { class: "blank" }, NONE));
}

/** @param {string} name @param {() => void} onRecorded @returns {Section} */
export function createMaintenanceSection(name, onRecorded) {
  const kind = createSelect("event", Object.keys(EVENTS).map((event) => [event, formatIdentifier(event)]));
  const component = createSelect("component");
  const mechanism = createSelect("mechanism");
  const moment = { type: "datetime-local", step: 1, max: "9999-12-31T23:59:59", required: true };
  const time = h("input", { name: "time", ...moment });
  const until = h("input", { name: "until", ...moment });
  const untilField = createField("Shelved until", until);
  const now = h("button", { type: "button" }, "Now");
  const hint = h("p", { id: "event-hint", class: "muted" });
  const outcome = h("p", { id: "event-outcome", role: "status" });
  const submit = h("button", { class: "primary" }, "Record");
  const form = h("form", {},
    h("div", { class: "fields" },
      createField("Event", kind), hint, createField("Component", component), createField("Mechanism", mechanism),
      h("div", { class: "with-button" }, createField("Time", time), now), untilField),
    h("div", { class: "chips" }, submit, outcome));
  const log = h("div", { class: "listing" });
  let timeChosen = false;
  let sending = false;

  function showKind() {
    hint.textContent = EVENTS[kind.value];
    until.disabled = untilField.hidden = kind.value !== "shelved";
    if (!until.disabled && !until.value && time.value) until.value = formatInputTime(Date.parse(time.value) + WEEK_MS);
  }

  /** @param {"success" | "failure" | "muted"} tone @param {string} text */
  function showOutcome(tone, text) {
    outcome.className = tone;
    outcome.textContent = text;
  }

  async function submitEvent() {
    if (!until.disabled && Date.parse(until.value) <= Date.parse(time.value)) {
      return showOutcome("failure", "Shelving must end after it begins.");
    }
    sending = true;
    showOutcome("muted", "Recording…");
    try {
      const { message } = await postEvent({
        asset: name,
        time: new Date(time.value).toISOString(),
        event: kind.value,
        component: component.value || null,
        mechanism: mechanism.value || null,
        until: until.disabled ? null : new Date(until.value).toISOString(),
      });
      showOutcome("success", message);
      timeChosen = false;
      onRecorded();
    } catch (error) {
      showOutcome("failure", getErrorMessage(error));
    }
    sending = false;
  }

  kind.setAttribute("aria-describedby", hint.id);
  kind.addEventListener("change", showKind);
  time.addEventListener("focus", () => (timeChosen = true));
  now.addEventListener("click", () => {
    timeChosen = true;
    time.value = formatInputTime(Date.now());
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (!sending) submitEvent();
  });
  showKind();

  return {
    node: h("div", { class: "pair" },
      createCard("record", "Record maintenance", null, form),
      createCard("events", "Maintenance log", null, log)),
    update({ status, components, alerts, events }) {
      // A sensor's alert names the sensor, which is not among the components.
      const parts = new Set([...components, ...alerts.map((alert) => alert.component)]);
      parts.delete(WHOLE_MACHINE);
      setOptions(component, [["", "Whole machine"], ...[...parts].map((part) => [part, part])]);
      const known = new Set([...MECHANISMS, ...alerts.map((alert) => alert.mechanism)]);
      setOptions(mechanism, [["", "Not stated"], ...[...known].map((word) => [word, formatIdentifier(word)])]);
      // Event time differs from system time in a replay or a simulation.
      if (!timeChosen) time.value = formatInputTime(status.health ? Date.parse(status.health.time) : Date.now());
      const rows = events.toSorted((a, b) => Date.parse(b.time) - Date.parse(a.time)).map(row);
      patch(log, rows.length ? createTable(["Time", "Event", "Component", "Mechanism"],
        rows) : createEmptyState("Nothing recorded"));
    },
  };
}
