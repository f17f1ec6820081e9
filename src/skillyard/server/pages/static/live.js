// Keeps a page up to date. The server renders everything: an event only says that it is time to
// fetch the page again. The exception is text that is not stored yet, such as a reply or a command's
// output, which is written into its place as it arrives.
//
// On <main>, `data-live` says that the page can change, and `data-follow` names a run's stream.
import { morph } from "./morph.js";
import { fetchPage, pageIn } from "./session.js";

const POLL_MS = 5000;
const FOLLOWING_POLL_MS = 2000; // a run's clocks move, even when it has no event
const PAUSE_MS = 150;
const OUTPUT_LINES = 15;
const OUTPUT_CHARS = 4000;
const LIVE_TYPES = ["text", "text.discarded", "thinking", "command.output", "tool.progress", "progress"];
const TERMINAL_CODES = /\x1b(\[[0-?]*[ -/]*[@-~]?|\][^\x07\x1b\n]*(\x07|\x1b\\)?|[ -/]*[0-~]?)/g;

const calls = new Map(); // by workflow step, the key of its latest model call
const texts = new Map(); // the text so far of "reply KEY", "thought KEY", "output KEY" and "progress"
let main = null;
let stream = null;
let timer = null;
let isFetching = false;
let isStale = false;

export function start() {
  main = document.querySelector("main");
  if ("fromEnd" in main.dataset) scrollToEnd();
  // A browser has six connections to a host for all its tabs, so a hidden one holds none.
  document.addEventListener("visibilitychange", () => {
    if (document.hidden) follow();
    else if ("live" in main.dataset) refresh();
  });
  carryOn();
}

// However many events come, one fetch is under way at a time, and the server gets a rest between.
export async function refresh() {
  isStale = true;
  if (isFetching) return;
  isFetching = true;
  while (isStale) {
    isStale = false;
    const began = performance.now();
    await update();
    carryOn();
    const rest = Math.max(PAUSE_MS, 2 * (performance.now() - began));
    await new Promise((resolve) => setTimeout(resolve, Math.min(rest, POLL_MS)));
  }
  isFetching = false;
}

export function scrollToEnd() {
  scrollTo(0, document.documentElement.scrollHeight);
}

async function update() {
  const offline = document.getElementById("offline");
  try {
    const answer = await fetchPage(location.href);
    if (answer.status === 401 || answer.status === 404) return location.reload();
    if (!answer.ok) throw new Error(answer.statusText);
    const fresh = await pageIn(answer);
    const focused = document.activeElement;
    keepingToEnd(() => morph(document.body, fresh.body));
    if (!focused.isConnected) {
      (main.querySelector("[autofocus]") ?? main).focus({ preventScroll: true });
    }
    offline.textContent = "";
  } catch {
    offline.textContent = "The server does not answer. Trying again…";
    stopFollowing();
    main.removeAttribute("data-follow");
    main.dataset.live = "";
  }
}

function carryOn() {
  follow();
  for (const slot of main.querySelectorAll("[data-draft]")) {
    if (!calls.has(slot.dataset.step)) calls.set(slot.dataset.step, slot.dataset.draft);
  }
  keepingToEnd(showTexts);
  clearTimeout(timer);
  const pause = stream ? FOLLOWING_POLL_MS : POLL_MS;
  if ("live" in main.dataset) timer = setTimeout(() => document.hidden || refresh(), pause);
}

function follow() {
  const address = document.hidden ? undefined : main.dataset.follow;
  if (stream?.address === address) return;
  stopFollowing();
  if (!address) return;
  calls.clear();
  texts.clear();
  stream = Object.assign(new EventSource(`${address}&after=${main.dataset.after}`), { address });
  for (const type of [...main.dataset.types.split(" "), ...LIVE_TYPES, "result"]) {
    stream.addEventListener(type, (message) => hear(JSON.parse(message.data)));
  }
  // The next fetch starts a new stream where its page ends. Continuing this one would repeat text.
  stream.onerror = stopFollowing;
}

function stopFollowing() {
  stream?.close();
  stream = null;
}

function hear({ type, data, step = "" }) {
  const key = calls.get(step);
  if (LIVE_TYPES.includes(type)) {
    takeText(type, data, key);
    return keepingToEnd(showTexts);
  }
  texts.set("progress", "");
  if (type === "effect.prepared" && data.action.kind === "model") calls.set(step, data.key);
  if (type === "result") stopFollowing();
  refresh();
}

// `key` is that of the model call under way.
function takeText(type, data, key) {
  const add = (name) => texts.set(name, (texts.get(name) ?? "") + data.text);
  const share = data.total ? ` ${Math.floor((100 * data.done) / data.total)}%` : "";
  if (type === "text") add(`reply ${key}`);
  if (type === "thinking") add(`thought ${key}`);
  if (type === "text.discarded") texts.set(`reply ${key}`, "").set(`thought ${key}`, "");
  if (type === "tool.progress") texts.set(`output ${data.key}`, (data.message ?? "") + share);
  if (type === "progress" && !data.retry) texts.set("progress", data.label + share);
  if (type === "command.output") {
    const name = `output ${data.key}`;
    add(name).set(name, texts.get(name).slice(-OUTPUT_CHARS));
  }
}

function showTexts() {
  for (const slot of main.querySelectorAll("[data-draft]")) {
    const reply = texts.get(`reply ${slot.dataset.draft}`);
    const isThinking = reply === undefined && texts.has(`thought ${slot.dataset.draft}`);
    slot.classList.toggle("muted", isThinking);
    write(slot, isThinking ? "Thinking…" : reply);
  }
  for (const slot of main.querySelectorAll("[data-text]")) {
    const text = texts.get(slot.dataset.text);
    write(slot, text && slot.matches("pre") ? lastLines(text) : text);
  }
}

// Gives the end of an output with no colour codes, and each redrawn line as it was drawn last.
function lastLines(text) {
  const lines = text.replace(TERMINAL_CODES, "").trimEnd().split("\n").slice(-OUTPUT_LINES);
  return lines.map((line) => line.trimEnd().split("\r").pop()).join("\n");
}

// Appends where it can, so that a selection survives.
function write(slot, text) {
  if (text === undefined || text === slot.textContent) return;
  if (text.startsWith(slot.textContent)) slot.append(text.slice(slot.textContent.length));
  else slot.textContent = text;
  slot.normalize();
}

// A reader who is at the end of a run stays at its end. One who has scrolled up is left there.
function keepingToEnd(change) {
  const page = document.documentElement;
  const follows = "fromEnd" in main.dataset || ("follow" in main.dataset && scrollY > 0);
  const wasAtEnd = page.scrollHeight - scrollY - innerHeight < 40;
  change();
  if (follows && wasAtEnd) scrollToEnd();
}
