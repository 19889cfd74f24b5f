// The forms that narrow events. The reader types local times, and the address holds exact ones.

const form = document.querySelector(".narrowing");
if (form) look(form);

function look(form) {
  const times = form.querySelectorAll("[data-moment]");
  const picker = form.querySelector(".picker");
  for (const input of times) if (input.dataset.moment) show(input, new Date(input.dataset.moment));
  form.querySelector("[data-zone]").textContent = `Times are in ${Intl.DateTimeFormat().resolvedOptions().timeZone}`;

  form.addEventListener("formdata", ({ formData }) => {
    for (const input of times) {
      // An hour that the clocks repeat has two readings, so a time that was not edited is kept.
      const exact = input.value === input.defaultValue ? input.dataset.moment : input.value;
      if (input.value) formData.set(input.name, new Date(exact).toISOString());
    }
    for (const name of new Set(formData.keys())) {
      const values = formData.getAll(name).filter(Boolean);
      formData.delete(name);
      for (const value of values) formData.append(name, value);
    }
  });

  form.addEventListener("click", ({ target }) => {
    if (!target.dataset.last) return;
    const { since, until } = form.elements;
    show(since, new Date(Math.floor(Date.now() / 60_000) * 60_000 - target.dataset.last * 1000));
    until.value = "";
    form.requestSubmit();
  });

  form.addEventListener("change", ({ target }) => {
    const ticked = [...picker.querySelectorAll(":checked")].map((box) => box.parentElement.textContent.trim());
    if (picker.contains(target)) picker.querySelector(".button").textContent = ticked.join(", ") || "Any";
  });
  document.addEventListener("click", ({ target }) => picker.contains(target) || (picker.open = false));
  picker.addEventListener("keydown", ({ key }) => {
    if (key !== "Escape") return;
    picker.open = false;
    picker.firstElementChild.focus();
  });
}

function show(input, moment) {
  const local = new Date(moment - moment.getTimezoneOffset() * 60_000).toISOString();
  input.value = input.defaultValue = local.slice(0, 16);
  input.dataset.moment = moment.toISOString();
}
