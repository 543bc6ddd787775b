// The fleet page: what needs attention first.

/** @import { Condition, Fleet, HealthRow, Status } from "./types" */
import { getErrorMessage, getFleet, getViews, poll, showConnection } from "./api.js";
import {
  createCard, createDetail, createEmptyState, createErrorMessage, createLoadingState, createMutedText, createTable, h,
  onClick, patch,
} from "./dom.js";
import {
  NONE, formatCount, formatDateTime, formatElapsed, formatHours, formatIdentifier, formatPercent, formatPlural,
  formatRulBasis, formatRulRange, getFaultName, terminateSentence,
} from "./format.js";
import {
  createAssetLink, createBadge, createHealthMeter, createZoneBadge, getCondition, listOpenAlerts,
} from "./status.js";
import { createViewsPanel } from "./views.js";

const PAGE_SIZE = 100;
const FLEET_POLL_MS = 2000;
const VIEWS_POLL_MS = 6000;
const DEBOUNCE_MS = 150;
const COLUMNS = ["Asset", "Site", "Condition", "Fault", "Since", "Life left", "Zone", "Health", "State"];

/** @type {[Condition, string][]} */
const TILES = [
  ["critical", "Act now"],
  ["warning", "Plan a repair"],
  ["advisory", "Keep watch"],
  ["healthy", "No open alert"],
  ["commissioning", "Learning a baseline"],
  ["no_data", "Nothing received"],
];

/** @param {Fleet["counts"]} counts */
function createTiles(counts) {
  return TILES.map(([condition, meaning]) =>
    h("div", { class: `tile ${condition} ${counts[condition] ? "" : "none"}` },
      h("span", { class: "label" }, formatIdentifier(condition)),
      h("strong", {}, formatCount(counts[condition])),
      createDetail(meaning)));
}

/** @param {Fleet["counts"]} counts */
function formatHeadline({ assets, critical, warning, advisory }) {
  const alerted = critical + warning + advisory;
  const total = formatPlural(assets, "asset");
  if (!alerted) return `${total}, no open alerts`;
  return `${formatCount(alerted)} of ${total} ${alerted === 1 ? "needs" : "need"} attention`;
}

/** @param {HealthRow} health */
function createRulCell(health) {
  if (health.rul_hours === null) return createMutedText(formatRulBasis(health.rul_basis));
  return [h("strong", {}, formatHours(health.rul_hours)), createDetail(formatRulRange(health))];
}

/** @param {Status} status */
function row(status) {
  const { health } = status;
  const [alert, ...others] = listOpenAlerts(status);
  const condition = getCondition(status);
  const none = () => h("td", { class: "blank" }, NONE);
  const more = others.length > 0 && ` · ${formatPlural(others.length, "more alert")}`;
  return h("tr", { class: condition, "data-asset": status.asset },
    h("th", { scope: "row" },
      createAssetLink(status.asset),
      createDetail(status.machine, status.criticality === "high" && " · high criticality")),
    status.site ? h("td", {}, status.site) : none(),
    h("td", {}, createBadge(condition), alert?.acknowledged && createDetail("Acknowledged")),
    alert ? h("td", {}, getFaultName(alert.mechanism), createDetail(alert.component, more)) : none(),
    alert
      ? h("td", { class: "tight" }, formatDateTime(alert.since),
        health && createDetail(`for ${formatElapsed(alert.since, health.time)}`))
      : none(),
    health ? h("td", {}, createRulCell(health)) : none(),
    health?.zone ? h("td", {}, createZoneBadge(health.zone)) : none(),
    health
      ? h("td", { class: "tight" }, createHealthMeter(health.health_index), formatPercent(health.health_index))
      : none(),
    health ? h("td", { class: "tight" }, formatIdentifier(health.state),
      createDetail(formatDateTime(health.time))) : none());
}

/** @param {Fleet} fleet @param {string} search */
function createAssetList(fleet, search) {
  if (fleet.assets.length) return createTable(COLUMNS, fleet.assets.map(row));
  if (search)
    return createEmptyState(`No asset matches “${search}”`, "Search by asset name, site, machine type or mechanism.");
  return createEmptyState("No assets yet", "They appear here once the run has started.");
}

