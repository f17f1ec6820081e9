// Keeps what is typed in a form until it is sent: text in localStorage, and files in IndexedDB.
//
// A draft belongs to the token's scope and to one form. The form's `data-key` names it, or else
// its place, its address and its hidden fields do.

const KEPT_MS = 30 * 24 * 3600 * 1000;
const PREFIX = "draft ";
const TYPED = "textarea, select, input:not([type=hidden], [type=file])";

const database = new Promise((resolve, reject) => {
  const opening = indexedDB.open("drafts");
  opening.onupgradeneeded = () => opening.result.createObjectStore("files");
  opening.onsuccess = () => resolve(opening.result);
  opening.onerror = reject;
});

clearDrafts(Date.now() - KEPT_MS);

document.addEventListener("input", ({ target }) => {
  if (!target.form?.matches("[data-api], [data-key]")) return;
  saveText(target.form);
  if (target.required && !target.value) spendKey(target.form); // what is typed next is a new request
});

// Gives the value of each field that is not as the server drew it.
export function typedIn(form) {
  const changed = [...form.querySelectorAll(TYPED)].filter((field) => field.value !== defaultOf(field));
  return Object.fromEntries(changed.map((field) => [idOf(field), field.value]));
}

export function saveText(form, typed = typedIn(form)) {
  write(form, "text", Object.keys(typed).length ? typed : null);
}

// Gives whether there was any.
export function restoreText(form) {
  const typed = read(form, "text");
  if (typed) fill(form, typed);
  return Boolean(typed);
}

// Empties a form, but for what has been typed since it was sent.
export function discardSent(form, sent) {
  const since = Object.entries(typedIn(form)).filter(([id, value]) => value !== sent[id]);
  const isMessage = form.dataset.then === "chat";
  const rest = (id, value) => (isMessage && value.startsWith(sent[id]) ? value.slice(sent[id].length) : value);
  form.reset();
  fill(form, Object.fromEntries(since.map(([id, value]) => [id, rest(id, value)])));
  saveText(form);
}

export function idempotencyKey(form) {
  const key = read(form, "key") ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
  write(form, "key", key);
  return key;
}

export function spendKey(form) {
  write(form, "key", null);
}

export async function readFiles(form) {
  return (read(form, "files") && (await withFiles((store) => store.get(keyOf(form, "files"))))) || [];
}

export function writeFiles(form, files) {
  const key = keyOf(form, "files");
  write(form, "files", files.length);
  return withFiles((store) => (files.length ? store.put(files, key) : store.delete(key)));
}

export function clearDrafts(before = Infinity) {
  const isOld = (key) => key.startsWith(PREFIX) && JSON.parse(localStorage[key]).at < before;
  const keys = Object.keys(localStorage).filter(isOld);
  for (const key of keys) localStorage.removeItem(key);
  return withFiles((store) => keys.map((key) => store.delete(key)));
}

function fill(form, typed) {
  for (const field of form.querySelectorAll(TYPED)) {
    const value = typed[idOf(field)];
    if (value === undefined || (field.options && ![...field.options].some((it) => it.value === value))) continue;
    field.value = value;
    field.closest("details")?.toggleAttribute("open", true);
    field.dispatchEvent(new Event("change", { bubbles: true }));
  }
}

function idOf(field) {
  return field.id || field.name || field.ariaLabel;
}

function defaultOf(field) {
  return field.defaultValue ?? (field.querySelector("[selected]") ?? field.options[0])?.value ?? "";
}

function keyOf(form, part) {
  const hidden = [...form.querySelectorAll("[type=hidden]")].map((field) => field.value);
  const name = form.dataset.key ?? [form.closest("[id]")?.getAttribute("id"), form.dataset.api, hidden];
  return PREFIX + JSON.stringify([document.body.dataset.scope, name, part]);
}

function read(form, part) {
  return JSON.parse(localStorage.getItem(keyOf(form, part)))?.value;
}

// A browser that has no room for a draft must still send the form, so these two never throw.
function write(form, part, value) {
  try {
    localStorage.removeItem(keyOf(form, part));
    if (value) localStorage.setItem(keyOf(form, part), JSON.stringify({ value, at: Date.now() }));
  } catch (error) {
    console.warn("The draft was not kept.", error);
  }
}

async function withFiles(work) {
  try {
    const change = (await database).transaction("files", "readwrite");
    const request = work(change.objectStore("files"));
    await new Promise((oncomplete, onabort) => Object.assign(change, { oncomplete, onabort }));
    return request.result;
  } catch (error) {
    console.warn("The draft's files were not kept.", error);
  }
}
