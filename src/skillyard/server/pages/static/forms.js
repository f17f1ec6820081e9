// Sends a form to the API as JSON. These attributes go on the form, or on one of its buttons:
//
//   data-api="METHOD /address"  what to ask for
//   data-page="/address"        instead, for a form that changes nothing and is answered with a page
//   data-confirm="Remove it?"   a question to ask first
//   data-then="run" or "chat"   where to go with the run that was made; otherwise the page is redrawn
//   data-saved="Saved."         what to say when it has worked
//
// An empty field is left out, unless it has `data-empty`. Then it is sent as "", or as the JSON there.
import { attached, detach, restoreFiles, saveFiles } from "./attachments.js";
import { discardSent, idempotencyKey, restoreText, saveText, spendKey, typedIn } from "./drafts.js";
import { refresh, scrollToEnd } from "./live.js";
import { morph } from "./morph.js";
import { clearProblem, nameOf, pointAt, Refusal, refusalIn, showProblem } from "./problems.js";
import { fetchPage, pageIn } from "./session.js";

const OFFLINE = { message: "The server does not answer.", fix: "Try again: what you entered is kept." };
const SAVED_MS = 4000;

const prepared = new WeakSet();
let savedTimer = null;

document.addEventListener("submit", (event) => {
  const form = event.target;
  const asked = { ...form.dataset, ...event.submitter?.dataset };
  if (!asked.api && !asked.page) return;
  event.preventDefault();
  attempt(form, form, () => (asked.api ? send(form, asked) : show(form)));
});

// Such a button sends none of its form's fields.
document.addEventListener("click", ({ target }) => {
  const button = target.closest("button[type=button][data-api]");
  if (!button) return;
  attempt(button, button.form, async () => {
    await request(button.dataset.api);
    saySaved(button.dataset.saved);
    await redraw();
  });
});

// A phone's keyboard has no Shift-Enter, so there Enter starts a line.
document.addEventListener("keydown", (event) => {
  const sends = event.key === "Enter" && !event.shiftKey && !event.isComposing;
  if (sends && event.target.matches("[data-enter-sends]") && !matchMedia("(pointer: coarse)").matches) {
    event.preventDefault();
    event.target.form.requestSubmit();
  }
});

document.addEventListener("redrawn", prepareForms);

// Gives each form that is new on the page its draft.
export function prepareForms() {
  for (const form of document.querySelectorAll("form[data-api], form[data-key]")) {
    if (prepared.has(form)) continue;
    prepared.add(form);
    restoreFiles(form);
    if (restoreText(form) && form.dataset.page && form.checkValidity()) form.requestSubmit();
    fillZone(form);
  }
}

function fillZone(form) {
  for (const field of form.querySelectorAll("[data-zone]")) {
    field.value ||= Intl.DateTimeFormat().resolvedOptions().timeZone;
  }
}

async function attempt(control, form, work) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  clearProblem(form);
  try {
    await work();
  } catch (error) {
    showProblem(form, error);
  } finally {
    control.ariaBusy = null;
  }
}

async function send(form, { api, then, saved, confirm: question }) {
  if (question && !confirm(question)) return;
  const [typed, files] = [typedIn(form), form.querySelector("[type=file]") ? attached(form) : []];
  const run = await requestOnce(form, api, await bodyOf(form, files));
  if (then === "run") return leaveFor(`/runs/${run.run_id}`);
  discardSent(form, typed);
  fillZone(form);
  await detach(form, files);
  saySaved(saved);
  if (then !== "chat") return redraw();
  const chat = `/chat/${run.session_id}`;
  if (location.pathname !== chat) return carryDraft(form, chat).then(() => leaveFor(chat));
  scrollToEnd();
  refresh();
}

// What was typed or attached while a chat's first message was sent belongs to that chat.
async function carryDraft(form, chat) {
  if (!form.dataset.key) return;
  saveText(form, {});
  await saveFiles(form, []);
  form.dataset.key = chat;
  saveText(form);
  await saveFiles(form);
}

async function show(form) {
  const body = JSON.stringify(Object.fromEntries(new FormData(form)));
  morph(document.body, (await pageIn(await request(`POST ${form.dataset.page}`, body))).body);
  pointAt(form.elements[form.querySelector("[data-about]")?.dataset.about]);
}

// A form stays busy until the page shows what it did, or is gone.
function redraw() {
  refresh();
  return new Promise((resolve) => document.addEventListener("redrawn", resolve, { once: true }));
}

function leaveFor(address) {
  return new Promise(() => location.assign(address));
}

function saySaved(text) {
  if (!text) return;
  const toast = document.getElementById("saved");
  toast.textContent = text;
  clearTimeout(savedTimer);
  savedTimer = setTimeout(() => toast.replaceChildren(), SAVED_MS);
}

// Gives JSON text. The fields are read before the uploads, during which they may change.
async function bodyOf(form, files) {
  const fields = [...form.querySelectorAll("[name]:not([type=file]), [data-named-by]")]
    .filter((field) => field.value || "empty" in field.dataset)
    .map((field) => `${JSON.stringify(nameOf(field))}:${jsonOf(field)}`);
  if (files.length) fields.push(`"files":${JSON.stringify(await Promise.all(files.map(upload)))}`);
  return fields.length ? `{${fields.join(",")}}` : undefined;
}

// JSON that was typed is sent as it is, since JavaScript would round its numbers.
function jsonOf(field) {
  if (!field.value) return field.dataset.empty || '""';
  if (!("json" in field.dataset)) return JSON.stringify("list" in field.dataset ? [field.value] : field.value);
  try {
    JSON.parse(field.value);
    return field.value;
  } catch (error) {
    throw new Refusal({ message: `The ${field.name} is not JSON.`, fix: error.message });
  }
}

async function upload(file) {
  const body = new FormData();
  body.append("file", file);
  try {
    return (await (await request("POST /v1/uploads", body)).json()).upload_id;
  } catch ({ message, fix }) {
    throw new Refusal({ message: `${file.name} was not sent. ${message}`, fix });
  }
}

// A form keeps its key until an answer comes, so sending it again gives the run that it has made.
async function requestOnce(form, api, body) {
  const post = () => request(api, body, { "idempotency-key": idempotencyKey(form) });
  const answer = await post().catch((error) => {
    if (error.code !== "idempotency_conflict") throw error;
    spendKey(form); // the form has been changed since, so this is another request
    return post();
  });
  const made = answer.status === 204 ? null : await answer.json().catch(offline);
  spendKey(form);
  return made;
}

// `body` is JSON text, or a FormData. It asks as a page does, to get errors in a page's words.
async function request(api, body, headers = {}) {
  const [method, address] = api.split(" ");
  if (typeof body === "string") headers["content-type"] = "application/json";
  const answer = await fetchPage(address, { method, body, headers }).catch(offline);
  if (answer.status === 401) await new Promise(() => location.reload()); // to sign in again
  if (!answer.ok) throw await refusalIn(answer);
  return answer;
}

function offline() {
  throw new Refusal(OFFLINE);
}