/** @param {Fleet} fleet @param {number} page @param {number} pages @param {string} search */
function createPager(fleet, page, pages, search) {
  if (!fleet.matched) return [];
  const first = (page - 1) * PAGE_SIZE;
  const shown = pages > 1 && `${formatCount(first + 1)} to ${formatCount(first + fleet.assets.length)} of `;
  /** @param {string} key @param {boolean} disabled */
  const button = (key, disabled) => pages > 1 && h("button", { type: "button", "data-key": key, disabled }, key);
  return [
    createMutedText(shown, formatPlural(fleet.matched, "asset"), search && ` matching “${search}”`),
    button("Previous", page === 1),
    button("Next", page === pages),
  ];
}

/**
 * @param {URLSearchParams} query
 * @param {(address: string) => void} saveAddress Is told the address that leads back to this search and page.
 * @param {AbortSignal} pageSignal
 */
export function createFleetPage(query, saveAddress, pageSignal) {
  let page = Math.min(1e6, Math.max(1, Number.parseInt(query.get("page") ?? "") || 1));
  let live = true;
  let debounceTimer = 0;

  const summary = h("p", { class: "muted" });
  const notice = h("div");
  const tileRow = h("div", { class: "tiles" });
  const views = createViewsPanel((text) => {
    input.value = text;
    showPage(1);
    input.focus();
  });
  const list = h("div", { class: "listing" }, createLoadingState("the fleet"));
  const pager = h("nav", { class: "pager", "aria-label": "Pages" });
  const input = h("input", {
    id: "search",
    type: "search",
    value: query.get("search"),
    placeholder: "Search asset, site, type or mechanism",
    "aria-label": "Search the fleet",
    "aria-keyshortcuts": "/",
    autocomplete: "off",
    spellcheck: "false",
  });
  const assets = createCard("assets", "Assets, most urgent first", input, list, pager);

  /** @param {string} search */
  function updateAddress(search) {
    const queryString =
      new URLSearchParams({ ...(search && { search }), ...(page > 1 && { page: String(page) }) }).toString();
    const address = queryString ? `#/?${queryString}` : "#/";
    if (address !== location.hash) history.replaceState(null, "", address);
    saveAddress(address);
  }

  /** @param {AbortSignal} signal @returns {Promise<boolean>} */
  async function loadFleet(signal) {
    const search = input.value.trim();
    const fleet = await getFleet(search, (page - 1) * PAGE_SIZE, PAGE_SIZE, signal);
    const pages = Math.max(1, Math.ceil(fleet.matched / PAGE_SIZE));
    if (page > pages) {
      page = pages;
      return loadFleet(signal);
    }
    live = fleet.live;
    showConnection(live ? "live" : "recorded");
    patch(notice);
    patch(summary, formatHeadline(fleet.counts));
    patch(tileRow, createTiles(fleet.counts));
    patch(list, createAssetList(fleet, search));
    patch(pager, createPager(fleet, page, pages, search));
    return live;
  }

  /** @param {unknown} error */
  function showError(error) {
    showConnection("lost");
    patch(notice, createErrorMessage(`${terminateSentence(getErrorMessage(error))} Trying again.`));
    if (!summary.textContent) patch(list, createEmptyState("The fleet could not be loaded"));
  }

  /** @param {AbortSignal} signal */
  async function loadViews(signal) {
    views.update(await getViews(signal));
    return live;
  }

  const reload = poll(loadFleet, showError, FLEET_POLL_MS, pageSignal);
  poll(loadViews, () => views.update([]), VIEWS_POLL_MS, pageSignal);
  updateAddress(input.value.trim());

  /** @param {number} next */
  function showPage(next) {
    page = Math.max(1, next);
    updateAddress(input.value.trim());
    reload();
  }

  input.addEventListener("input", () => {
    clearTimeout(debounceTimer);
    debounceTimer = setTimeout(() => pageSignal.aborted || showPage(1), DEBOUNCE_MS);
  });
  onClick(pager, (key) => {
    showPage(page + (key === "Next" ? 1 : -1));
    assets.scrollIntoView();
  });
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
    event.preventDefault();
    input.focus();
  }, { signal: pageSignal });

  const title = h("div", { class: "title" }, h("h1", {}, "Fleet"), summary);
  return h("div", { class: "stack" }, title, notice, tileRow, views.node, assets);
}
