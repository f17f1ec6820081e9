// Keeps a page up to date. The server renders everything: an event only says that it is time to
// fetch the page again. The one exception is a model's text, which is appended as it arrives.
//
// On <main>, `data-live` says that the page can change, and `data-follow` names a run's stream.
import { morph } from "./morph.js";
import { fetchPage, pageIn } from "./session.js";

const POLL_MS = 5000;
const PAUSE_MS = 150;

const calls = new Map(); // by workflow step, the key of its latest model call
const drafts = new Map(); // by key, the text so far
const thinking = new Set(); // the keys of the calls whose model has begun to think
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
  keepingToEnd(showDrafts);
  clearTimeout(timer);
  if ("live" in main.dataset) timer = setTimeout(() => document.hidden || refresh(), POLL_MS);
}

function follow() {
  const address = document.hidden ? undefined : main.dataset.follow;
  if (stream?.address === address) return;
  stopFollowing();
  if (!address) return;
  calls.clear();
  drafts.clear();
  thinking.clear();
  stream = Object.assign(new EventSource(`${address}&after=${main.dataset.after}`), { address });
  for (const type of [...main.dataset.types.split(" "), "text", "thinking", "result"]) {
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
  if (type === "text") {
    const key = calls.get(step);
    drafts.set(key, (drafts.get(key) ?? "") + data.text);
    return keepingToEnd(showDrafts);
  }
  if (type === "thinking") {
    thinking.add(calls.get(step));
    return keepingToEnd(showDrafts);
  }
  if (type === "effect.prepared") calls.set(step, data.key);
  if (type === "effect.settled") drafts.delete(data.key);
  if (type === "run.resumed") drafts.clear();
  if (type === "result") stopFollowing();
  refresh();
}

function showDrafts() {
  for (const slot of main.querySelectorAll("[data-draft]")) {
    const key = slot.dataset.draft;
    const isThinking = thinking.has(key) && !drafts.has(key);
    const text = isThinking ? "Thinking…" : drafts.get(key);
    slot.classList.toggle("muted", isThinking);
    if (!text) continue;
    if (text.startsWith(slot.textContent)) slot.append(text.slice(slot.textContent.length));
    else slot.textContent = text;
    slot.normalize();
  }
}

// A reader who is at the end of a run stays at its end. One who has scrolled up is left there.
function keepingToEnd(change) {
  const page = document.documentElement;
  const follows = "fromEnd" in main.dataset || ("follow" in main.dataset && scrollY > 0);
  const wasAtEnd = page.scrollHeight - scrollY - innerHeight < 40;
  change();
  if (follows && wasAtEnd) scrollToEnd();
}
