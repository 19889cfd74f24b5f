// Has the rows of a monitor's trial checked one after another. Leaving the page ends the trial.

const trial = document.getElementById("trial");

// A condition costs nothing, so it has no button to wait for.
trial.addEventListener("htmx:afterSwap", ({ target }) => {
  if (target === trial && !document.getElementById("start-trial")) run();
});
trial.addEventListener("click", ({ target }) => {
  if (target.id !== "start-trial") return;
  target.disabled = true;
  run();
});

async function run() {
  const list = trial.querySelector("[data-trial]");
  for (const row of list?.children ?? []) {
    if (!row.isConnected) return;
    const verdict = row.querySelector(".verdict");
    verdict.firstElementChild.classList.add("busy");
    const answer = await fetch(list.dataset.trial, {
      method: "POST",
      headers: { "HX-Request": "true", "X-CSRFToken": document.querySelector("meta[name=csrf-token]").content },
      body: new URLSearchParams({ ...row.dataset, monitor: list.dataset.monitor }),
    }).catch(() => null);
    const isRefusal = answer?.headers.get("Content-Type")?.startsWith("text/plain");
    if (answer?.ok && !answer.redirected) verdict.innerHTML = await answer.text();
    else verdict.textContent = `Not checked. ${isRefusal ? await answer.text() : "The console did not answer."}`;
  }
}
