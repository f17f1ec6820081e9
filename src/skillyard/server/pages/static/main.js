// Starts a page's script: signing in, its forms, and keeping it up to date.
import { prepare } from "./forms.js";
import { start } from "./live.js";
import { enter } from "./session.js";

await enter();
for (const form of document.forms) prepare(form);
start();
