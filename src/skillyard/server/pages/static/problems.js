// Shows why a request failed in its form's `.problem`, and leads to the field that is at fault.

export class Refusal extends Error {
  constructor({ message, code = "", fix = "", problems = [] }) {
    super(message);
    Object.assign(this, { code, fix, problems });
  }
}

export async function refusalIn(answer) {
  const said = await answer.json().catch(() => null);
  return new Refusal(said?.error ?? { message: `The server answered ${answer.status}.`, fix: "Try again." });
}

// What the API calls a field.
export function nameOf(field) {
  return field.name || document.getElementById(field.dataset.namedBy)?.value;
}

// The API names a field at the start of a message ("tz: …", "The prompt …"), or of a code.
export function showProblem(form, { message, code = "", fix = "", problems = [] }) {
  const names = [problems[0]?.code, message.replace(/^The /, ""), code].map((text) => text?.match(/^[a-z]+/)?.[0]);
  const fields = [...form.querySelectorAll("textarea, select, input:not([type=hidden])")];
  const [field] = names.flatMap((name) => fields.filter((it) => name && [nameOf(it), it.id].includes(name)));
  const others = problems.slice(1).map((each) => make("p", `${each.message} ${each.fix}`));
  const slot = form.querySelector(".problem");
  slot.append(make("strong", field ? about(field, message) : message), " ", make("span", fix), ...others);
  slot.scrollIntoView({ block: "nearest" });
  pointAt(field);
}

export function clearProblem(form) {
  form.querySelector(".problem").replaceChildren();
  for (const field of form.querySelectorAll("[aria-invalid]")) field.ariaInvalid = null;
}

export function pointAt(field) {
  if (!field) return;
  field.ariaInvalid = "true";
  field.closest("details")?.toggleAttribute("open", true);
  field.focus();
}

// Puts the field's label in place of its name.
function about(field, message) {
  const label = field.ariaLabel ?? field.labels[0].firstChild.textContent.trim();
  const [subject, prefix] = [`The ${nameOf(field)} `, `${nameOf(field)}: `];
  if (message.startsWith(subject)) return `${label} ${message.slice(subject.length)}`;
  return `${label}: ${message.startsWith(prefix) ? message.slice(prefix.length) : message}`;
}

function make(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text.replaceAll("`", "") });
}
