// Sends only the effects of the tools that are ticked. A long list would pass the limit on fields.

document.addEventListener("htmx:configRequest", ({ detail: { formData } }) => {
  const ticked = formData.getAll("tool").map((name) => `effect:${name}`);
  for (const name of [...formData.keys()]) {
    if (name.startsWith("effect:") && !ticked.includes(name)) formData.delete(name);
  }
});
