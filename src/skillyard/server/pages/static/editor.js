// Numbers the lines of the textarea in an `.editor`.

for (const type of ["input", "change", "scroll"]) document.addEventListener(type, number, true);

function number({ type, target }) {
  if (!target.matches?.(".editor textarea")) return;
  const gutter = target.parentNode.querySelector("pre");
  if (type !== "scroll") gutter.textContent = target.value.split("\n").map((_, index) => index + 1).join("\n");
  gutter.scrollTop = target.scrollTop;
}
