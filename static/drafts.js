// What is typed into a form with data-keeps-draft outlasts a reload, in this tab, until it is sent.
// It also outlasts the card that the form is on: see `discard` in dom.js.

const FORM = "[data-keeps-draft]";
const on = (name, listener) => document.addEventListener(name, listener);
const keyOf = (form) => form.getAttribute("hx-post");
const stored = (key) => JSON.parse(sessionStorage.getItem(key)) ?? {};
const fieldsOf = (form) => [...form.querySelectorAll("textarea, select, input:not([type=hidden])")];
const property = (field) => (field.type === "checkbox" ? "checked" : "value");

function isChanged(field) {
  if (field.type === "checkbox") return field.checked !== field.defaultChecked;
  return field.options ? field.selectedIndex > 0 : field.value !== field.defaultValue;
}

/** Marks the form and its changed fields, for styles and for dom.js, and stores their values. */
function keep(form) {
  for (const field of fieldsOf(form)) field.toggleAttribute("data-changed", isChanged(field));
  const changed = fieldsOf(form).filter(isChanged);
  form.toggleAttribute("data-draft", changed.length > 0);
  sessionStorage.removeItem(keyOf(form));
  if (!changed.length) return;
  const values = Object.fromEntries(changed.map((field) => [field.name, field[property(field)]]));
  try {
    sessionStorage.setItem(keyOf(form), JSON.stringify(values));
  } catch {
    // The tab's storage is full. The words are still on the page.
  }
}

function restore(root) {
  for (const form of root.querySelectorAll(`${FORM}:not([data-draft])`)) {
    const values = stored(keyOf(form));
    for (const field of fieldsOf(form).filter(({ name }) => name in values)) {
      field[property(field)] = values[field.name];
      field.closest("details")?.setAttribute("open", "");
    }
    keep(form);
  }
}

/** Shows each warning that the form which posts to data-if-edited holds edited arguments. */
function warnOfEdits(root) {
  for (const warning of root.querySelectorAll("[data-if-edited]")) {
    warning.hidden = !("arguments" in stored(warning.dataset.ifEdited));
  }
}

restore(document);
on("htmx:afterSwap", ({ target }) => {
  restore(target);
  warnOfEdits(target);
});

on("input", ({ target }) => target.form?.matches(FORM) && keep(target.form));

on("reset", ({ target: form }) => {
  if (!form.matches(FORM)) return;
  sessionStorage.removeItem(keyOf(form));
  delete form.dataset.draft;
  for (const field of fieldsOf(form)) delete field.dataset.changed;
  if ("leftOver" in form.dataset) setTimeout(() => form.remove());
});

// Back to its defaults. In a form that stays, whatever was typed while the post was on its way stays.
on("answered", ({ detail: { control: form, elt, isPost, successful, sent } }) => {
  if (!(isPost && successful && form.matches(FORM)) || "sendsNothing" in elt.dataset) return;
  const box = form.querySelector("[data-types-on]");
  const rest = box && (box.value.startsWith(sent[box.name]) ? box.value.slice(sent[box.name].length) : box.value);
  sessionStorage.removeItem(keyOf(form)); // A form that has left the page gets no reset event here.
  form.reset();
  if (!rest) return;
  box.value = rest;
  keep(form);
});

on("submit", ({ target }) => target.matches("[data-signs-out]") && sessionStorage.clear());
