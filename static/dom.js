// Brings HTML from the server into the page without disturbing what the reader is doing.

const READERS_OWN = new Set(["open", "aria-current"]);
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
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id) return old.replaceWith(fresh);
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue = fresh.nodeValue);

  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (READERS_OWN.has(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const [had, wanted] = [[...old.childNodes], [...fresh.childNodes]];
  wanted.forEach((child, index) => (had[index] ? morph(had[index], child) : old.append(child)));
  had.slice(wanted.length).forEach((child) => child.remove());
}
