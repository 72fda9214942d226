// Line icons on a 16x16 grid. Each run state has a distinct shape, so that no state is identified
// by colour alone.

import { createSvgElement } from "./dom.js";

const CIRCLE_PATH = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 1 0 0-12.5";

const ICON_PATHS = {
  queued: CIRCLE_PATH,
  running: "M8 1.75a6.25 6.25 0 1 1-6.25 6.25",
  settling: "M8 2v7.5M5 6.75l3 3 3-3M2.5 10.5v3h11v-3",
  approval: "M2 2.5h12v9H8l-3.5 3v-3H2zM8 4.9v2.3M8 9.3v.01",
  completed: `${CIRCLE_PATH}M5.25 8.25l1.9 1.9 3.6-4`,
  partial: `${CIRCLE_PATH}v12.5M6.6 2.4v11.2M5.2 3v10M3.8 4v8M2.7 5.6v4.8`,
  failed: "M5.4 1.75h5.2l3.65 3.65v5.2l-3.65 3.65H5.4L1.75 10.6V5.4zM6 6l4 4M10 6l-4 4",
  timed_out: "M3.5 2h9M3.5 14h9M4.75 2c0 4.5 6.5 7.5 6.5 12M11.25 2c0 4.5-6.5 7.5-6.5 12",
  cancelled: `${CIRCLE_PATH}M3.6 3.6l8.8 8.8`,
  skipped: "M3 3.5L7.5 8 3 12.5M8.5 3.5L13 8l-4.5 4.5",
  warning: "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.01",
  model: "M8 1.75l5.5 3.1v6.3L8 14.25l-5.5-3.1v-6.3zM2.5 4.85L8 8l5.5-3.15M8 8v6.25",
  runs: "M2 4h5M10 4h4M2 8h2M7 8h7M2 12h7",
  graph: "M1.5 6.25H5v3.5H1.5zM11 2h3.5v3.5H11zM11 10.5h3.5V14H11zM5 8h3M11 3.75H8v8.5h3",
  timeline: "M2 3.5h6M5 8h6M9 12.5h5",
  retry: "M13.5 8a5.5 5.5 0 1 1-1.9-4.15L13.5 5.5M13.5 2v3.5H10",
  resume: "M4.5 2.75v10.5L13 8z",
  stop: "M3.5 3.5h9v9h-9z",
  close: "M3.5 3.5l9 9M12.5 3.5l-9 9",
  menu: "M2 4h12M2 8h12M2 12h12",
  theme: "M13.75 9.5A6 6 0 0 1 6.5 2.25a6 6 0 1 0 7.25 7.25z",
};

/** @typedef {keyof typeof ICON_PATHS} IconName */

/** @param {IconName} name */
export function createIcon(name) {
  const icon = createSvgElement("svg", {
    class: `icon icon-${name}`,
    viewBox: "0 0 16 16",
    "aria-hidden": "true",
  });
  icon.append(createSvgElement("path", { d: ICON_PATHS[name] }));
  return icon;
}
