// The live thread: puts rows in their place, and follows the end only while the reader is there.

import { foldAsides, isFolded, revealAside, toggleAside } from "./asides.js";
import { markCited } from "./cited.js";
import { parse, update } from "./dom.js";
import { foldQuietRuns, reveal, toggle } from "./folds.js";
import { follow } from "./socket.js";

const MAX_ROWS = 1500;
const MAX_FOLDED_UNASKED = 300;
const [thread, scroller, jump, provisional, connection, composer] =
  ["thread", "scroller", "jump", "provisional", "connection", "composer"].map((id) => document.getElementById(id));

const seqOf = (piece) => Number(piece.dataset.seq);
const isGap = (piece) => piece.matches(".gap");
const isShown = (piece) => piece.isConnected && !piece.hidden;
/** Changes to rows that are still inside a gap. The page that fills it may be older than they are. */
const early = new Map();
let following = !thread.dataset.at;
let lastTop = 0;
let unread = 0;
let needsFolding = false;

function place(fresh, cursor) {
  const old = fresh.id && document.getElementById(fresh.id);
  if (old) {
    fresh.hidden = old.hidden;
    if (Number(fresh.dataset.version) > Number(old.dataset.version)) update(old, fresh);
  } else if (seqOf(fresh) > cursor) {
    thread.append(fresh);
    htmx.process(fresh);
    if (fresh.matches(".row") && !isFolded(fresh)) unread += 1;
  } else {
    early.set(fresh.id, fresh);
  }
}

/** A page left open for days keeps only its newest rows. The rest load again on scroll. */
function trim() {
  if (thread.childElementCount <= MAX_ROWS) return;
  const pieces = [...thread.children];
  const first = seqOf(pieces.slice(-MAX_ROWS / 2).find((piece) => !isGap(piece)));
  pieces.filter((piece) => seqOf(piece) < first).forEach((piece) => piece.remove());
  const gap = document.getElementById("earlier").content.firstElementChild.cloneNode(true);
  gap.elements.through.value = gap.dataset.seq = first - 1;
  thread.prepend(gap);
  htmx.process(gap);
}

function fold() {
  foldAsides(thread);
  foldQuietRuns(thread);
  markCited(thread);
}

function settle() {
  if (document.activeElement.matches("#thread textarea")) following = false;
  if (following) {
    // Folding waits for this, so that a run never closes on someone who is reading it.
    if (needsFolding) foldQuietRuns(thread);
    needsFolding = false;
    unread = 0;
    scroller.scrollTop = scroller.scrollHeight;
    lastTop = scroller.scrollTop;
  }
  jump.hidden = following || distanceToEnd() < 1;
  jump.textContent = unread ? `${unread.toLocaleString()} new ↓` : "Latest ↓";
}

const distanceToEnd = () => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;

function followAgain() {
  following = true;
  settle();
}

// Only the reader moves the view up, so rows that arrive during a scroll never end the following.
function noticeScroll() {
  if (scroller.scrollTop === lastTop) return;
  if (distanceToEnd() < 4) following = true;
  else if (scroller.scrollTop < lastTop) following = false;
  lastTop = scroller.scrollTop;
}
scroller.addEventListener("scroll", () => {
  noticeScroll();
  if (!following || unread || !jump.hidden) settle();
});
// Someone who opens a fold is reading it.
thread.addEventListener("click", ({ target }) => {
  if (target.closest("details:not([open]) > summary")) following = false;
  const line = target.closest(".quiet-runs");
  if (!line) return;
  following = false;
  if (line.parentElement === thread) toggle(line);
  else toggleAside(line.parentElement);
  fold();
});
// Someone who answers a card near the end wants to see what comes of it.
thread.addEventListener("answered", ({ detail }) => {
  if (!detail.successful || !detail.isPost) return;
  document.activeElement.blur();
  if (distanceToEnd() < scroller.clientHeight) followAgain();
});
// Folded rows leave the gap in view, and it would go on to load a whole quiet history.
thread.addEventListener("htmx:beforeRequest", (event) => {
  const isUnasked = event.detail.requestConfig.triggeringEvent?.type === "intersect";
  if (isUnasked && thread.querySelectorAll(":scope > [hidden]").length > MAX_FOLDED_UNASKED) event.preventDefault();
});
jump.addEventListener("click", followAgain);
const resizes = new ResizeObserver(settle);
[scroller, scroller.firstElementChild].forEach((box) => resizes.observe(box));

// Filling a gap keeps the row beside it where it was on the screen.
let restorePlace = () => {};
thread.addEventListener("htmx:beforeSwap", ({ target, detail }) => {
  if (!isGap(target)) return;
  const downwards = detail.requestConfig.parameters.side === "start";
  const pieces = [...thread.children];
  const index = pieces.indexOf(target);
  const nearest = downwards ? pieces.slice(0, index).reverse() : pieces.slice(index + 1);
  const tops = new Map(nearest.filter(isShown).map((piece) => [piece, piece.getBoundingClientRect().top]));
  restorePlace = () => {
    const anchor = [...tops.keys()].find(isShown);
    if (anchor) scroller.scrollTop += anchor.getBoundingClientRect().top - tops.get(anchor);
  };
});
thread.addEventListener("htmx:afterSwap", () => {
  for (const [id, fresh] of early) {
    if (document.getElementById(id) && early.delete(id)) place(fresh);
  }
  fold();
  restorePlace();
  restorePlace = () => {};
});

if (composer) {
  const { text } = composer.elements;
  text.addEventListener("keydown", (event) => {
    const onTouchScreen = matchMedia("(pointer: coarse)").matches;
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || onTouchScreen) return;
    event.preventDefault();
    composer.requestSubmit();
  });
  composer.addEventListener("answered", ({ detail }) => detail.successful && detail.isPost && followAgain());
}

if (thread.dataset.at) {
  const { at, atRun } = thread.dataset;
  const asked = atRun === undefined ? `[data-holds~="${at}"]` : `#run-${at}`;
  const target = thread.querySelector(asked) ?? [...thread.children].findLast((piece) => seqOf(piece) <= at);
  target?.setAttribute("aria-current", "true");
  reveal(thread, target);
  revealAside(target);
}
fold();
const linked = thread.querySelector("[aria-current]");
linked?.scrollIntoView({ block: linked.offsetHeight > scroller.clientHeight ? "start" : "center" });
settle();

follow(
  thread.dataset.socket,
  thread.dataset.cursor,
  (message) => {
    noticeScroll(); // Its event comes a frame late, by when the view would be back at the end.
    const cursor = Number(thread.dataset.cursor);
    for (const piece of [...parse(message.pieces ?? "").children]) place(piece, cursor);
    for (const region of [...parse(message.regions ?? "").children]) {
      update(document.getElementById(region.id), region);
    }
    if ("provisional" in message) {
      provisional.querySelector(".content").replaceChildren(parse(message.provisional));
      provisional.hidden = !message.provisional;
    }
    thread.dataset.cursor = message.cursor;
    needsFolding ||= "pieces" in message;
    if (following) trim();
    if ("pieces" in message) {
      foldAsides(thread);
      markCited(thread);
    }
    settle();
  },
  (connected) => {
    const words = connected ? "Live" : "Connection lost. Retrying…";
    if (connection.textContent !== words) connection.textContent = words;
    connection.className = `state ${connected ? "done" : "failed"}`;
    if (!connected) provisional.hidden = true;
  },
);
