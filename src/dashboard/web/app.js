// The entry point: shows the page that the address names.

import { storeLinkToken } from "./api.js";
import { createAssetPage } from "./asset.js";
import { createEmptyState, getElementById, h } from "./dom.js";
import { createFleetPage } from "./fleet.js";
import { formatDateTime } from "./format.js";

const page = getElementById("page", HTMLElement);
let pageController = new AbortController();
let fleetAddress = "#/";

/** @param {string} hash */
function parseAssetName(hash) {
  const encoded = /^#\/asset\/(.+)$/.exec(hash)?.[1];
  try {
    return encoded && decodeURIComponent(encoded);
  } catch {
    return encoded;
  }
}

function renderRoute() {
  storeLinkToken();
  pageController.abort();
  pageController = new AbortController();
  const name = parseAssetName(location.hash);
  const fleet = /^(?:#\/?(?:\?(.*))?)?$/.exec(location.hash);
  document.title = `${name ?? "Fleet"} · runout`;
  if (name) {
    page.replaceChildren(createAssetPage(name, fleetAddress, pageController.signal));
  } else if (fleet) {
    page.replaceChildren(createFleetPage(new URLSearchParams(fleet[1]), (address) => (fleetAddress = address),
      pageController.signal));
  } else {
    page.replaceChildren(createEmptyState("There is no such page", h("a", { href: "#/" }, "Back to the fleet")));
  }
}

addEventListener("hashchange", () => {
  renderRoute();
  scrollTo(0, 0);
  page.focus({ preventScroll: true });
});

const printed = h("span", { class: "print-only" });
const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
getElementById("footer", HTMLElement).append(
  `Times are in ${zone}. Life left is in running hours, with its 5% to 95% range. `,
  printed,
);
getElementById("print", HTMLButtonElement).addEventListener("click", () => print());
addEventListener("beforeprint", () => (printed.textContent = `Printed ${formatDateTime(Date.now())}.`));

renderRoute();
