// A grid of plotly charts that are updated in place, so zoom and legend choices survive, with an optional player.

function element(tag, parent, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function loadPlotly(source) {
  window.explorerPlotly ??= new Promise((onload) => element("script", document.head, { src: source, onload }));
  return window.explorerPlotly;
}

// The traces as they stood at a step. An invisible copy of each whole line holds the axes still.
function upTo(traces, step) {
  const cut = traces.map((trace) => {
    if (!trace.meta?.at) return trace;
    const count = trace.meta.at.filter((at) => at <= step).length;
    return { ...trace, x: trace.x.slice(0, count), y: trace.y.slice(0, count) };
  });
  const shown = cut.map((trace) => {
    const line = trace.meta?.head_of && cut.find((other) => other.uid === trace.meta.head_of);
    if (!line) return trace;
    return { ...trace, x: line.x.slice(-1), y: line.y.slice(-1), customdata: [line.customdata[line.x.length - 1]] };
  });
  const hidden = { opacity: 0, fill: "none", mode: "markers", showlegend: false, hoverinfo: "skip", hovertemplate: null };
  const extents = traces.filter((trace) => trace.meta?.at).map((trace) => ({ ...trace, ...hidden, uid: `${trace.uid}-all` }));
  return [...shown, ...extents];
}

function addCell(board) {
  const cell = element("figure", board.grid);
  element("figcaption", cell);
  const plot = element("div", cell);
  new ResizeObserver(() => plot.data && plot.offsetParent && Plotly.Plots.resize(plot)).observe(cell);
}

function draw(board) {
  // A redraw would break off a drag or a legend click, so it waits until the gesture is over.
  clearTimeout(board.retry);
  if (performance.now() < board.busyUntil) {
    board.retry = setTimeout(() => draw(board), 100);
    return;
  }
  const { figures, revision, steps } = board.content;
  while (board.grid.children.length > figures.length) board.grid.lastChild.remove();
  // Cells share the width, so all must exist before any is drawn, or the first chart would jump.
  while (board.grid.children.length < figures.length) addCell(board);
  figures.forEach((figure, index) => {
    const [caption, plot] = board.grid.children[index].children;
    const { title, ...layout } = structuredClone(figure.layout);
    const traces = structuredClone(figure.data);
    const fresh = !plot.data;
    caption.textContent = title.text;
    plot.style.height = `${layout.height}px`;
    Plotly.react(
      plot,
      steps ? upTo(traces, steps[board.frame]) : traces,
      { ...layout, height: undefined, uirevision: revision + title.text, font: { ...layout.font, family: getComputedStyle(plot).fontFamily } },
      {
        displaylogo: false,
        modeBarButtons: [["toImage", "zoom2d", "pan2d", "resetScale2d"]],
        toImageButtonOptions: { format: "svg", filename: title.text },
      },
    );
    if (fresh) {
      plot.on("plotly_click", ({ points: [point] }) => {
        const link = point.data.meta?.links?.[point.pointIndex];
        if (link) window.location.assign(link);
      });
    }
  });
}

function show(board, frame, playing) {
  const { steps } = board.content;
  clearTimeout(board.timer);
  board.frame = Math.min(frame, steps.length - 1);
  board.playing = playing && board.frame < steps.length - 1 && board.root.isConnected;
  board.play.textContent = board.playing ? "Pause" : "Play";
  Object.assign(board.slider, { max: steps.length - 1, value: board.frame });
  board.counter.textContent = `step ${steps[board.frame]} of ${steps.at(-1)}`;
  draw(board);
  if (board.playing) board.timer = setTimeout(() => show(board, board.frame + 1, true), Math.min(280, 5000 / steps.length));
}

function create(parent) {
  const root = element("div", parent, { className: "board" });
  const board = { root, player: element("div", root, { className: "player" }), grid: element("div", root, { className: "charts" }) };
  board.grid.addEventListener(
    "pointerdown",
    () => {
      board.busyUntil = performance.now() + 10_000;
      addEventListener("pointerup", () => (board.busyUntil = performance.now() + 500), { once: true, capture: true });
    },
    true,
  );
  const button = (textContent, onclick) => element("button", board.player, { textContent, onclick, type: "button" });
  const atEnd = () => board.frame === board.content.steps.length - 1;
  board.play = button("Play", () => show(board, atEnd() ? 0 : board.frame, !board.playing));
  button("Step", () => show(board, board.frame + 1, false));
  button("Reset", () => show(board, 0, false));
  board.slider = element("input", board.player, { type: "range", min: 0, ariaLabel: "Ascent step" });
  board.slider.oninput = () => show(board, Number(board.slider.value), false);
  board.counter = element("output", board.player);
  return board;
}

export default function ({ data, parentElement }) {
  const board = (parentElement.explorerBoard ??= create(parentElement));
  if (board.text === data.content) return;
  const before = board.content?.revision;
  board.text = data.content;
  board.content = JSON.parse(data.content);
  const { steps, autoplay, revision, columns, figures } = board.content;
  board.player.hidden = !steps;
  board.grid.style.setProperty("--columns", columns);
  board.grid.style.minHeight = `${figures[0]?.layout.height ?? 0}px`;
  loadPlotly(data.plotly).then(() => {
    if (!steps) return draw(board);
    if (before === revision && board.frame !== undefined) return show(board, board.frame, board.playing);
    const moving = autoplay && !matchMedia("(prefers-reduced-motion: reduce)").matches;
    show(board, moving ? 0 : steps.length - 1, moving);
  });
}
