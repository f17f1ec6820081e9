// A form's files. They are chosen, dropped or pasted, and only those that it lists are sent.
import { readFiles, writeFiles } from "./drafts.js";

const filesOf = new WeakMap();

document.addEventListener("change", ({ target }) => {
  if (target.type !== "file") return;
  attach(target.form, target.files);
  target.value = "";
});

// A file may be dropped anywhere on the page. Otherwise the browser would leave to show it.
document.addEventListener("dragover", (event) => {
  if (event.dataTransfer.types.includes("Files")) event.preventDefault();
});

document.addEventListener("drop", (event) => take(event, event.dataTransfer));

// Cells that are copied from a spreadsheet come with a picture of them, and the text is what is meant.
document.addEventListener("paste", (event) => {
  const { types } = event.clipboardData;
  if (!(types.includes("text/plain") && types.includes("text/html"))) take(event, event.clipboardData);
});

export function attached(form) {
  return filesOf.get(form) ?? [];
}

export function detach(form, files) {
  if (!files.length) return;
  list(form, attached(form).filter((file) => !files.includes(file)));
  return saveFiles(form);
}

export function saveFiles(form, files = attached(form)) {
  return writeFiles(form, files);
}

export async function restoreFiles(form) {
  const kept = await readFiles(form);
  if (kept.length) list(form, [...kept, ...attached(form)]);
}

function take(event, { files, items }) {
  if (!files.length) return;
  event.preventDefault();
  const form = document.querySelector("[type=file]")?.form;
  if (!form) return;
  if ([...items].some((item) => item.webkitGetAsEntry()?.isDirectory)) {
    form.querySelector(".problem").textContent = "A folder cannot be attached. Attach its files, or a zip of it.";
  } else attach(form, files);
}

function attach(form, files) {
  list(form, [...attached(form), ...files]);
  saveFiles(form);
}

function list(form, files) {
  filesOf.set(form, files);
  const chips = form.querySelector("[data-chosen]");
  for (const link of chips.querySelectorAll("a")) URL.revokeObjectURL(link.href);
  chips.replaceChildren(...files.map((file) => chip(form, file)));
}

function chip(form, file) {
  const [item, link, remove] = ["li", "a", "button"].map((tag) => document.createElement(tag));
  // As plain bytes, so that an HTML file can never open as one of these pages.
  const href = URL.createObjectURL(new Blob([file], { type: "application/octet-stream" }));
  Object.assign(link, { href, download: file.name, textContent: file.name });
  Object.assign(remove, { type: "button", className: "quiet", textContent: "×", ariaLabel: `Remove ${file.name}` });
  remove.onclick = () => {
    detach(form, [file]);
    form.querySelector("[type=file]")?.focus();
  };
  item.append(link, remove);
  return item;
}
