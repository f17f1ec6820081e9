// Keeps the token, and fetches with it. It lies in localStorage, which belongs to this port alone;
// a cookie would go to every port of the host. So the browser's own request for a page has no
// token, and is answered with the sign-in page, which then fetches the real one.
import { clearDrafts } from "./drafts.js";

const KEPT_MS = 90 * 24 * 3600 * 1000;

export function fetchPage(address, options = {}) {
  const authorization = `Bearer ${encodeURIComponent(token())}`;
  return fetch(address, { ...options, headers: { ...options.headers, authorization, accept: "text/html" } });
}

export async function pageIn(answer) {
  return new DOMParser().parseFromString(await answer.text(), "text/html");
}

// Puts the page that was asked for in place of the sign-in page. Asks for a token until one works.
export async function enter() {
  const form = document.getElementById("signin");
  if (!form) return;
  takeLink();
  addEventListener("hashchange", () => location.pathname === "/signin" && location.reload());
  for (;;) {
    form.querySelector(".problem").textContent = token() ? await open() : "";
    if (!form.isConnected) return;
    if (location.pathname !== "/signin") sessionStorage.setItem("asked", location.href);
    form.hidden = false;
    form.token.focus();
    await new Promise((resolve) => {
      form.onsubmit = (submitted) => resolve(submitted.preventDefault());
    });
    keep(tokenIn(form.token.value) ?? form.token.value);
  }
}

document.addEventListener("submit", async (event) => {
  if (!event.target.matches("#signout")) return;
  event.preventDefault();
  localStorage.removeItem("token");
  await clearDrafts();
  event.target.submit();
});

// A page is out of date if another tab has signed in or out, or if Back has brought it from memory.
addEventListener("storage", ({ key }) => key === "token" && location.reload());
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

// The browser cannot restore the place by itself, since the page comes after it has tried.
addEventListener("scrollend", () => history.replaceState({ scrollY }, ""));

function takeLink() {
  if (location.pathname !== "/signin") return;
  const given = tokenIn(location.href);
  if (given) keep(given);
  history.replaceState(null, "", "/signin");
}

function tokenIn(link) {
  return link.match(/[#?&]token=([^&#\s]+)/)?.[1];
}

// Gives the reason, if it could not.
async function open() {
  const address = location.pathname === "/signin" ? (sessionStorage.getItem("asked") ?? "/chat") : location.href;
  const answer = await fetchPage(address).catch(() => null);
  if (!answer) return "The server does not answer.";
  if (answer.status === 401) {
    localStorage.removeItem("token");
    return "That token is unknown or revoked.";
  }
  sessionStorage.removeItem("asked");
  history.replaceState(history.state, "", answer.url + location.hash);
  const page = await pageFor(answer);
  document.title = page.title;
  document.body = page.body;
  document.querySelector("[autofocus]")?.focus({ preventScroll: true });
  scrollTo(0, history.state?.scrollY ?? 0);
  return "";
}

// An address of the API can be opened too: an artifact is saved, and anything else shown as text.
async function pageFor(answer) {
  if (answer.headers.get("content-type").startsWith("text/html")) return pageIn(answer);
  const page = document.implementation.createHTMLDocument("Skillyard");
  const text = page.body.appendChild(page.createElement("main")).appendChild(page.createElement("pre"));
  if (answer.headers.has("content-disposition")) {
    const download = decodeURIComponent(location.pathname.split("/").pop());
    const href = URL.createObjectURL(await answer.blob());
    Object.assign(document.createElement("a"), { href, download }).click();
    text.textContent = `Downloaded ${download}.`;
  } else text.textContent = await answer.text();
  return page;
}

function token() {
  const kept = JSON.parse(localStorage.getItem("token"));
  return kept?.until > Date.now() ? kept.token : "";
}

function keep(token) {
  localStorage.setItem("token", JSON.stringify({ token: token.trim(), until: Date.now() + KEPT_MS }));
}
