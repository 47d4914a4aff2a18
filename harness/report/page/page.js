"use strict";
const { series, commits } = JSON.parse(document.getElementById("chart-data").textContent);
const chooser = document.getElementById("series");
const filter = document.getElementById("filter");

function matches(text) {
  const words = filter.value.toLowerCase().split(/\s+/);
  return words.every((word) => text.toLowerCase().includes(word));
}

function applyFilter() {
  for (const each of document.querySelectorAll("[data-case]")) each.hidden = !matches(each.dataset.case);
  for (const group of document.querySelectorAll(".group")) {
    group.hidden = !group.querySelector("[data-case]:not([hidden])");
  }
  const chosen = chooser.value;
  const names = series.map((each) => each.name).filter(matches);
  chooser.replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
  drawChart();
}

function sortBy(heading) {
  const table = heading.closest("table");
  const direction = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of table.querySelectorAll("th")) other.ariaSort = null;
  heading.ariaSort = direction > 0 ? "ascending" : "descending";
  const valueOf = (row) => {
    const cell = row.cells[heading.cellIndex];
    return cell.dataset.value ?? cell.textContent;
  };
  const compare = heading.classList.contains("number")
    ? (a, b) => a - b
    : new Intl.Collator(undefined, { numeric: true }).compare;
  const rows = [...table.tBodies[0].rows].sort((first, second) => {
    const [a, b] = [valueOf(first), valueOf(second)];
    // Empty cells go last in both directions.
    return (a === "") - (b === "") || direction * compare(a, b);
  });
  table.tBodies[0].append(...rows);
}

// Plotly reads tags in its labels.
function asText(text) {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

function drawChart() {
  const { x, y, changes } = series.find((each) => each.name === chooser.value) ?? { x: [], y: [], changes: [] };
  const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
  const ticks = x.filter((_, index) => index % Math.ceil(x.length / 12) === 0);
  const line = {
    x, y, mode: x.length > 200 ? "lines" : "lines+markers", line: { color: colour("link") },
    text: x.map((at) => commits[at].map(asText).join("<br>")), hovertemplate: "%{y} ms<br>%{text}<extra></extra>",
  };
  const axis = { gridcolor: colour("line"), zeroline: false, automargin: true };
  const layout = {
    margin: { t: 16, r: 16, b: 32, l: 48 }, font: { color: colour("text") }, hovermode: "x",
    paper_bgcolor: colour("page"), plot_bgcolor: colour("page"),
    xaxis: { ...axis, showgrid: false, tickvals: ticks, ticktext: ticks.map((at) => asText(commits[at][0])) },
    yaxis: { ...axis, title: { text: "ms" }, rangemode: "tozero" },
    shapes: changes.map((at) => ({
      type: "line", x0: at, x1: at, yref: "paper", y0: 0, y1: 1, line: { color: colour("bad"), dash: "dash" },
    })),
  };
  Plotly.react("chart", [line], layout, { displayModeBar: false, responsive: true });
}

function show(name) {
  chooser.value = name;
  drawChart();
}

filter.addEventListener("input", applyFilter);
chooser.addEventListener("change", drawChart);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawChart);
document.addEventListener("click", ({ target }) => {
  if (target.closest("th")) sortBy(target.closest("th"));
  if (target.dataset.series) show(target.dataset.series);
});
applyFilter();
const newestChange = document.querySelector("[data-series]");
if (newestChange) show(newestChange.dataset.series);
