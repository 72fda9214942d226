// The light and dark themes. The system preference applies unless an override is stored.

import { getElement } from "./dom.js";
import { createIcon } from "./icons.js";

const { dataset } = document.documentElement;

/** Switches the theme. Switching to the system theme removes the stored override. */
function toggleTheme() {
  const systemTheme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const currentTheme = dataset.theme || systemTheme;
  const nextTheme = currentTheme === "dark" ? "light" : "dark";

  dataset.theme = nextTheme === systemTheme ? "" : nextTheme;
  localStorage.setItem("theme", dataset.theme);
}

/** Applies the stored theme, and enables the theme button. */
export function initializeTheme() {
  dataset.theme = localStorage.getItem("theme") ?? "";

  const button = getElement("theme");
  button.append(createIcon("theme"));
  button.addEventListener("click", toggleTheme);
}
