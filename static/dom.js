// Brings HTML from the server into the page without disturbing what the reader is doing.

const READERS_OWN = new Set(["open", "aria-current", "data-draft", "data-changed"]);
const DRAFT = "[data-draft]";
const UNITS = [[86_400, "days"], [3600, "h"], [60, "min"]];
const CLOCK = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
const today = new Intl.DateTimeFormat(undefined, CLOCK);
const otherDay = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", ...CLOCK, second: undefined });
const inFull = new Intl.DateTimeFormat(undefined, { dateStyle: "full", timeStyle: "long" });

export function localiseTimes(root) {
  for (const time of root.querySelectorAll("time:not([title])")) {
    const when = new Date(time.dateTime);
    const isToday = when.toDateString() === new Date().toDateString();
    time.textContent = (isToday ? today : otherDay).format(when);
    time.title = inFull.format(when);
  }
  for (const time of root.querySelectorAll(".from-now time")) {
    const words = fromNow(new Date(time.dateTime));
    if (time.textContent !== words) time.textContent = words;
  }
}

function fromNow(when) {
  const seconds = (when - Date.now()) / 1000;
  const [size, unit] = UNITS.find(([size]) => Math.abs(seconds) >= 2 * size) ?? [1, "s"];
  const span = `${Math.round(Math.abs(seconds) / size)} ${unit}`;
  return span === "0 s" ? "just now" : seconds < 0 ? `${span} ago` : `in ${span}`;
}

export function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  localiseTimes(template.content);
  return template.content;
}

/** Make `old` read like `fresh`, touching only the nodes that differ. */
export function update(old, fresh) {
  morph(old, fresh);
  htmx.process(old);
}

function morph(old, fresh) {
  if (old.isEqualNode(fresh) || (old.className === "refusal" && fresh.className === "refusal")) return;
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id) return old.replaceWith(fresh);
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue = fresh.nodeValue);

  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (READERS_OWN.has(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  morphChildren(old, fresh);
}

/** A child with an id is matched by it, and the others in order. Moving a node would blur it. */
function morphChildren(old, fresh) {
  const wanted = [...fresh.childNodes];
  const ids = new Set(wanted.map((child) => child.id));
  const named = new Map([...old.children].map((child) => [child.id, child]));
  let next = old.firstChild;
  const skip = (isUnwanted) => {
    while (next && isUnwanted(next)) {
      const unwanted = next;
      next = next.nextSibling;
      if (!ids.has(unwanted.id || null)) discard(unwanted);
    }
  };

  for (const child of wanted) {
    const twin = child.id && named.get(child.id);
    if (twin && !(next && precedes(next, twin))) old.insertBefore(twin, next);
    else skip((node) => (twin ? node !== twin : node.id && !ids.has(node.id)));

    const match = twin || (!child.id && !next?.id && next);
    if (match === next && next) next = next.nextSibling;
    if (match) morph(match, child);
    else old.insertBefore(child, next);
  }
  skip(() => true);
}

const precedes = (node, other) => node === other || node.compareDocumentPosition(other) & Node.DOCUMENT_POSITION_FOLLOWING;

/** What someone has typed stays on the page, marked as left over, until they let it go. */
function discard(node) {
  const draft = node.matches?.(DRAFT) ? node : node.querySelector?.(DRAFT);
  if (!draft) return node.remove();
  draft.dataset.leftOver = node.dataset.leftOver = "";
}
