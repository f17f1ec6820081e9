// Keeps the inbox's count current on the pages that static/live.js does not fetch again.
import { refresh } from "./live.js";
import { morph } from "./morph.js";
import { fetchPage, pageIn } from "./session.js";

const POLL_MS = 5000;

export function watchCount() {
  setInterval(update, POLL_MS);
  document.addEventListener("visibilitychange", update);
}

async function update() {
  const count = document.getElementById("count");
  if (!count || document.hidden || document.querySelector("main[data-live]")) return;
  const answer = await fetchPage("/inbox/count", { signal: AbortSignal.timeout(POLL_MS) }).catch(() => null);
  if (!answer?.ok) return;
  const fresh = (await pageIn(answer)).getElementById("count");
  // The chat's sidebar marks the sessions that wait, so it changes with the count.
  if (document.getElementById("sessions") && !count.isEqualNode(fresh)) refresh();
  else morph(count, fresh);
}
