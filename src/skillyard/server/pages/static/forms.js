// Sends a form to the API as JSON, and shows a refusal in the form's own `.problem`.
//
// `data-api="METHOD /address"` is on the form, or on one of its buttons. `data-then` says where to
// go with the run that was made; without it, the page is fetched again.
import { refresh, scrollToEnd } from "./live.js";

const OFFLINE = { message: "The server does not answer.", fix: "Check that it runs, and try again." };

class Refusal extends Error {
  constructor({ message, fix = "", problems = [] }) {
    super(message);
    Object.assign(this, { fix, problems });
  }
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  const { api, then, confirm: question } = { ...form.dataset, ...event.submitter?.dataset };
  if (!api) return;
  event.preventDefault();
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

for (const form of document.forms) prepare(form);

function prepare(form) {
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

// A field that is empty is left out.
async function fieldsOf(form) {
  const fields = {};
  for (const field of form.querySelectorAll("[name], [data-named-by]")) {
    const name = field.name || document.getElementById(field.dataset.namedBy).value;
    if (field.value) fields[name] = await valueOf(field);
  }
  return Object.keys(fields).length ? fields : undefined;
}

async function valueOf(field) {
  if (field.type === "file") return Promise.all([...field.files].map(upload));
  if ("list" in field.dataset) return [field.value];
  if (!("json" in field.dataset)) return field.value;
  try {
    return JSON.parse(field.value);
  } catch (error) {
    throw new Refusal({ message: `The ${field.name} is not JSON.`, fix: error.message });
  }
}

async function upload(file) {
  const body = new FormData();
  body.append("file", file);
  return (await request("POST /v1/uploads", body)).upload_id;
}

async function request(api, fields) {
  const [method, address] = api.split(" ");
  const asJson = { body: JSON.stringify(fields), headers: { "content-type": "application/json" } };
  const sent = !fields || fields instanceof FormData ? { body: fields } : asJson;
  const answer = await fetch(address, { method, ...sent }).catch(() => {
    throw new Refusal(OFFLINE);
  });
  const said = await answer.json().catch(() => null);
  if (answer.ok) return said;
  throw new Refusal(said?.error ?? { message: `The server answered ${answer.status}.` });
}

function make(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}
