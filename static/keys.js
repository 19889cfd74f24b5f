// Keyboard shortcuts. An element with data-key is focused by that key or, if it is a link, followed.
// A key presses a button only if it has data-presses, which is for what is harmless and can be undone.

const STOPS = "a.listed, a.session, a.stacked, .agent h3 a, .item > header a, a.run-name, a.snippet";
const FIELD = "input, textarea, select";
const SIGNS = { ArrowLeft: "←", ArrowRight: "→" };
const dialog = document.getElementById("dialog");
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

document.getElementById("show-keys").addEventListener("click", showSheet);

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (dialog.open || event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (target.closest(FIELD)) return void (key === "Escape" && leave(target, event));
  if (key in SIGNS && target.closest("pre")) return;

  if (key === "?") showSheet();
  else if (key === "j" || key === "k") step(key === "j");
  else if (!use(key)) return;
  event.preventDefault();
});

/** Escape would also empty a search box. In a picker or a drawer, it closes that instead. */
function leave(field, event) {
  if (field.closest(".picker, :popover-open")) return;
  event.preventDefault();
  field.blur();
}

/** Several cards may offer one key, and the card that has the focus comes first. */
function use(key) {
  const selector = `[data-key="${CSS.escape(key)}"]`;
  const target = document.activeElement.closest(".item")?.querySelector(selector) ?? document.querySelector(selector);
  if (!target) return false;
  if (target.href || "presses" in target.dataset) {
    target.click();
  } else {
    if (!target.checkVisibility()) target.closest("[popover]")?.showPopover();
    target.focus();
  }
  return true;
}

/** From the focus if it is on the screen, and otherwise from what the reader is looking at. */
function step(forwards) {
  const stops = all(STOPS).filter((stop) => stop.checkVisibility());
  if (!forwards) stops.reverse();
  const from = document.activeElement;
  const side = forwards ? Node.DOCUMENT_POSITION_FOLLOWING : Node.DOCUMENT_POSITION_PRECEDING;
  const isAhead = (stop) => {
    if (from.closest("main") && from.id !== "scroller" && isOnScreen(from)) return from.compareDocumentPosition(stop) & side;
    const { top } = stop.getBoundingClientRect();
    return forwards ? top > 0 : top < innerHeight;
  };
  stops.find(isAhead)?.focus();
}

function isOnScreen(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

function showSheet() {
  const sheet = document.getElementById("keys").content.cloneNode(true);
  for (const [key, element] of new Map(all("[data-key]").map((each) => [each.dataset.key, each]))) {
    const [term, sign, meaning] = ["dt", "kbd", "dd"].map((tag) => document.createElement(tag));
    sign.textContent = SIGNS[key] ?? key;
    meaning.textContent = element.dataset.does ?? element.ariaLabel ?? element.textContent;
    term.append(sign);
    sheet.querySelector(`[data-lists=${element.closest(".topbar") ? "everywhere" : "here"}]`).append(term, meaning);
  }
  dialog.replaceChildren(sheet);
  dialog.showModal();
}
