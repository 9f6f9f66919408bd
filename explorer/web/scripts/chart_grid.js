// A grid of plotly charts that are updated in place, so zoom and legend choices survive, with an optional player.

const TOUCH = matchMedia("(pointer: coarse)").matches; // there a swipe must scroll the page

const isLine = (trace) => trace.meta?.at;

// The traces as they stood at a step. An invisible copy of each whole line holds the axes still.
function upTo(traces, step) {
  const cut = traces.map((trace) => {
    if (!isLine(trace)) return trace;
    const count = trace.meta.at.filter((at) => at <= step).length;
    return { ...trace, x: trace.x.slice(0, count), y: trace.y.slice(0, count) };
  });
  const shown = cut.map((trace) => {
    const line = trace.meta?.head_of && cut.find((other) => other.uid === trace.meta.head_of);
    if (!line) return trace;
    return { ...trace, x: line.x.slice(-1), y: line.y.slice(-1), customdata: [line.customdata[line.x.length - 1]] };
  });
  const hidden = { opacity: 0, fill: "none", mode: "markers", showlegend: false, hoverinfo: "skip", hovertemplate: null };
  const extents = traces.filter(isLine).map((trace) => ({ ...trace, ...hidden, uid: `${trace.uid}-all` }));
  return [...shown, ...extents];
}

function addCell(grid) {
  const cell = element("figure", grid.cells);
  element("figcaption", cell);
  const plot = element("div", cell);
  new ResizeObserver(() => plot.data && plot.offsetParent && Plotly.Plots.resize(plot)).observe(cell);
  const seen = ([{ isIntersecting }]) => (plot.inView = isIntersecting) && grid.loaded && draw(grid);
  new IntersectionObserver((entries) => seen(entries.slice(-1))).observe(cell);
}

// The pixels that a legend needs beyond its first two rows. Left to itself, plotly takes them from the plot, then clips.
function legendRoom(traces, width) {
  const names = traces.filter((trace) => trace.name && trace.showlegend !== false).map((trace) => trace.name);
  const columns = Math.max(1, Math.floor((width - 70) / (45 + 6.6 * Math.max(0, ...names.map((name) => name.length)))));
  return 19 * Math.max(0, Math.ceil(names.length / columns) - 2);
}

function follow({ points: [point] }) {
  const { links, bins } = point.data.meta ?? {};
  const link = Array.isArray(point.pointIndex) ? links?.[point.pointIndex[0]][point.pointIndex[1]] : links?.[point.pointIndex];
  if (link) window.location.assign(link);
  if (bins) announce("bin", point.pointIndex);
}

function react(plot, { data, layout: { title, ...layout } }, step, revision) {
  Plotly.react(
    plot,
    step === null ? data : upTo(data, step),
    {
      ...layout,
      height: undefined,
      uirevision: `${revision}${title.text}`,
      font: { ...layout.font, family: getComputedStyle(plot).fontFamily },
      // Held to the plot's edge, a legend that loses a row as its chart widens stays behind, over the lines.
      legend: { ...layout.legend, maxheight: 5000, yref: "container", y: 1, yanchor: "top" },
      ...(TOUCH && { dragmode: false }),
    },
    {
      displaylogo: false,
      ...(TOUCH && { displayModeBar: false }),
      modeBarButtons: [["toImage", "zoom2d", "pan2d", "resetScale2d"]],
      toImageButtonOptions: { format: "svg", filename: title.text, width: null, height: null },
    },
  );
}

// Each figure, with its caption and its plot. They have their room before any is drawn, so that nothing jumps.
function lay(grid) {
  const { figures } = grid.content;
  while (grid.cells.children.length > figures.length) grid.cells.lastChild.remove();
  while (grid.cells.children.length < figures.length) addCell(grid);
  const cells = figures.map((figure, index) => [figure, ...grid.cells.children[index].children]);
  for (const [{ data, layout }, caption, plot] of cells) {
    caption.textContent = layout.title.text;
    const height = `${layout.height + legendRoom(data, plot.offsetWidth)}px`;
    if (plot.style.height === height) continue;
    plot.style.height = height;
    if (plot.data && plot.offsetParent) Plotly.Plots.resize(plot);
  }
  return cells;
}

function draw(grid) {
  // A redraw would break off a drag or a legend click, so it waits until the gesture is over.
  clearTimeout(grid.retry);
  if (performance.now() < grid.busyUntil) {
    grid.retry = setTimeout(() => draw(grid), 100);
    return;
  }
  const { revision, steps } = grid.content;
  const step = Math.min(grid.player.step, grid.ledTo ?? Infinity);
  for (const [figure, , plot] of lay(grid)) {
    if (!plot.inView) continue; // it is drawn when it comes into view
    const until = (steps || step < Infinity) && figure.data.some(isLine) ? step : null;
    const state = JSON.stringify([figure, revision, grid.resets, String(until)]);
    if (plot.drawn === (plot.drawn = state)) continue;
    const fresh = !plot.data;
    react(plot, structuredClone(figure), until, `${revision}${grid.resets}`);
    if (!fresh) continue;
    plot.on("plotly_click", follow);
    grid.retry = setTimeout(() => draw(grid)); // a new chart takes long, so it is shown before the next is begun
    return;
  }
}

function create(parent) {
  const grid = { root: element("div", parent, { className: "board" }), resets: 0 };
  grid.player = new Player(grid.root, () => draw(grid), () => grid.resets++);
  grid.cells = element("div", grid.root, { className: "charts" });
  grid.caption = element("p", grid.root, { className: "notes" });
  const hold = (milliseconds) => () => grid.busyUntil > performance.now() && (grid.busyUntil = performance.now() + milliseconds);
  grid.cells.addEventListener(
    "pointerdown",
    () => {
      grid.busyUntil = performance.now() + 10_000;
      addEventListener("pointerup", hold(500), { once: true, capture: true });
      addEventListener("pointercancel", hold(0), { once: true, capture: true }); // the browser has taken it to scroll
    },
    true,
  );
  listen(grid.root, "step", (step) => {
    if (!grid.content?.led || step === (grid.ledTo ?? Infinity)) return;
    grid.ledTo = step; // by the player of a wall
    if (grid.loaded) draw(grid);
  });
  return grid;
}

// Live charts rest after drawing, since the browser often shares its processor with the run that it shows. They do
// not while a run has no point yet.
function update(grid) {
  const began = performance.now();
  grid.loaded = true;
  grid.player.load(grid.content.steps, grid.content.revision, grid.content.autoplay);
  const hasPoints = grid.content.figures.some(({ data }) => data.some((trace) => trace.meta?.head_of));
  grid.rested = hasPoints && grid.fedBy ? performance.now() + Math.min(1000, 6 * (performance.now() - began)) : 0;
}

function take(grid, content) {
  const before = grid.content?.revision;
  grid.content = content;
  grid.caption.textContent = content.caption;
  if (grid.content.revision !== before) grid.ledTo = Infinity;
  grid.player.bar.hidden = !grid.content.steps;
  grid.cells.style.setProperty("--columns", grid.content.columns);
  if (!grid.cells.children.length) lay(grid);
  loadPlotly(grid.content.plotly).then(
    () => {
      clearTimeout(grid.update);
      grid.update = setTimeout(() => update(grid), grid.fedBy ? (grid.rested ?? 0) - performance.now() : 0);
    },
    () => (grid.cells.textContent = "The script that draws the charts could not be loaded. Reload the page."),
  );
}


export default function ({ data, parentElement }) {
  const grid = (parentElement.explorerChartGrid ??= create(parentElement));
  receive(grid, data, (content) => take(grid, content));
}
