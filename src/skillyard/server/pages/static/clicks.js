// Keeps a click from reaching a button that it was not meant for.

const SETTLE_MS = 600;

let actions = [];
let timer = null;

// By the second click of a double click, the first may have put another button there.
document.addEventListener("click", (event) => event.detail > 1 && ignoreOnButton(event), true);
document.addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && ignoreOnButton(event), true);

// When a redraw removes or moves an action, the actions take no click for a moment: see controls.css.
document.addEventListener("redrawn", () => {
  const before = actions;
  noteActions();
  if (before.every((action, index) => action === actions[index])) return;
  document.body.toggleAttribute("data-settling", true);
  clearTimeout(timer);
  timer = setTimeout(() => document.body.removeAttribute("data-settling"), SETTLE_MS);
});

export function noteActions() {
  actions = [...document.querySelectorAll("[data-api]")].map((each) => {
    return `${each.closest("[id]").getAttribute("id")} ${each.dataset.api}`;
  });
}

function ignoreOnButton(event) {
  if (!event.target.closest("button")) return;
  event.preventDefault();
  event.stopPropagation();
}
