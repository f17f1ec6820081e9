// Starts a page's script: its forms, and keeping it up to date.
import "./forms.js";
import { start } from "./live.js";

start();
