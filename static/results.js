// Clears a test's result once the fields that were tested are edited.
//
// `data-result-of` on the result names those fields. `data-found-for` does the same on a field that
// holds a fact about them, such as a model's context window, until someone types in that field.

const edits = new WeakMap();
const sentAt = new WeakMap();

document.addEventListener("input", ({ target }) => {
  delete target.dataset.foundFor;
  if (!target.form || !target.name) return;
  const found = target.form.querySelector(`[data-found-for~="${target.name}"]`);
  for (const result of target.form.querySelectorAll(`[data-result-of~="${target.name}"]`)) outdate(result, found);
});

function outdate(result, found) {
  edits.set(result, (edits.get(result) ?? 0) + 1);
  if (found?.value) {
    found.value = "";
    say(result, `${found.dataset.label} was cleared, since it belonged to the earlier choice. Test again, or type it.`);
  } else if (result.childElementCount && !result.querySelector("[data-outdated]")) {
    say(result, "The form has been edited since this was tried. Try it again.");
  }
}

document.addEventListener("htmx:beforeSend", ({ detail: { xhr, target } }) => {
  sentAt.set(xhr, edits.get(target));
});

document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  const { xhr, target, shouldSwap } = detail;
  if (!shouldSwap || sentAt.get(xhr) === edits.get(target)) return;
  detail.shouldSwap = false;
  say(target, "The form was edited while this was being tried, so the result is not shown.");
});

function say(result, sentence) {
  const note = Object.assign(document.createElement("p"), { className: "aside", textContent: sentence });
  note.dataset.outdated = "";
  result.replaceChildren(note);
}
