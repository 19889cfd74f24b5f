// Folds consecutive quiet runs into one line. It reads only the rows, so live and reloaded agree.

const opened = new Set(); // The ids of the runs whose fold the reader has opened.
const stretchOf = new WeakMap();

export function foldQuietRuns(thread) {
  const stretches = quietStretches(runsIn(thread));
  const lines = new Set();
  const hidden = new Set();
  for (const runs of stretches) {
    const isOpen = runs.some(([heading]) => opened.has(heading.id));
    lines.add(drawLine(runs, isOpen));
    if (!isOpen) runs.flat().forEach((piece) => hidden.add(piece));
  }
  for (const piece of [...thread.children]) {
    if (isLine(piece) && !lines.has(piece)) piece.remove();
    else if (!piece.dataset.aside && piece.hidden !== hidden.has(piece)) piece.hidden = hidden.has(piece);
  }
}

export function toggle(line) {
  const isOpen = line.ariaExpanded === "true";
  for (const [heading] of stretchOf.get(line)) opened[isOpen ? "delete" : "add"](heading.id);
}

/** Keeps open the fold that holds this piece, now or later. */
export function reveal(thread, piece) {
  const run = runsIn(thread).find((pieces) => pieces.includes(piece));
  if (run) opened.add(run[0].id);
}

const isLine = (piece) => piece.matches(".quiet-runs");

/** Each heading with its rows, and any thin lines of background work. Other pieces stand alone. */
function runsIn(thread) {
  const runs = [];
  for (const piece of thread.children) {
    if (isLine(piece)) continue;
    const run = runs.at(-1);
    const belongs = run?.[0].matches(".run") && (piece.dataset.run === run[0].dataset.run || piece.querySelector(".thin"));
    if (belongs) run.push(piece);
    else runs.push([piece]);
  }
  return runs;
}

function quietStretches(runs) {
  const newest = runs.findLastIndex(([first]) => first.matches(".run"));
  const stretches = [[]];
  runs.slice(0, Math.max(newest, 0)).forEach((run, index) => {
    const [heading] = run;
    const isWhole = Number(runs[index + 1][0].dataset.seq) > Number(heading.dataset.version);
    const isQuiet = "quiet" in heading.dataset && isWhole && !run.some((piece) => piece.querySelector(".spoken"));
    if (isQuiet) stretches.at(-1).push(run);
    else stretches.push([]);
  });
  return stretches.filter((stretch) => stretch.length > 1);
}

function drawLine(runs, isOpen) {
  const [[first]] = runs;
  let line = first.previousElementSibling;
  if (!line || !isLine(line)) {
    line = document.getElementById("quiet-runs").content.firstElementChild.cloneNode(true);
    first.before(line);
  }
  const find = (run, selector) => run.map((piece) => piece.querySelector(selector)).findLast(Boolean)?.textContent ?? "";
  const [count, verdict, times] = line.children;
  count.textContent = `${runs.length} quiet runs`;
  verdict.textContent = find(runs.at(-1), ".verdict");
  times.textContent = `${find(runs[0].slice(0, 2), "time")} – ${find(runs.at(-1), "time")}`;
  line.dataset.seq = first.dataset.seq;
  line.ariaExpanded = isOpen;
  stretchOf.set(line, runs);
  return line;
}
