// Builds the page. A section that has no data adds nothing.

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.onchange = () => setTheme(prefersDark.matches ? "dark" : "light");
prefersDark.onchange();
document.getElementById("theme").onclick = () =>
  setTheme(document.documentElement.dataset.theme === "dark" ? "light" : "dark");
addEventListener("scroll", hideTip);

const reports = data("reports");
/** A few bytes on the CPU are no news beside a GPU's memory. */
const isDwarfed = (curve, all) => curve.name === "cpu" && all.some((other) => other.peak > 20 * curve.peak);
const memory = data("memory")
  .map((curve) => ({ ...curve, peak: curve.y.reduce((a, b) => Math.max(a, b), 0) }))
  .filter((curve, _, all) => curve.peak > 0 && !isDwarfed(curve, all));

document.title = `${reports.title} - gpuhost`;
document.querySelector("h1").textContent = reports.title;
document.querySelector("footer").textContent = [reports.file, reports.started_at, `gpuhost ${reports.version}`]
  .filter(Boolean)
  .join(" · ");

showSummary(reports);
showBenchmarks(reports.points.bench);
showTables(reports.tables, showTimeline(reports, memory));
showFlames(data("flames"));
showRoofline(reports.points, reports.roofs);
showMemory(memory);
showMetrics(data("metrics"));
