// Sends a form to the API as JSON, and shows a refusal in the form's own `.problem`.
//
// `data-api="METHOD /address"` is on the form, or on one of its buttons. `data-then` says where to
// go with the run that was made; without it, the page is fetched again. `data-page="/address"`
// is for a form that changes nothing, and is answered with a page.
import { refresh, scrollToEnd } from "./live.js";
import { morph } from "./morph.js";
import { fetchPage, fetchWithToken, pageIn } from "./session.js";

const OFFLINE = { message: "The server does not answer.", fix: "Check that it runs, and try again." };

class Refusal extends Error {
  constructor({ message, fix = "", problems = [] }) {
    super(message);
    Object.assign(this, { fix, problems });
  }
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  const { api, page, then, confirm: question } = { ...form.dataset, ...event.submitter?.dataset };
  if (!api && !page) return;
  event.preventDefault();
  if (!api) return attempt(form, form, () => show(page, form));
  if (question && !confirm(question)) return;
  attempt(form, form, async () => {
    const run = await request(api, await fieldsOf(form));
    if (then === "run") return location.assign(`/runs/${run.run_id}`);
    if (then === "chat" && location.pathname !== `/chat/${run.session_id}`) {
      return location.assign(`/chat/${run.session_id}`);
    }
    form.reset();
    prepare(form);
    if (then === "chat") scrollToEnd();
    refresh();
  });
});

// Such a button sends none of its form's fields.
document.addEventListener("click", ({ target }) => {
  const button = target.closest("button[type=button][data-api]");
  if (button) attempt(button, button.form, () => request(button.dataset.api).then(refresh));
});

document.addEventListener("change", ({ target }) => {
  if (target.type === "file") prepare(target.form);
});

// A phone's keyboard has no Shift-Enter, so there Enter starts a line.
document.addEventListener("keydown", (event) => {
  const sends = event.key === "Enter" && !event.shiftKey && !event.isComposing;
  if (sends && event.target.matches("[data-enter-sends]") && !matchMedia("(pointer: coarse)").matches) {
    event.preventDefault();
    event.target.form.requestSubmit();
  }
});

export function prepare(form) {
  for (const field of form.querySelectorAll("[data-zone]")) {
    field.value ||= Intl.DateTimeFormat().resolvedOptions().timeZone;
  }
  const files = [...(form.querySelector("[type=file]")?.files ?? [])];
  form.querySelector("[data-chosen]")?.replaceChildren(...files.map((file) => make("li", file.name)));
}

async function attempt(control, form, work) {
  if (control.ariaBusy) return;
  const slot = form.querySelector(".problem");
  control.ariaBusy = "true";
  slot.replaceChildren();
  try {
    await work();
  } catch (error) {
    const others = (error.problems ?? []).slice(1).map((each) => make("p", `${each.message} ${each.fix}`));
    slot.append(make("strong", error.message), " ", error.fix ?? "", ...others);
  } finally {
    control.ariaBusy = null;
  }
}

async function show(address, form) {
  const body = JSON.stringify(Object.fromEntries(new FormData(form)));
  const answer = await fetchPage(address, { method: "POST", body }).catch(offline);
  if (!answer.ok) throw await refusalIn(answer);
  morph(document.body, (await pageIn(answer)).body);
}

// Gives JSON text. A field that is empty is left out.
async function fieldsOf(form) {
  const fields = [];
  for (const field of form.querySelectorAll("[name], [data-named-by]")) {
    const name = field.name || document.getElementById(field.dataset.namedBy).value;
    if (field.value) fields.push(`${JSON.stringify(name)}:${await jsonOf(field)}`);
  }
  return fields.length ? `{${fields.join(",")}}` : undefined;
}

// JSON that was typed is sent as it is, since JavaScript would round its numbers.
async function jsonOf(field) {
  if (field.type === "file") return JSON.stringify(await Promise.all([...field.files].map(upload)));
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
  return (await request("POST /v1/uploads", body)).upload_id;
}

// `body` is JSON text, or a FormData.
async function request(api, body) {
  const [method, address] = api.split(" ");
  const headers = typeof body === "string" ? { "content-type": "application/json" } : {};
  const answer = await fetchWithToken(address, { method, body, headers }).catch(offline);
  if (!answer.ok) throw await refusalIn(answer);
  return answer.json().catch(() => null);
}

async function refusalIn(answer) {
  const said = await answer.json().catch(() => null);
  return new Refusal(said?.error ?? { message: `The server answered ${answer.status}.` });
}

function offline() {
  throw new Refusal(OFFLINE);
}

function make(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}
