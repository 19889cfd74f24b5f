// The live thread: puts rows in their place, and follows the end only while the reader is there.

import { parse, update } from "./dom.js";
import { follow } from "./socket.js";

const MAX_ROWS = 1500;
const [thread, scroller, jump, provisional, connection, composer] =
  ["thread", "scroller", "jump", "provisional", "connection", "composer"].map((id) => document.getElementById(id));

const seqOf = (piece) => Number(piece.dataset.seq);
const isGap = (piece) => piece.matches(".gap");
/** Changes to rows that are still inside a gap. The page that fills it may be older than they are. */
const early = new Map();
let following = !thread.dataset.at;
let unread = 0;

function place(fresh, cursor) {
  const old = fresh.id && document.getElementById(fresh.id);
  if (old) {
    if (Number(fresh.dataset.version) > Number(old.dataset.version)) update(old, fresh);
  } else if (seqOf(fresh) > cursor) {
    thread.append(fresh);
    htmx.process(fresh);
    if (fresh.matches(".row")) unread += 1;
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

function settle() {
  if (following) {
    unread = 0;
    scroller.scrollTop = scroller.scrollHeight;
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
let lastTop = 0;
scroller.addEventListener("scroll", () => {
  if (distanceToEnd() < 4) following = true;
  else if (scroller.scrollTop < lastTop) following = false;
  lastTop = scroller.scrollTop;
  if (!following || unread || !jump.hidden) settle();
});
// Someone who opens a fold is reading it.
thread.addEventListener("click", ({ target }) => {
  if (target.closest("details:not([open]) > summary")) following = false;
});
jump.addEventListener("click", followAgain);
const resizes = new ResizeObserver(settle);
[scroller, scroller.firstElementChild].forEach((box) => resizes.observe(box));

// Filling a gap keeps the row beside it where it was on the screen.
let restorePlace = () => {};
thread.addEventListener("htmx:beforeSwap", ({ target, detail }) => {
  if (!isGap(target)) return;
  const downwards = detail.requestConfig.parameters.side === "start";
  const anchor = downwards ? target.previousElementSibling : target.nextElementSibling;
  const top = anchor?.getBoundingClientRect().top;
  restorePlace = () => anchor && (scroller.scrollTop += anchor.getBoundingClientRect().top - top);
});
thread.addEventListener("htmx:afterSwap", () => {
  for (const [id, fresh] of early) {
    if (document.getElementById(id) && early.delete(id)) place(fresh);
  }
  restorePlace();
  restorePlace = () => {};
});

if (composer) {
  const { text, standing, feedback } = composer.elements;
  let sent = "";
  text.addEventListener("keydown", (event) => {
    const onTouchScreen = matchMedia("(pointer: coarse)").matches;
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || onTouchScreen) return;
    event.preventDefault();
    composer.requestSubmit();
  });
  composer.addEventListener("htmx:beforeRequest", () => (sent = text.value));
  composer.addEventListener("htmx:afterRequest", ({ detail }) => {
    if (!detail.successful || detail.requestConfig.verb !== "post") return;
    // Whatever was typed while the message was on its way stays.
    if (text.value.startsWith(sent)) text.value = text.value.slice(sent.length);
    standing.checked = false;
    if (feedback) feedback.checked = false;
    followAgain();
  });
}

if (thread.dataset.at) {
  const { at, atRun } = thread.dataset;
  const asked = atRun === undefined ? `[data-holds~="${at}"]` : `#run-${at}`;
  const target = thread.querySelector(asked) ?? [...thread.children].findLast((piece) => seqOf(piece) <= at);
  target?.setAttribute("aria-current", "true");
  target?.scrollIntoView({ block: "center" });
}
settle();

follow(
  thread.dataset.socket,
  thread.dataset.cursor,
  (message) => {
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
    if (following) trim();
    settle();
  },
  (connected) => {
    const words = connected ? "Live" : "Connection lost. Retrying…";
    if (connection.textContent !== words) connection.textContent = words;
    connection.className = `state ${connected ? "done" : "failed"}`;
    if (!connected) provisional.hidden = true;
  },
);
