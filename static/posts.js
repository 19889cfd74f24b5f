// Makes every form and button act once, and tells the page how each post was answered.
//
// A control is deaf to the second half of a double click, and while its post is on its way. Each
// post has a key, by which the server knows one that is sent again (sessions_app/pages/once.py).

const KEY_FIELD = "idempotency_key";
const UNANSWERED = "unanswered-post";
const PLAIN_FORM_PATIENCE_MS = 10_000; // A download or a stopped load leaves the page in place.
const busy = new Set();
const on = (name, listener, options) => document.addEventListener(name, listener, options);
const controlOf = (element) => element.closest("form") ?? element;
const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
let firstClickPosted = false;

// Until htmx has taken them over, buttons would only reload the page, or replace it with a fragment.
// The stylesheet holds them off.
on("htmx:load", () => document.documentElement.classList.add("ready"));

// By the second click, another button may be in the first one's place: Resume, where Pause was.
on("click", (event) => {
  if (event.detail <= 1) firstClickPosted = false;
  if (!firstClickPosted) return;
  event.preventDefault();
  event.stopPropagation();
}, { capture: true });

on("htmx:confirm", (event) => {
  const { verb, elt } = event.detail;
  if (verb === "post" && busy.has(controlOf(elt))) event.preventDefault();
});

on("htmx:configRequest", ({ detail }) => {
  detail.headers["X-CSRFToken"] = document.querySelector("meta[name=csrf-token]").content;
  if (detail.verb !== "post") return;
  const last = JSON.parse(sessionStorage.getItem(UNANSWERED));
  detail.parameters[KEY_FIELD] = last?.path === detail.path ? last.key : newKey();
});

// htmx tells only the button of its answer, and a live page may have removed that by then.
on("htmx:beforeSend", ({ detail: { xhr, requestConfig } }) => {
  const { elt, verb, path, parameters } = requestConfig;
  const control = controlOf(elt);
  const isPost = verb === "post";
  const post = isPost && JSON.stringify({ path, key: parameters[KEY_FIELD] });
  if (isPost) {
    firstClickPosted = true;
    busy.add(control);
    sessionStorage.setItem(UNANSWERED, post);
  }
  let isAborted = false;
  xhr.addEventListener("abort", () => (isAborted = true));
  xhr.addEventListener("loadend", () => {
    const isKnown = xhr.status > 0 && xhr.status < 500;
    if (isKnown && sessionStorage.getItem(UNANSWERED) === post) sessionStorage.removeItem(UNANSWERED);
    if (xhr.getResponseHeader("HX-Redirect")) releaseLater(control);
    else busy.delete(control);
    if (isAborted) return;
    const detail = { control, elt, xhr, isPost, sent: parameters, successful: isKnown && xhr.status < 400 };
    (control.isConnected ? control : document).dispatchEvent(new CustomEvent("answered", { detail, bubbles: true }));
  });
});

// A form that htmx does not send keeps its key, so the browser's "send again" repeats nothing.
on("submit", (event) => {
  const form = event.target;
  if (event.defaultPrevented || form.getAttribute("method") !== "post") return;
  if (busy.has(form)) return event.preventDefault();
  firstClickPosted = true;
  busy.add(form);
  releaseLater(form);
  if (form.elements[KEY_FIELD]) return;
  form.append(Object.assign(document.createElement("input"), { type: "hidden", name: KEY_FIELD, value: newKey() }));
});

function releaseLater(control) {
  setTimeout(() => busy.delete(control), PLAIN_FORM_PATIENCE_MS);
}

// Back brings a page out of the browser's cache as it was left. What is sent from it now is new.
addEventListener("pageshow", ({ persisted }) => {
  if (!persisted) return;
  busy.clear();
  for (const field of document.getElementsByName(KEY_FIELD)) field.value = newKey();
});
