// Line drawings on a grid of 24.

const SVG = "http://www.w3.org/2000/svg";
const PATHS = {
  agents: "M4 4h7v7H4zM13 4h7v7h-7zM4 13h7v7H4zM13 13h7v7h-7z",
  chat: "M4 5h16v11H10l-4 4v-4H4z",
  activity: "M3 12h4l3-7 4 14 3-7h4",
  memory: "M6 4h12v17l-6-4-6 4z",
  spending: "M5 20V11M12 20V4M19 20v-6",
  schedules: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18zM12 7v5l3 3",
  access: "M5 11h14v9H5zM8 11V8a4 4 0 0 1 8 0v3",
  file: "M6 3h8l4 4v14H6zM14 3v4h4",
  attach: "M12 5v14M5 12h14",
  close: "M6 6l12 12M18 6L6 18",
};

/** @param {keyof typeof PATHS} name */
export function icon(name) {
  const [svg, path] = [document.createElementNS(SVG, "svg"), document.createElementNS(SVG, "path")];
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.ariaHidden = "true";
  path.setAttribute("d", PATHS[name]);
  svg.append(path);
  return svg;
}
