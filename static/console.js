// What every page does: local times, refusals, the dialog and refreshing.

import { localiseTimes, parse, update } from "./dom.js";

const dialog = document.getElementById("dialog");
const toast = document.getElementById("toast");
const on = (name, listener) => document.addEventListener(name, listener);
let toastTimer;

localiseTimes(document);
setInterval(() => document.hidden || localiseTimes(document), 1000);

on("htmx:configRequest", ({ detail }) => {
  detail.headers["X-CSRFToken"] = document.querySelector("meta[name=csrf-token]").content;
});

on("htmx:afterSwap", ({ target }) => {
  localiseTimes(document);
  if (target === dialog && !dialog.open) dialog.showModal();
});

on("htmx:beforeRequest", (event) => {
  if (document.hidden && event.target.matches("[data-refreshes]")) event.preventDefault();
});

on("htmx:afterRequest", ({ detail: { requestConfig, xhr, successful } }) => {
  const { elt, verb } = requestConfig;
  if (elt.matches("[data-refreshes]")) {
    const fresh = successful && parse(xhr.responseText).getElementById(elt.id);
    if (fresh) update(elt, fresh);
    else if (elt.dataset.refreshes !== "quietly") showRefusal(elt, "The console does not answer, so this page may be out of date.");
    return;
  }
  if (successful) {
    elt.closest("form")?.querySelector(".refusal")?.setAttribute("hidden", "");
    if (elt.matches("[data-keeps-draft]")) elt.reset();
    if (xhr.status === 204) elt.closest("dialog")?.close();
  }
  if (verb === "post") refresh();
});

on("visibilitychange", refresh);

function refresh() {
  for (const part of document.querySelectorAll("[data-refreshes]")) htmx.trigger(part, "refresh");
}

// A form that holds someone's words outlives the card that it is on. See `discard` in dom.js.
on("input", ({ target }) => target.closest("[data-keeps-draft]")?.setAttribute("data-draft", ""));
on("reset", ({ target }) => {
  delete target.dataset.draft;
  if ("leftOver" in target.dataset) setTimeout(() => target.remove());
});

on("htmx:sendError", ({ target }) => {
  if (!target.matches("[data-refreshes]")) showRefusal(target, "The console cannot be reached. Try again in a moment.");
});

on("htmx:responseError", ({ target, detail: { xhr } }) => {
  if (target.matches("[data-refreshes]")) return;
  const isSentence = xhr.getResponseHeader("Content-Type")?.startsWith("text/plain");
  showRefusal(target, isSentence ? xhr.responseText : `That failed (HTTP ${xhr.status}). Reload the page and try again.`);
});

// When a card comes or goes, another's button may slide under a finger that is on its way down.
let shiftTimer;
new MutationObserver((changes) => {
  const moved = changes.flatMap((change) => [...change.addedNodes, ...change.removedNodes]);
  if (!moved.some((node) => node.matches?.(".answer, :has(.answer)"))) return;
  document.body.classList.add("shifting");
  clearTimeout(shiftTimer);
  shiftTimer = setTimeout(() => document.body.classList.remove("shifting"), 600);
}).observe(document.body, { childList: true, subtree: true });

function showRefusal(source, sentence) {
  const place = source.closest("form")?.querySelector(".refusal") ?? toast;
  place.textContent = sentence;
  if (place !== toast) return void (place.hidden = false);
  toast.showPopover();
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => toast.hidePopover(), 6000);
}
