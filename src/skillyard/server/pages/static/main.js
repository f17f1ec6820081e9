// Starts a page's script: signing in, its forms, and keeping it up to date.
import { noteActions } from "./clicks.js";
import { watchCount } from "./count.js";
import "./editor.js";
import { prepareForms } from "./forms.js";
import { start } from "./live.js";
import { enter } from "./session.js";

await enter();
prepareForms();
noteActions();
start();
watchCount();
