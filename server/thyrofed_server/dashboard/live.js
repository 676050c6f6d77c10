// The server draws everything. This fetches the page again, and swaps in the parts that have changed.
const EVERY_MS = 2000;
let pressed = false;
addEventListener("pointerdown", () => (pressed = true));
for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => (pressed = false));

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(10000) });
  if (!response.ok) throw new Error(response.statusText);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of document.querySelectorAll("[data-live]")) {
    const html = fresh.getElementById(part.id).innerHTML;
    const selected = !getSelection().isCollapsed && getSelection().containsNode(part, true);
    if (pressed || selected || part.innerHTML === html) continue;
    const focused = part.contains(document.activeElement) && document.activeElement.id;
    part.innerHTML = html;
    if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  }
}

async function keepFresh() {
  if (!document.hidden) {
    document.getElementById("gone").hidden = await refresh().then(() => true, () => false);
  }
  setTimeout(keepFresh, EVERY_MS);
}

if (document.querySelector("[data-live]")) setTimeout(keepFresh, EVERY_MS);

// Starting a run takes some seconds, and the button says so meanwhile.
addEventListener("submit", ({ submitter }) => {
  if (submitter?.dataset.busy) submitter.textContent = submitter.dataset.busy;
});

document.getElementById("chooser")?.addEventListener("change", async ({ target }) => {
  const [file] = target.files;
  if (!file) return;
  target.setCustomValidity(file.size > 2 ** 18 ? "This file is too large to be a study." : "");
  if (!target.reportValidity()) return;
  target.form.file.value = file.name;
  target.form.study.value = await file.text();
});
