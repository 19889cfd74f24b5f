// What every page does: local times, refusals, the dialog and refreshing.

import { localiseTimes, parse, update } from "./dom.js";
import "./drafts.js";
import "./posts.js";

const dialog = document.getElementById("dialog");
const toast = document.getElementById("toast");
const on = (name, listener) => document.addEventListener(name, listener);
let toastTimer;

localiseTimes(document);
setInterval(() => document.hidden || localiseTimes(document), 1000);

on("htmx:afterSwap", ({ target }) => {
  localiseTimes(document);
  if (target === dialog && !dialog.open) dialog.showModal();
});

on("htmx:beforeRequest", (event) => {
  if (document.hidden && event.target.matches("[data-refreshes]")) event.preventDefault();
});

on("answered", ({ detail: { control, xhr, isPost, successful } }) => {
  if (control.matches("[data-refreshes]")) {
    const fresh = successful && parse(xhr.responseText).getElementById(control.id);
    if (fresh) update(control, fresh);
    else if (control.dataset.refreshes !== "quietly") showRefusal(control, "The console does not answer, so this page may be out of date.");
    return;
  }
  if (successful) {
    const [notice, backTo] = ["Harness-Notice", "Harness-Back-To"].map((name) => xhr.getResponseHeader(name));
    control.querySelector(".refusal")?.setAttribute("hidden", "");
    if (xhr.status === 204) control.closest("dialog")?.close();
    if (notice) showToast(decodeURIComponent(notice), "notice");
    else if (backTo && control.closest("[data-sheet]")) location.assign(backTo);
  } else {
    showRefusal(control, whyItFailed(xhr, isPost));
  }
  if (isPost) refresh();
});

function whyItFailed(xhr, isPost) {
  if (xhr.getResponseHeader("Content-Type")?.startsWith("text/plain")) return xhr.responseText;
  if (xhr.status && xhr.status < 502) return `That failed (HTTP ${xhr.status}). Reload the page and try again.`;
  return `The console cannot be reached. Try again in a moment${isPost ? ": it will not be done twice" : ""}.`;
}

on("visibilitychange", refresh);

function refresh() {
  for (const part of document.querySelectorAll("[data-refreshes]")) htmx.trigger(part, "refresh");
}

// When a card comes or goes, another's button may slide under a finger that is on its way down.
let shiftTimer;
new MutationObserver((changes) => {
  const moved = changes.flatMap((change) => [...change.addedNodes, ...change.removedNodes]);
  if (!moved.some((node) => node.matches?.(".answer, :has(.answer)"))) return;
  document.body.classList.add("shifting");
  clearTimeout(shiftTimer);
  shiftTimer = setTimeout(() => document.body.classList.remove("shifting"), 600);
}).observe(document.body, { childList: true, subtree: true });

/** In the form if the reader can see it there, and otherwise over the page. */
function showRefusal(control, sentence) {
  const place = control.matches("form") && control.checkVisibility() && control.querySelector(".refusal");
  if (!place) return showToast(sentence, "refused");
  place.textContent = sentence;
  place.hidden = false;
}

function showToast(sentence, kind) {
  toast.textContent = sentence;
  toast.dataset.kind = kind;
  toast.showPopover();
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => toast.hidePopover(), Math.max(6000, 80 * sentence.length));
}
