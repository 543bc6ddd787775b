// The API client: requests, the access token, and polling.

/** @import { Asset, Fleet, MaintenanceEvent, SpectrumRow, ViewRow, WaveformRow } from "./types" */
import { getElementById } from "./dom.js";

const TOKEN_KEY = "runout.token";
const RETRY_MS = 5000;

export class ApiError extends Error {
  /** @param {string} message @param {number} status 0 if the server did not answer. */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** @param {unknown} error */
export const getErrorMessage = (error) => (error instanceof Error ? error.message : String(error));

/** @param {unknown} error */
export const isNotFound = (error) => error instanceof ApiError && error.status === 404;

/** Moves the token of a link such as `/#token=…` from the address into this tab's storage. */
export function storeLinkToken() {
  const token = /^#token=([!-~]+)$/.exec(location.hash)?.[1];
  if (!token) return;
  sessionStorage.setItem(TOKEN_KEY, token);
  history.replaceState(null, "", "#/");
  getElementById("access", HTMLDialogElement).close("link");
}

/** @type {Promise<void> | undefined} */
let tokenPrompt;

/** Requests that are refused together share one dialog. @param {boolean} refused */
function promptForToken(refused) {
  tokenPrompt ??= new Promise((resolve) => {
    const dialog = getElementById("access", HTMLDialogElement);
    const input = getElementById("token", HTMLInputElement);
    getElementById("token-refused", HTMLElement).hidden = !refused;
    dialog.returnValue = "";
    dialog.onclose = () => {
      if (!dialog.returnValue) return dialog.showModal();
      if (dialog.returnValue !== "link") sessionStorage.setItem(TOKEN_KEY, input.value.trim());
      input.value = "";
      tokenPrompt = undefined;
      resolve();
    };
    dialog.showModal();
  });
  return tokenPrompt;
}

/** @param {string} path @param {RequestInit} options @returns {Promise<any>} */
async function sendRequest(path, options) {
  for (;;) {
    const token = sessionStorage.getItem(TOKEN_KEY);
    const headers = new Headers(options.headers);
    if (token) headers.set("Authorization", `Bearer ${token}`);
    const response = await fetch(path, { ...options, headers, cache: "no-store" }).catch(() => {
      throw new ApiError("The server does not answer.", 0);
    });
    if (response.status === 401) {
      if (token === sessionStorage.getItem(TOKEN_KEY)) await promptForToken(token !== null);
      continue;
    }
    const body = await response.json().catch(() => null);
    if (response.ok && body !== null) return body;
    const fallback = response.ok ? "The server's answer was cut short." : `The server answered ${response.status}.`;
    throw new ApiError(body?.error ?? fallback, response.status);
  }
}

/** @param {string} path @param {Record<string, string | number>} query @param {AbortSignal} signal */
function getJson(path, query, signal) {
  const pairs = Object.entries(query).map(([key, value]) => `${key}=${encodeURIComponent(value)}`);
  return sendRequest(`api/${path}${pairs.length ? "?" : ""}${pairs.join("&")}`, { signal });
}

/** @type {(search: string, offset: number, limit: number, signal: AbortSignal) => Promise<Fleet>} */
export const getFleet = (search, offset, limit, signal) => getJson("fleet", { search, offset, limit }, signal);

/** @type {(signal: AbortSignal) => Promise<ViewRow[]>} */
export const getViews = (signal) => getJson("views", {}, signal);

/** @type {(name: string, signal: AbortSignal) => Promise<Asset>} */
export const getAsset = (name, signal) => getJson("asset", { name }, signal);

/** @type {(name: string, signal: AbortSignal) => Promise<SpectrumRow[]>} */
export const getSpectra = (name, signal) => getJson("spectra", { name }, signal);

/** @type {(name: string, alert: string, signal: AbortSignal) => Promise<WaveformRow>} */
export const getWaveform = (name, alert, signal) => getJson("waveform", { name, alert }, signal);

/** @param {MaintenanceEvent} event @returns {Promise<{message: string}>} */
export function postEvent(event) {
  const headers = { "Content-Type": "application/json", "X-Runout": "1" };
  return sendRequest("api/events", { method: "POST", headers, body: JSON.stringify(event) });
}

/** @param {"live" | "recorded" | "lost"} state */
export function showConnection(state) {
  const node = getElementById("connection", HTMLElement);
  if (node.className === state) return;
  node.className = state;
  node.textContent = { live: "Live", recorded: "Recorded run", lost: "Not updating" }[state];
}

/**
 * Runs `step` now, and again while it returns true or fails. A hidden tab does not poll.
 * Returns a function that starts over at once, and aborts the step under way so that no stale response is shown.
 * @param {(signal: AbortSignal) => Promise<boolean>} step
 * @param {(error: unknown) => void} onError
 * @param {number} intervalMs
 * @param {AbortSignal} pageSignal Ends the polling for good.
 */
export function poll(step, onError, intervalMs, pageSignal) {
  let controller = new AbortController();
  let timer = 0;

  function stop() {
    clearTimeout(timer);
    controller.abort();
  }

  function runWhenVisible() {
    if (!document.hidden) run();
    else document.addEventListener("visibilitychange", run, { once: true, signal: controller.signal });
  }

  async function run() {
    stop();
    if (pageSignal.aborted) return;
    const { signal } = (controller = new AbortController());
    try {
      if ((await step(signal)) && !signal.aborted) timer = setTimeout(runWhenVisible, intervalMs);
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof ApiError)) console.error(error);
      onError(error);
      timer = setTimeout(runWhenVisible, RETRY_MS);
    }
  }

  pageSignal.addEventListener("abort", stop);
  run();
  return run;
}
