// Folds each sub-agent, branch and side call into one line. Their rows stay in the log's order,
// which may be among the main line's, and what asks or tells a person something is never folded.

const opened = new Set(); // The ids of the runs that the reader has opened.

export const isFolded = (piece) => piece.matches("[data-aside]:not([data-asks], :has(.spoken))") && !opened.has(piece.dataset.run);

export function foldAsides(thread) {
  const runs = Map.groupBy(thread.querySelectorAll(":scope > [data-aside]"), (piece) => piece.dataset.run);
  const lines = new Map([...thread.querySelectorAll(":scope > .aside-line")].map((line) => [line.dataset.run, line]));
  for (const [run, pieces] of runs) {
    for (const piece of pieces) piece.hidden = isFolded(piece);
    drawLine(lines.get(run), run, pieces);
    lines.delete(run);
  }
  lines.forEach((line) => line.remove());

  // A row that follows another run's says whose it is.
  let run;
  for (const piece of thread.querySelectorAll(":scope > :not([hidden])")) {
    piece.toggleAttribute("data-resumes", "aside" in piece.dataset && piece.dataset.run !== run);
    run = piece.dataset.run;
  }
}

export function toggleAside(line) {
  if (!opened.delete(line.dataset.run)) opened.add(line.dataset.run);
}

export function revealAside(piece) {
  if (piece && isFolded(piece)) opened.add(piece.dataset.run);
}

function drawLine(line, run, pieces) {
  const [first] = pieces;
  line ??= document.getElementById("aside-line").content.firstElementChild.cloneNode(true);
  if (line.nextElementSibling !== first) first.before(line);
  Object.assign(line.dataset, { run, seq: first.dataset.seq });
  const find = (selector) => pieces.values().map((piece) => piece.querySelector(selector)).find(Boolean)?.textContent;
  const button = line.firstElementChild;
  const [kind, task, steps] = button.children;
  kind.textContent = first.dataset.aside;
  task.textContent = find(".tone-user .typed")?.slice(0, 200) ?? "";
  steps.textContent = find(".steps-taken") ?? "";
  button.ariaExpanded = opened.has(run);
}
