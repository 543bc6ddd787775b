// The asset page: composes its sections and polls for updates.

import { getAsset, getErrorMessage, getFleet, isNotFound, poll, showConnection } from "./api.js";
import { createEmptyState, createErrorMessage, createLoadingState, h, patch } from "./dom.js";
import { terminateSentence } from "./format.js";
import { createHistorySection } from "./history.js";
import { createMaintenanceSection } from "./maintenance.js";
import { createSpectraSection } from "./spectra.js";
import { createHealthSection, createMechanismSection } from "./trends.js";
import { createVerdictSection } from "./verdict.js";

const POLL_MS = 5000;

/** @param {string} name @param {string} fleetAddress @param {AbortSignal} pageSignal */
export function createAssetPage(name, fleetAddress, pageSignal) {
  const subtitle = h("p", { class: "muted" });
  const notice = h("div");
  const body = h("div", { class: "stack" }, createLoadingState("the asset"));
  const verdict = createVerdictSection();
  const chartSections =
    [createHealthSection(pageSignal), createMechanismSection(pageSignal), createSpectraSection(name, pageSignal)];
  const recordSections = [createHistorySection(name, pageSignal), createMaintenanceSection(name, () => reload())];
  const sections = [verdict, ...chartSections, ...recordSections];

  /** @param {AbortSignal} signal */
  async function loadAsset(signal) {
    const [asset, { live }] = await Promise.all([
      getAsset(name, signal).catch((error) => (isNotFound(error) ? null : Promise.reject(error))),
      getFleet("", 0, 1, signal),
    ]);
    showConnection(live ? "live" : "recorded");
    patch(notice);
    if (!asset) {
      body.replaceChildren(createEmptyState("The fleet has no such asset", h("a", { href: "#/" }, "Search the fleet")));
      return live;
    }
    const { machine, site, criticality, health } = asset.status;
    patch(subtitle, [machine, site, `${criticality} criticality`].filter(Boolean).join(" · "));
    if (!verdict.node.isConnected) body.replaceChildren(...sections.map((section) => section.node));
    for (const section of chartSections) section.node.hidden = !health;
    for (const section of sections) if (!section.node.hidden) section.update(asset);
    return live;
  }

  /** @param {unknown} error */
  function showError(error) {
    showConnection("lost");
    patch(notice, createErrorMessage(`${terminateSentence(getErrorMessage(error))} Trying again.`));
    if (!verdict.node.isConnected) body.replaceChildren(createEmptyState("The asset could not be loaded"));
  }

  const reload = poll(loadAsset, showError, POLL_MS, pageSignal);
  const back = h("a", { class: "back", href: fleetAddress }, "← Fleet");
  return h("div", { class: "stack" }, h("div", { class: "title" }, back, h("h1", {}, name), subtitle), notice, body);
}
