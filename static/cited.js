// Highlights the rows of the events that a finding cites.

export function markCited(thread) {
  const cited = [...document.querySelectorAll("[data-cites]")].flatMap((each) => each.dataset.cites.split(" "));
  const rows = new Set(cited.filter(Boolean).map((seq) => thread.querySelector(`.row[data-holds~="${seq}"]`)));
  for (const row of new Set([...thread.querySelectorAll("[data-cited]"), ...rows])) row?.toggleAttribute("data-cited", rows.has(row));
}
